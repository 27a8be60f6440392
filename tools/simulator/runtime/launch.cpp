// Launches, and questions about kernels.
#include <cstring>

#include "tools/simulator/runtime/compiler_api.h"
#include "tools/simulator/runtime/registry.h"

using namespace devguard::sim;

namespace {

struct Configuration {
  uint3 grid;
  uint3 block;
  size_t shared;
  cudaStream_t stream;
};

// A stack, because a launch's arguments may launch kernels themselves.
constexpr size_t kMaxNestedLaunches = 16;
thread_local struct {
  Configuration entries[kMaxNestedLaunches];
  size_t depth;
} configurations;

bool is_launchable(dim3 grid, dim3 block) {
  return grid.x - 1 < 0x7fffffff && grid.y - 1 < 65535 && grid.z - 1 < 65535 && block.z <= 64 &&
         uint64_t{block.x} * block.y * block.z - 1 < 1024;
}

template <typename Body>
cudaError_t launch(const void* function, dim3 grid, dim3 block, Body body) {
  const auto checked = [&](CUfunction found) -> Status {
    if (!is_launchable(grid, block)) return cudaErrorInvalidConfiguration;
    return body(found);
  };
  return with_function(function, checked, Purpose::kLaunch);
}

CUlaunchConfig driver_configuration(const cudaLaunchConfig_t& c) {
  return {c.gridDim.x,
          c.gridDim.y,
          c.gridDim.z,
          c.blockDim.x,
          c.blockDim.y,
          c.blockDim.z,
          static_cast<unsigned>(c.dynamicSmemBytes),
          c.stream,
          reinterpret_cast<CUlaunchAttribute*>(c.attrs),
          c.numAttrs};
}

template <typename Body>
cudaError_t with_kernel_node(const cudaKernelNodeParams* p, Body body) {
  if (p == nullptr) return finish(cudaErrorInvalidValue);
  return launch(p->func, p->gridDim, p->blockDim, [&](CUfunction found) {
    const CUDA_KERNEL_NODE_PARAMS node{found,           p->gridDim.x,  p->gridDim.y,  p->gridDim.z,
                                       p->blockDim.x,   p->blockDim.y, p->blockDim.z, p->sharedMemBytes,
                                       p->kernelParams, p->extra,      nullptr,       nullptr};
    return body(&node);
  });
}

}  // namespace

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  auto& stack = configurations;
  // A launch whose arguments threw leaves its entry behind, so the oldest are overwritten.
  stack.entries[stack.depth++ % kMaxNestedLaunches] = {grid, block, shared, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
  auto& stack = configurations;
  if (stack.depth == 0) return finish(cudaErrorMissingConfiguration);
  const Configuration& top = stack.entries[--stack.depth % kMaxNestedLaunches];
  *grid = top.grid;
  *block = top.block;
  *shared = top.shared;
  *static_cast<cudaStream_t*>(stream) = top.stream;
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments, size_t shared,
                             cudaStream_t stream) {
  return launch(function, grid, block, [&](CUfunction found) {
    return STREAM_DRIVER(cuLaunchKernel)(found, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, stream,
                                         arguments, nullptr);
  });
}
PER_THREAD(cudaLaunchKernel, ptsz);
EXPORT_AS(__cudaLaunchKernel, &cudaLaunchKernel);
EXPORT_AS(__cudaLaunchKernel_ptsz, &PerThreadVariant<&cudaLaunchKernel>::call);

cudaError_t cudaLaunchCooperativeKernel(const void* function, dim3 grid, dim3 block, void** arguments, size_t shared,
                                        cudaStream_t stream) {
  return launch(function, grid, block, [&](CUfunction found) {
    return STREAM_DRIVER(cuLaunchCooperativeKernel)(found, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared,
                                                    stream, arguments);
  });
}
PER_THREAD(cudaLaunchCooperativeKernel, ptsz);

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* configuration, const void* function, void** arguments) {
  if (configuration == nullptr) return finish(cudaErrorInvalidValue);
  const CUlaunchConfig converted = driver_configuration(*configuration);
  return launch(function, configuration->gridDim, configuration->blockDim, [&](CUfunction found) {
    return STREAM_DRIVER(cuLaunchKernelEx)(&converted, found, arguments, nullptr);
  });
}
PER_THREAD(cudaLaunchKernelExC, ptsz);

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* dependencies,
                                   size_t count, const cudaKernelNodeParams* parameters) {
  return with_kernel_node(parameters, [&](auto* converted) {
    return DRIVER(cuGraphAddKernelNode_v2)(node, graph, dependencies, count, converted);
  });
}

