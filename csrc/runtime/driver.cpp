#include "runtime/driver.h"

#include <cudaTypedefs.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <stdexcept>
#include <string>

#include "kernels/entries.h"
#include "kernels/table.h"

namespace cutlass_ext::runtime {
namespace {

constexpr int kDefaultSharedBytes = 48 << 10;

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears the error, so that the next call is not blamed for it.
  std::string message =
      std::string("cutlass_ext could not ") + action + ": " + cudaGetErrorString(status);
  if (status == cudaErrorNoKernelImageForDevice) {
    message += ". Reinstall it on this machine, or with this GPU in TORCH_CUDA_ARCH_LIST.";
  }
  throw std::runtime_error(message);
}

int attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, device), "query the GPU");
  return value;
}

void allow_shared_bytes(const void* entry, int bytes) {
  check(cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
        "reserve shared memory");
}

cudaLaunchAttribute cluster_attribute(dim3 cluster) {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeClusterDimension;
  attribute.val.clusterDim = {cluster.x, cluster.y, cluster.z};
  return attribute;
}

cudaFuncAttributes attributes_of(const void* entry) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, entry), "load its kernels");
  return attributes;
}

void count_resident_clusters(Device& device, const void* entry, int threads) {
  allow_shared_bytes(entry, device.shared_budget(1));
  device.resident_clusters[1] = device.sms;
  for (unsigned size = 2; size <= kMaxClusterBlocks; ++size) {
    cudaLaunchAttribute cluster = cluster_attribute({size, 1, 1});
    const cudaLaunchConfig_t config{
        dim3(size), dim3(threads), static_cast<size_t>(device.shared_budget(1)),
        nullptr,    &cluster,      1};
    check(cudaOccupancyMaxActiveClusters(&device.resident_clusters.at(size), entry, &config),
          "query the GPU");
  }
}

Device query_device(int index) {
  constexpr int kAmperePtx = 80;
  constexpr int kHopperPtx = 90;
  constexpr int kMostRegistersOfAnEmptyKernel = 32;
  const auto* shape = std::ranges::find_if(kernels::kTable, &KernelShape::is_hopper);
  const void* hopper_kernel =
      kernels::gemm_entry(static_cast<int>(shape - kernels::kTable.begin()));
  const cudaFuncAttributes built = attributes_of(hopper_kernel);
  Device device;
  device.sms = attribute(cudaDevAttrMultiProcessorCount, index);
  device.shared_bytes_per_sm = attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor, index);
  device.l2_bytes = attribute(cudaDevAttrL2CacheSize, index);
  // Kilohertz and bits, at two transfers a cycle.
  device.memory_bytes_per_us = attribute(cudaDevAttrMemoryClockRate, index) / 1e3 * 2 *
                               attribute(cudaDevAttrGlobalMemoryBusWidth, index) / 8;
  // Code built for an older GPU lacks the instruction that waits for the previous kernel.
  device.has_dependent_launch = built.ptxVersion >= kHopperPtx;
  const int capability = 10 * attribute(cudaDevAttrComputeCapabilityMajor, index) +
                         attribute(cudaDevAttrComputeCapabilityMinor, index);
  device.has_tf32 = built.ptxVersion >= kAmperePtx;
  device.splitting_pays = device.has_tf32 && splitting_pays_on(capability);
  // Built for anything but sm_90a, the Hopper kernel has no body.
  device.runs_hopper_kernels = built.numRegs > kMostRegistersOfAnEmptyKernel;
  if (device.runs_hopper_kernels)
    count_resident_clusters(device, hopper_kernel, shape->hopper_threads());
  return device;
}

PFN_cuTensorMapEncodeTiled_v12000 find_encoder() {
  // Looked up at run time, so that the library loads on machines without a driver.
  constexpr unsigned kVersion = 12000;
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, kVersion,
                                         cudaEnableDefault),
        "find cuTensorMapEncodeTiled");
  return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
}

