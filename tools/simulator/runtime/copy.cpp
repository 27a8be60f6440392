#include <optional>

#include "tools/simulator/common/log.h"
#include "tools/simulator/runtime/registry.h"

using namespace devguard::sim;

namespace {

// No stream means a synchronous copy.
using Queue = std::optional<cudaStream_t>;

Status copy_bytes(void* to, const void* from, size_t size, cudaMemcpyKind kind, Queue stream) {
  const CUdeviceptr target = device_address(to);
  const CUdeviceptr source = device_address(from);
  switch (kind) {
    case cudaMemcpyHostToDevice:
      return stream ? STREAM_DRIVER(cuMemcpyHtoDAsync_v2)(target, from, size, *stream)
                    : STREAM_DRIVER(cuMemcpyHtoD_v2)(target, from, size);
    case cudaMemcpyDeviceToHost:
      return stream ? STREAM_DRIVER(cuMemcpyDtoHAsync_v2)(to, source, size, *stream)
                    : STREAM_DRIVER(cuMemcpyDtoH_v2)(to, source, size);
    case cudaMemcpyDeviceToDevice:
      return stream ? STREAM_DRIVER(cuMemcpyDtoDAsync_v2)(target, source, size, *stream)
                    : STREAM_DRIVER(cuMemcpyDtoD_v2)(target, source, size);
    case cudaMemcpyHostToHost:
    case cudaMemcpyDefault:
      return stream ? STREAM_DRIVER(cuMemcpyAsync)(target, source, size, *stream)
                    : STREAM_DRIVER(cuMemcpy)(target, source, size);
  }
  return cudaErrorInvalidMemcpyDirection;
}

// `copy` gets the address of the bytes in the symbol. `host_kind` is the one kind that may name the host.
template <typename Copy>
cudaError_t copy_symbol(const void* symbol, size_t offset, size_t size, cudaMemcpyKind kind, cudaMemcpyKind host_kind,
                        Copy copy) {
  return in_context([&]() -> Status {
    CUdeviceptr address = 0;
    size_t symbol_size = 0;
    if (const Status status = find_symbol(symbol, address, symbol_size); status.failed()) return status;
    if (offset > symbol_size || size > symbol_size - offset) return cudaErrorInvalidValue;
    if (kind != host_kind && kind < cudaMemcpyDeviceToDevice) return cudaErrorInvalidMemcpyDirection;
    return copy(reinterpret_cast<void*>(address + offset));
  });
}

cudaError_t copy_to_symbol(const void* symbol, const void* from, size_t size, size_t offset, cudaMemcpyKind kind,
                           Queue stream) {
  return copy_symbol(symbol, offset, size, kind, cudaMemcpyHostToDevice,
                     [&](void* to) { return copy_bytes(to, from, size, kind, stream); });
}

cudaError_t copy_from_symbol(void* to, const void* symbol, size_t size, size_t offset, cudaMemcpyKind kind,
                             Queue stream) {
  return copy_symbol(symbol, offset, size, kind, cudaMemcpyDeviceToHost,
                     [&](void* from) { return copy_bytes(to, from, size, kind, stream); });
}

Status find_contexts(int to_device, CUcontext& to, int from_device, CUcontext& from) {
  const Status status = start_primary_context(to_device, to);
  return status.failed() ? status : start_primary_context(from_device, from);
}

cudaError_t copy_between(void* to, int to_device, const void* from, int from_device, size_t size, Queue stream) {
  return in_context([&]() -> Status {
    CUcontext to_context = nullptr;
    CUcontext from_context = nullptr;
    if (const Status status = find_contexts(to_device, to_context, from_device, from_context); status.failed())
      return status;
    const CUdeviceptr target = device_address(to);
    const CUdeviceptr source = device_address(from);
    return stream ? STREAM_DRIVER(cuMemcpyPeerAsync)(target, to_context, source, from_context, size, *stream)
                  : STREAM_DRIVER(cuMemcpyPeer)(target, to_context, source, from_context, size);
  });
}

CUmemorytype memory_type(cudaMemcpyKind kind, cudaMemcpyKind on_host_in) {
  if (kind == cudaMemcpyDefault) return CU_MEMORYTYPE_UNIFIED;
  return kind == cudaMemcpyHostToHost || kind == on_host_in ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
}

// Converts the runtime's description of a 3D copy, with or without devices, to the driver's 2D or 3D one.
template <typename Parameters, typename Converted>
Status convert(const Parameters* p, cudaMemcpyKind kind, Converted& copy) {
  if (p == nullptr) return cudaErrorInvalidValue;
  if (static_cast<unsigned>(kind) > cudaMemcpyDefault) return cudaErrorInvalidMemcpyDirection;
  if (p->srcArray != nullptr || p->dstArray != nullptr)
    return unmodelled("copies of CUDA arrays", cudaErrorNotSupported);
  if (p->extent.width > p->srcPtr.pitch || p->extent.width > p->dstPtr.pitch) return cudaErrorInvalidPitchValue;
  copy = {};
  copy.srcMemoryType = memory_type(kind, cudaMemcpyHostToDevice);
  copy.srcHost = p->srcPtr.ptr;
  copy.srcDevice = device_address(p->srcPtr.ptr);
  copy.srcPitch = p->srcPtr.pitch;
  copy.srcXInBytes = p->srcPos.x;
  copy.srcY = p->srcPos.y;
  copy.dstMemoryType = memory_type(kind, cudaMemcpyDeviceToHost);
  copy.dstHost = p->dstPtr.ptr;
  copy.dstDevice = device_address(p->dstPtr.ptr);
  copy.dstPitch = p->dstPtr.pitch;
  copy.dstXInBytes = p->dstPos.x;
  copy.dstY = p->dstPos.y;
  copy.WidthInBytes = p->extent.width;
  copy.Height = p->extent.height;
  if constexpr (requires { copy.Depth; }) {
    copy.srcZ = p->srcPos.z;
    copy.srcHeight = p->srcPtr.ysize;
    copy.dstZ = p->dstPos.z;
    copy.dstHeight = p->dstPtr.ysize;
    copy.Depth = p->extent.depth;
  }
  return cudaSuccess;
}

template <typename Converted, typename Body>
cudaError_t with_converted(const cudaMemcpy3DParms* parameters, Body body) {
  return in_context([&] {
    Converted copy;
    const Status status = convert(parameters, parameters != nullptr ? parameters->kind : cudaMemcpyDefault, copy);
    return status.failed() ? status : Status(body(&copy));
  });
}

cudaMemcpy3DParms rows(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                       cudaMemcpyKind kind) {
  return {nullptr,
          {},
          {const_cast<void*>(from), from_pitch, width, height},
          nullptr,
          {},
          {to, to_pitch, width, height},
          {width, height, 1},
          kind};
}

cudaError_t copy_3d_between(const cudaMemcpy3DPeerParms* parameters, Queue stream) {
  return in_context([&]() -> Status {
    CUDA_MEMCPY3D_PEER copy;
    Status status = convert(parameters, cudaMemcpyDeviceToDevice, copy);
    if (!status.failed())
      status = find_contexts(parameters->dstDevice, copy.dstContext, parameters->srcDevice, copy.srcContext);
    if (status.failed()) return status;
    return stream ? STREAM_DRIVER(cuMemcpy3DPeerAsync)(&copy, *stream) : STREAM_DRIVER(cuMemcpy3DPeer)(&copy);
  });
}

}  // namespace

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  return in_context([&] { return copy_bytes(to, from, size, kind, {}); });
}
PER_THREAD(cudaMemcpy, ptds);

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind, cudaStream_t stream) {
  return in_context([&] { return copy_bytes(to, from, size, kind, stream); });
}
PER_THREAD(cudaMemcpyAsync, ptsz);

