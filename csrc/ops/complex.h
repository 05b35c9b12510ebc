// Complex products as real ones. `a` is read as pairs and `b` is expanded into 2x2 blocks:
//
//   [re(ab)  im(ab)] = [re(a)  im(a)] @ [ re(b)  im(b)]
//                                       [-im(b)  re(b)]
//
// The transposed product is computed instead where that copies less.
#pragma once

#include <functional>

#include "ops/call.h"

namespace cutlass_ext::ops {

using RealProduct = std::function<void(const Call&)>;

// Runs a complex call as one real product, or as one for each piece if it is large.
void multiply_complex(const Call& call, const RealProduct& multiply);

// Shows the first of those products, if there is one, without filling its operands.
void inspect_complex(const Call& call, const RealProduct& inspect);

// Adds the key "complex" to a JSON object, if the call is complex and not empty.
std::string with_complex_plan(std::string plan, const Call& call);

}  // namespace cutlass_ext::ops
