// Allocating, filling and asking about memory.
#include <iterator>

#include "tools/simulator/runtime/registry.h"

using namespace devguard::sim;

namespace {

// The driver refuses a size of 0, and the runtime gives a null pointer for it.
template <typename Allocate>
cudaError_t allocate(void** pointer, size_t size, Allocate body) {
  if (pointer == nullptr) return finish(cudaErrorInvalidValue);
  *pointer = nullptr;
  return in_context([&] { return size != 0 ? body() : CUDA_SUCCESS; });
}

template <typename FillLayer>
cudaError_t fill_layers(const cudaPitchedPtr& memory, size_t depth, FillLayer fill_layer) {
  cudaError_t result = cudaSuccess;
  for (size_t z = 0; z < depth && result == cudaSuccess; ++z) {
    result = fill_layer(static_cast<char*>(memory.ptr) + z * memory.pitch * memory.ysize);
  }
  return result;
}

}  // namespace

cudaError_t cudaMalloc(void** pointer, size_t size) {
  return allocate(pointer, size, [&] { return DRIVER(cuMemAlloc_v2)(device_address_out(pointer), size); });
}

cudaError_t cudaMallocManaged(void** pointer, size_t size, unsigned flags) {
  return allocate(pointer, size, [&] { return DRIVER(cuMemAllocManaged)(device_address_out(pointer), size, flags); });
}

cudaError_t cudaHostAlloc(void** pointer, size_t size, unsigned flags) {
  return allocate(pointer, size, [&] { return DRIVER(cuMemHostAlloc)(pointer, size, flags); });
}

cudaError_t cudaMallocHost(void** pointer, size_t size) { return cudaHostAlloc(pointer, size, cudaHostAllocDefault); }

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  return allocate(pointer, width * height,
                  [&] { return DRIVER(cuMemAllocPitch_v2)(device_address_out(pointer), pitch, width, height, 16); });
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* memory, cudaExtent extent) {
  if (memory == nullptr) return finish(cudaErrorInvalidValue);
  *memory = {nullptr, 0, extent.width, extent.height};
  return cudaMallocPitch(&memory->ptr, &memory->pitch, extent.width, extent.height * extent.depth);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* out, const void* pointer) {
  if (out == nullptr) return finish(cudaErrorInvalidValue);
  return initialized([&] {
    unsigned type = 0;
    unsigned managed = 0;
    CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                        CU_POINTER_ATTRIBUTE_HOST_POINTER};
    void* values[] = {&type, &managed, &out->device, &out->devicePointer, &out->hostPointer};
    const CUresult result =
        DRIVER(cuPointerGetAttributes)(std::size(attributes), attributes, values, device_address(pointer));
    out->type = managed != 0 ? cudaMemoryTypeManaged : static_cast<cudaMemoryType>(type);
    if (type == 0) out->hostPointer = const_cast<void*>(pointer);
    return result;
  });
}

cudaError_t cudaGetSymbolAddress(void** pointer, const void* symbol) {
  if (pointer == nullptr) return finish(cudaErrorInvalidValue);
  size_t size = 0;
  return in_context([&] { return find_symbol(symbol, *device_address_out(pointer), size); });
}

cudaError_t cudaGetSymbolSize(size_t* size, const void* symbol) {
  if (size == nullptr) return finish(cudaErrorInvalidValue);
  CUdeviceptr address = 0;
  return in_context([&] { return find_symbol(symbol, address, *size); });
}

cudaError_t cudaMemset(void* pointer, int value, size_t size) {
  return in_context([&] { return STREAM_DRIVER(cuMemsetD8_v2)(device_address(pointer), value, size); });
}
PER_THREAD(cudaMemset, ptds);

cudaError_t cudaMemsetAsync(void* pointer, int value, size_t size, cudaStream_t stream) {
  return in_context([&] { return STREAM_DRIVER(cuMemsetD8Async)(device_address(pointer), value, size, stream); });
}
PER_THREAD(cudaMemsetAsync, ptsz);

cudaError_t cudaMemset2D(void* pointer, size_t pitch, int value, size_t width, size_t height) {
  return in_context(
      [&] { return STREAM_DRIVER(cuMemsetD2D8_v2)(device_address(pointer), pitch, value, width, height); });
}
PER_THREAD(cudaMemset2D, ptds);

cudaError_t cudaMemset2DAsync(void* pointer, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  return in_context(
      [&] { return STREAM_DRIVER(cuMemsetD2D8Async)(device_address(pointer), pitch, value, width, height, stream); });
}
PER_THREAD(cudaMemset2DAsync, ptsz);

cudaError_t cudaMemset3D(cudaPitchedPtr memory, int value, cudaExtent extent) {
  return fill_layers(memory, extent.depth, [&](void* layer) {
    return cudaMemset2D(layer, memory.pitch, value, extent.width, extent.height);
  });
}
PER_THREAD(cudaMemset3D, ptds);

cudaError_t cudaMemset3DAsync(cudaPitchedPtr memory, int value, cudaExtent extent, cudaStream_t stream) {
  return fill_layers(memory, extent.depth, [&](void* layer) {
    return cudaMemset2DAsync(layer, memory.pitch, value, extent.width, extent.height, stream);
  });
}
PER_THREAD(cudaMemset3DAsync, ptsz);

cudaError_t cudaGraphAddMemsetNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* dependencies,
                                   size_t count, const cudaMemsetParams* fill) {
  static_assert(sizeof(cudaMemsetParams) == sizeof(CUDA_MEMSET_NODE_PARAMS));
  return in_context([&] {
    CUcontext context = nullptr;
    DRIVER(cuCtxGetCurrent)(&context);
    return DRIVER(cuGraphAddMemsetNode)(node, graph, dependencies, count,
                                        reinterpret_cast<const CUDA_MEMSET_NODE_PARAMS*>(fill), context);
  });
}

cudaError_t cudaGraphExecMemsetNodeSetParams(cudaGraphExec_t graph, cudaGraphNode_t node,
                                             const cudaMemsetParams* fill) {
  return in_context([&] {
    CUcontext context = nullptr;
    DRIVER(cuCtxGetCurrent)(&context);
    return DRIVER(cuGraphExecMemsetNodeSetParams)(graph, node, reinterpret_cast<const CUDA_MEMSET_NODE_PARAMS*>(fill),
                                                  context);
  });
}

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) {
  return {x, y, z, w, kind};
}