cudaError_t cudaMemcpyPeer(void* to, int to_device, const void* from, int from_device, size_t size) {
  return copy_between(to, to_device, from, from_device, size, {});
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device, size_t size,
                                cudaStream_t stream) {
  return copy_between(to, to_device, from, from_device, size, stream);
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t size, size_t offset, cudaMemcpyKind kind) {
  return copy_to_symbol(symbol, from, size, offset, kind, {});
}
PER_THREAD(cudaMemcpyToSymbol, ptds);

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t size, size_t offset,
                                    cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_to_symbol(symbol, from, size, offset, kind, stream);
}
PER_THREAD(cudaMemcpyToSymbolAsync, ptsz);

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t size, size_t offset, cudaMemcpyKind kind) {
  return copy_from_symbol(to, symbol, size, offset, kind, {});
}
PER_THREAD(cudaMemcpyFromSymbol, ptds);

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t size, size_t offset, cudaMemcpyKind kind,
                                      cudaStream_t stream) {
  return copy_from_symbol(to, symbol, size, offset, kind, stream);
}
PER_THREAD(cudaMemcpyFromSymbolAsync, ptsz);

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                         cudaMemcpyKind kind) {
  const cudaMemcpy3DParms parameters = rows(to, to_pitch, from, from_pitch, width, height, kind);
  return with_converted<CUDA_MEMCPY2D>(&parameters,
                                       [](auto* copy) { return STREAM_DRIVER(cuMemcpy2DUnaligned_v2)(copy); });
}
PER_THREAD(cudaMemcpy2D, ptds);

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  const cudaMemcpy3DParms parameters = rows(to, to_pitch, from, from_pitch, width, height, kind);
  return with_converted<CUDA_MEMCPY2D>(&parameters,
                                       [&](auto* copy) { return STREAM_DRIVER(cuMemcpy2DAsync_v2)(copy, stream); });
}
PER_THREAD(cudaMemcpy2DAsync, ptsz);

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* parameters) {
  return with_converted<CUDA_MEMCPY3D>(parameters, [](auto* copy) { return STREAM_DRIVER(cuMemcpy3D_v2)(copy); });
}
PER_THREAD(cudaMemcpy3D, ptds);

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* parameters, cudaStream_t stream) {
  return with_converted<CUDA_MEMCPY3D>(parameters,
                                       [&](auto* copy) { return STREAM_DRIVER(cuMemcpy3DAsync_v2)(copy, stream); });
}
PER_THREAD(cudaMemcpy3DAsync, ptsz);

