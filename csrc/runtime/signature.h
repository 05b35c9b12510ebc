// Everything about a call that its plan depends on, as the key under which it is remembered.
#pragma once

#include <array>
#include <unordered_map>

#include "runtime/gemm.h"

namespace cutlass_ext::runtime {

class Signature {
 public:
  Signature(const Problem& problem, const Context& context);

  bool operator==(const Signature&) const = default;

  struct Hash {
    size_t operator()(const Signature& signature) const;
  };

 private:
  std::array<int64_t, 31> words_;
};

// Planning takes longer than a launch, so each thread remembers its decisions.
template <class Value>
class Memory {
 public:
  const Value* find(const Signature& signature) const {
    const auto found = values_.find(signature);
    return found == values_.end() ? nullptr : &found->second;
  }

  const Value& remember(const Signature& signature, const Value& value) {
    if (values_.size() == kCapacity) values_.clear();
    return values_.emplace(signature, value).first->second;
  }

 private:
  static constexpr size_t kCapacity = 4096;

  std::unordered_map<Signature, Value, Signature::Hash> values_;
};

}  // namespace cutlass_ext::runtime
