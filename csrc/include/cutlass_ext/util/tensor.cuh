// A matrix that owns memory on the device, and a copy on the host.
#pragma once

#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>

#include <stdexcept>

#include "cutlass_ext/device/matrix.h"

namespace cutlass_ext::util {

template <class T, class Layout>
class Tensor {
 public:
  using Matrix = device::Matrix<T, Layout>;

  // It starts as zeros. `padding` elements follow each line.
  Tensor(int rows, int columns, int padding = 0) : shape_{nullptr, rows, columns} {
    if (rows < 0 || columns < 0 || padding < 0)
      throw std::invalid_argument("a tensor's sizes cannot be negative");
    shape_.stride += padding;
    host_.resize(Layout::lines(rows, columns) * shape_.stride * sizeof(T));
    upload();
  }

  Matrix on_device() { return at(thrust::raw_pointer_cast(device_.data())); }

  // Brings the host's copy up to date, and returns it. Changes to it take effect with upload().
  Matrix download() {
    thrust::copy(device_.begin(), device_.end(), host_.begin());
    return at(host_.data());
  }

  void upload() { device_ = host_; }

 private:
  Matrix at(char* data) const {
    return {reinterpret_cast<T*>(data), shape_.rows, shape_.columns, shape_.stride};
  }

  Matrix shape_;
  // Bytes, so that Thrust's kernels compile once for all element types.
  thrust::host_vector<char> host_;
  thrust::device_vector<char> device_;
};

}  // namespace cutlass_ext::util