cudaError_t cudaGraphKernelNodeGetParams(cudaGraphNode_t node, cudaKernelNodeParams* parameters) {
  if (parameters == nullptr) return finish(cudaErrorInvalidValue);
  return initialized([&]() -> Status {
    CUDA_KERNEL_NODE_PARAMS kept{};
    if (const Status status = DRIVER(cuGraphKernelNodeGetParams_v2)(node, &kept); status.failed()) return status;
    const void* stub = host_stub_of(kept.func);
    *parameters = {const_cast<void*>(stub),
                   {kept.gridDimX, kept.gridDimY, kept.gridDimZ},
                   {kept.blockDimX, kept.blockDimY, kept.blockDimZ},
                   kept.sharedMemBytes,
                   kept.kernelParams,
                   nullptr};
    return stub != nullptr ? cudaSuccess : cudaErrorInvalidDeviceFunction;
  });
}

cudaError_t cudaGraphKernelNodeSetParams(cudaGraphNode_t node, const cudaKernelNodeParams* parameters) {
  return with_kernel_node(parameters,
                          [&](auto* converted) { return DRIVER(cuGraphKernelNodeSetParams_v2)(node, converted); });
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t graph, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* parameters) {
  return with_kernel_node(
      parameters, [&](auto* converted) { return DRIVER(cuGraphExecKernelNodeSetParams_v2)(graph, node, converted); });
}

cudaError_t cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  if (kernel == nullptr) return finish(cudaErrorInvalidValue);
  return initialized([&] {
    const Status status = find_kernel(function, *kernel);
    return !status.failed() && *kernel == function ? cudaErrorInvalidDeviceFunction : status;
  });
}
EXPORT_AS(__cudaGetKernel, &cudaGetKernel);

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* handle, const void* function) {
  if (handle == nullptr) return finish(cudaErrorInvalidValue);
  return in_context([&] { return find_function(function, *handle); });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* out, const void* function) {
  if (out == nullptr) return finish(cudaErrorInvalidValue);
  return with_function(function, [&](CUfunction found) {
    CUresult result = CUDA_SUCCESS;
    const auto get = [&](CUfunction_attribute attribute) {
      int value = 0;
      if (result == CUDA_SUCCESS) result = DRIVER(cuFuncGetAttribute)(&value, attribute, found);
      return value;
    };
    // CUDA 11's structure ends before the cluster attributes.
    std::memset(out, 0, kRuntimeVersion >= 12000 ? sizeof *out : offsetof(cudaFuncAttributes, clusterDimMustBeSet));
    out->sharedSizeBytes = get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    out->maxThreadsPerBlock = get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    out->numRegs = get(CU_FUNC_ATTRIBUTE_NUM_REGS);
    out->ptxVersion = get(CU_FUNC_ATTRIBUTE_PTX_VERSION);
    out->binaryVersion = get(CU_FUNC_ATTRIBUTE_BINARY_VERSION);
    out->maxDynamicSharedSizeBytes = get(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    out->preferredShmemCarveout = get(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
    return result;
  });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return with_function(function, [&](CUfunction found) {
    return DRIVER(cuFuncSetAttribute)(found, static_cast<CUfunction_attribute>(attribute), value);
  });
}

cudaError_t cudaFuncSetCacheConfig(const void* function, cudaFuncCache config) {
  return with_function(function, [&](CUfunction found) {
    return DRIVER(cuFuncSetCacheConfig)(found, static_cast<CUfunc_cache>(config));
  });
}

cudaError_t cudaFuncSetSharedMemConfig(const void* function, cudaSharedMemConfig config) {
  return with_function(function, [&](CUfunction found) {
    return DRIVER(cuFuncSetSharedMemConfig)(found, static_cast<CUsharedconfig>(config));
  });
}

cudaError_t cudaFuncGetName(const char** name, const void* function) {
  return with_function(function, [&](CUfunction found) { return DRIVER(cuFuncGetName)(name, found); });
}

cudaError_t cudaFuncGetParamInfo(const void* function, size_t index, size_t* offset, size_t* size) {
  return with_function(function,
                       [&](CUfunction found) { return DRIVER(cuFuncGetParamInfo)(found, index, offset, size); });
}

cudaError_t cudaFuncGetParamCount(const void* function, size_t* count) {
  return with_function(function, [&](CUfunction found) { return DRIVER(cuFuncGetParamCount)(found, count); });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* function, int threads,
                                                                   size_t shared, unsigned flags) {
  return with_function(function, [&](CUfunction found) {
    return DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)(blocks, found, threads, shared, flags);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function, int threads,
                                                          size_t shared) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads, shared,
                                                                cudaOccupancyDefault);
}

cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* function,
                                           const cudaLaunchConfig_t* configuration) {
  if (configuration == nullptr) return finish(cudaErrorInvalidValue);
  const CUlaunchConfig converted = driver_configuration(*configuration);
  return with_function(
      function, [&](CUfunction found) { return DRIVER(cuOccupancyMaxActiveClusters)(clusters, found, &converted); });
}