CUtensorMapDataType map_type(int element_bytes, bool rounds_to_tf32) {
  if (rounds_to_tf32) return CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  if (element_bytes == 4) return CU_TENSOR_MAP_DATA_TYPE_UINT32;
  return element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT8;
}

CUtensorMapSwizzle map_swizzle(int row_bytes) {
  if (row_bytes == kLineBytes) return CU_TENSOR_MAP_SWIZZLE_128B;
  if (row_bytes == kLineBytes / 2) return CU_TENSOR_MAP_SWIZZLE_64B;
  return row_bytes == kLineBytes / 4 ? CU_TENSOR_MAP_SWIZZLE_32B : CU_TENSOR_MAP_SWIZZLE_NONE;
}

}  // namespace

const Device& current_device(int index) {
  thread_local std::map<int, Device> devices;
  auto found = devices.find(index);
  if (found == devices.end()) {
    // The query gives a new thread, such as autograd's, the context that tensor maps need.
    // cudaSetDevice would do that too, but would replace a green context.
    found = devices.emplace(index, query_device(index)).first;
  }
  return found->second;
}

void Queue::launch(const void* entry, const LaunchShape& shape, const void* params) const {
  thread_local std::set<std::pair<int, const void*>> prepared;
  if (shape.shared_bytes > kDefaultSharedBytes && !prepared.contains({index_, entry})) {
    allow_shared_bytes(entry, device_.shared_budget(1));
    prepared.emplace(index_, entry);
  }
  std::array<cudaLaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (device_.has_dependent_launch && may_start_early_) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (shape.cluster.x * shape.cluster.y * shape.cluster.z > 1) {
    attributes[count++] = cluster_attribute(shape.cluster);
  }
  const cudaLaunchConfig_t config{
      shape.grid, dim3(shape.threads), static_cast<size_t>(shape.shared_bytes),
      stream_,    attributes.data(),   count};
  void* arguments = const_cast<void*>(params);
  check(cudaLaunchKernelExC(&config, entry, &arguments), "launch a kernel");
}

CUtensorMap make_tensor_map(const MappedTensor& tensor, Box box, bool rounds_to_tf32) {
  static const auto encode = find_encoder();
  const TensorView& view = tensor.view;
  const int element_bytes = size_of(view.dtype);
  // A broadcast batch level is one matrix, which the kernel addresses as batch 0.
  const std::array<cuuint64_t, 4> extents{
      static_cast<cuuint64_t>(tensor.columns), static_cast<cuuint64_t>(tensor.rows),
      static_cast<cuuint64_t>(view.inner_stride == 0 ? 1 : tensor.inner_batches),
      static_cast<cuuint64_t>(view.outer_stride == 0 ? 1 : tensor.outer_batches)};
  const std::array<cuuint64_t, 3> strides{
      static_cast<cuuint64_t>(tensor.rows == 1 ? 0 : view.row_stride * element_bytes),
      static_cast<cuuint64_t>(view.inner_stride * element_bytes),
      static_cast<cuuint64_t>(view.outer_stride * element_bytes)};
  const std::array<cuuint32_t, 4> box_extents{static_cast<cuuint32_t>(box.columns),
                                              static_cast<cuuint32_t>(box.rows), 1, 1};
  const std::array<cuuint32_t, 4> steps{1, 1, 1, 1};
  CUtensorMap map;
  const CUresult status =
      encode(&map, map_type(element_bytes, rounds_to_tf32), extents.size(), view.data,
             extents.data(), strides.data(), box_extents.data(), steps.data(),
             CU_TENSOR_MAP_INTERLEAVE_NONE, map_swizzle(box.pitch_bytes),
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) {
    throw std::runtime_error("cutlass_ext could not encode a tensor map: CUDA driver error " +
                             std::to_string(status));
  }
  return map;
}

}  // namespace cutlass_ext::runtime