cudaError_t cudaMemcpy3DPeer(const cudaMemcpy3DPeerParms* parameters) { return copy_3d_between(parameters, {}); }
PER_THREAD(cudaMemcpy3DPeer, ptds);

cudaError_t cudaMemcpy3DPeerAsync(const cudaMemcpy3DPeerParms* parameters, cudaStream_t stream) {
  return copy_3d_between(parameters, stream);
}
PER_THREAD(cudaMemcpy3DPeerAsync, ptsz);

cudaError_t cudaGraphAddMemcpyNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* dependencies,
                                   size_t count, const cudaMemcpy3DParms* parameters) {
  return with_converted<CUDA_MEMCPY3D>(parameters, [&](auto* copy) {
    CUcontext context = nullptr;
    DRIVER(cuCtxGetCurrent)(&context);
    return DRIVER(cuGraphAddMemcpyNode)(node, graph, dependencies, count, copy, context);
  });
}

cudaError_t cudaGraphAddMemcpyNode1D(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* dependencies,
                                     size_t count, void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  const cudaMemcpy3DParms parameters = rows(to, size, from, size, size, 1, kind);
  return cudaGraphAddMemcpyNode(node, graph, dependencies, count, &parameters);
}

cudaError_t cudaGraphMemcpyNodeSetParams(cudaGraphNode_t node, const cudaMemcpy3DParms* parameters) {
  return with_converted<CUDA_MEMCPY3D>(parameters,
                                       [&](auto* copy) { return DRIVER(cuGraphMemcpyNodeSetParams)(node, copy); });
}

cudaError_t cudaGraphMemcpyNodeSetParams1D(cudaGraphNode_t node, void* to, const void* from, size_t size,
                                           cudaMemcpyKind kind) {
  const cudaMemcpy3DParms parameters = rows(to, size, from, size, size, 1, kind);
  return cudaGraphMemcpyNodeSetParams(node, &parameters);
}

cudaError_t cudaGraphExecMemcpyNodeSetParams(cudaGraphExec_t graph, cudaGraphNode_t node,
                                             const cudaMemcpy3DParms* parameters) {
  return with_converted<CUDA_MEMCPY3D>(parameters, [&](auto* copy) {
    CUcontext context = nullptr;
    DRIVER(cuCtxGetCurrent)(&context);
    return DRIVER(cuGraphExecMemcpyNodeSetParams)(graph, node, copy, context);
  });
}

cudaError_t cudaGraphExecMemcpyNodeSetParams1D(cudaGraphExec_t graph, cudaGraphNode_t node, void* to, const void* from,
                                               size_t size, cudaMemcpyKind kind) {
  const cudaMemcpy3DParms parameters = rows(to, size, from, size, size, 1, kind);
  return cudaGraphExecMemcpyNodeSetParams(graph, node, &parameters);
}

cudaError_t cudaGraphAddMemcpyNodeToSymbol(cudaGraphNode_t* node, cudaGraph_t graph,
                                           const cudaGraphNode_t* dependencies, size_t count, const void* symbol,
                                           const void* from, size_t size, size_t offset, cudaMemcpyKind kind) {
  return copy_symbol(symbol, offset, size, kind, cudaMemcpyHostToDevice, [&](void* to) {
    return cudaGraphAddMemcpyNode1D(node, graph, dependencies, count, to, from, size, kind);
  });
}

cudaError_t cudaGraphAddMemcpyNodeFromSymbol(cudaGraphNode_t* node, cudaGraph_t graph,
                                             const cudaGraphNode_t* dependencies, size_t count, void* to,
                                             const void* symbol, size_t size, size_t offset, cudaMemcpyKind kind) {
  return copy_symbol(symbol, offset, size, kind, cudaMemcpyDeviceToHost, [&](void* from) {
    return cudaGraphAddMemcpyNode1D(node, graph, dependencies, count, to, from, size, kind);
  });
}

cudaError_t cudaGraphMemcpyNodeSetParamsToSymbol(cudaGraphNode_t node, const void* symbol, const void* from,
                                                 size_t size, size_t offset, cudaMemcpyKind kind) {
  return copy_symbol(symbol, offset, size, kind, cudaMemcpyHostToDevice,
                     [&](void* to) { return cudaGraphMemcpyNodeSetParams1D(node, to, from, size, kind); });
}

cudaError_t cudaGraphMemcpyNodeSetParamsFromSymbol(cudaGraphNode_t node, void* to, const void* symbol, size_t size,
                                                   size_t offset, cudaMemcpyKind kind) {
  return copy_symbol(symbol, offset, size, kind, cudaMemcpyDeviceToHost,
                     [&](void* from) { return cudaGraphMemcpyNodeSetParams1D(node, to, from, size, kind); });
}

cudaError_t cudaGraphExecMemcpyNodeSetParamsToSymbol(cudaGraphExec_t graph, cudaGraphNode_t node, const void* symbol,
                                                     const void* from, size_t size, size_t offset,
                                                     cudaMemcpyKind kind) {
  return copy_symbol(symbol, offset, size, kind, cudaMemcpyHostToDevice,
                     [&](void* to) { return cudaGraphExecMemcpyNodeSetParams1D(graph, node, to, from, size, kind); });
}

cudaError_t cudaGraphExecMemcpyNodeSetParamsFromSymbol(cudaGraphExec_t graph, cudaGraphNode_t node, void* to,
                                                       const void* symbol, size_t size, size_t offset,
                                                       cudaMemcpyKind kind) {
  return copy_symbol(symbol, offset, size, kind, cudaMemcpyDeviceToHost,
                     [&](void* from) { return cudaGraphExecMemcpyNodeSetParams1D(graph, node, to, from, size, kind); });
}
