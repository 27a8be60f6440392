// Copies. Addresses are unified, so each one goes by where its pointers really are, whatever the caller declared.
#include "tools/simulator/driver/copy.h"

#include <cstring>

#include "tools/simulator/common/log.h"
#include "tools/simulator/driver/base/system.h"
#include "tools/simulator/driver/memory/allocations.h"
#include "tools/simulator/driver/memory/hidden_pages.h"
#include "tools/simulator/driver/streams/capture.h"
#include "tools/simulator/driver/values.h"

namespace devguard::sim {
namespace {

struct Extent {
  size_t width;  // In bytes.
  size_t height = 1;
  size_t depth = 1;

  size_t bytes() const { return width * height * depth; }
};

struct Side {
  CUdeviceptr address;
  size_t pitch = 0;
  size_t rows_per_layer = 0;
  int device = -1;  // Found by validation. -1 for memory that the host can read.
  bool is_exposed = false;
  bool is_page_locked = false;

  unsigned char* row(size_t y, size_t z) const { return host_view(address + (z * rows_per_layer + y) * pitch); }
  size_t span(const Extent& extent) const {
    return row(extent.height - 1, extent.depth - 1) - row(0, 0) + extent.width;
  }
};

struct Copy {
  Side to;
  Side from;
  Extent extent;

  // CUDA returns from a copy to pageable memory, or between two host addresses, once it has ended.
  bool blocks_the_host() const { return to.device < 0 && (from.device < 0 || !to.is_page_locked); }

  void operator()() const {
    if (extent.bytes() == 0) return;
    if (to.device >= 0 && drop_if_rehearsing()) {
      if (from.is_page_locked) note_rehearsed_upload(from.row(0, 0), from.span(extent));
      return;
    }
    if (to.device >= 0 && is_spared(extent.bytes())) return;
    const bool zeros = to.device < 0 && from.device >= 0 && read_back_is_rehearsed();
    if (to.device >= 0 && from.device >= 0 && to.is_exposed) note_read();
    if (to.device >= 0) require_host_room(extent.bytes(), to.address);
    std::optional<Locked> lock;
    if (is_late) lock.emplace();
    const Revealed destination(to.address, to.span(extent)), source(from.address, from.span(extent));
    for (size_t z = 0; z < extent.depth; ++z) {
      for (size_t y = 0; y < extent.height; ++y) {
        zeros ? clear_row(to.row(y, z)) : copy_row(to.row(y, z), from.row(y, z));
      }
    }
  }

  void clear_row(unsigned char* row) const {
    if (to.is_page_locked) note_rehearsed_download(row, extent.width);
    std::memset(row, 0, extent.width);
  }

  void copy_row(unsigned char* row, const unsigned char* source) const {
    if (to.is_page_locked) row = held_destination(row, extent.width);
    std::memmove(row, source, extent.width);
    if (is_late && from.is_page_locked && to.device >= 0) add_held_bytes(source, {row, extent.width});
  }
};

void validate(Side& side, const Extent& extent, bool declared_on_device) {
  require(side.address != 0 && (extent.height * extent.depth == 1 || side.pitch >= extent.width));
  require(extent.depth == 1 || side.rows_per_layer >= extent.height);
  const Allocation* start = allocation_at(side.address);
  side.is_page_locked = start != nullptr && start->on_host();
  // A copy may run from registered pages into pageable ones.
  if (start != nullptr && start->kind == MemoryKind::kRegistered) return;
  const Allocation* memory = allocation_holding(side.address, side.span(extent));
  // Freed device memory is no longer mapped. An error serves the user better than a crash in the simulator.
  require(memory != nullptr || !declared_on_device || is_mapped(side.address));
  if (memory != nullptr && !memory->on_host()) side.device = memory->device;
  side.is_exposed = memory != nullptr && memory->is_exposed();
}

// Which sides the caller did not declare to be on the host.
enum Declared { kToDevice = 1, kFromDevice = 2, kEither = 3 };

Copy validated(Copy copy, int declared) {
  if (copy.extent.bytes() == 0) return copy;
  const Locked lock;
  validate(copy.to, copy.extent, (declared & kToDevice) != 0);
  validate(copy.from, copy.extent, (declared & kFromDevice) != 0);
  return copy;
}

// The stream of a synchronous copy.
struct Blocking {};

void run(CUstream stream, const Copy& copy, bool blocks) {
  if (blocks) wait_for(stream);
  submit(stream, CU_GRAPH_NODE_TYPE_MEMCPY, copy);
  if (blocks) wait_for(stream);
}

void run(CUstream stream, const Copy& copy) { run(stream, copy, copy.extent.bytes() != 0 && copy.blocks_the_host()); }

void run(Blocking, const Copy& copy) {
  forbid_while_capturing(CUstream{});
  report_fault();
  run(CUstream{}, copy, copy.to.device < 0 || copy.from.device < 0 || copy.to.is_exposed || copy.from.is_exposed);
}

template <typename Queue>
CUresult copy_bytes(Queue queue, CUdeviceptr to, CUdeviceptr from, size_t size, Declared declared) {
  return api([&] { run(queue, validated({{to}, {from}, {size}}, declared)); });
}

[[noreturn]] void refuse_arrays() { fail(unmodelled("copies of CUDA arrays", CUDA_ERROR_NOT_SUPPORTED)); }

CUdeviceptr origin(CUmemorytype type, const void* host, CUdeviceptr device) {
  if (type == CU_MEMORYTYPE_ARRAY) refuse_arrays();
  require(type >= CU_MEMORYTYPE_HOST && type <= CU_MEMORYTYPE_UNIFIED);
  return type == CU_MEMORYTYPE_HOST ? address_of(host) : device;
}

// CUDA_MEMCPY2D has the same fields as the 3D structures, less those for depth.
template <typename Parameters>
Copy described_copy(const Parameters& p) {
  Copy copy{{origin(p.dstMemoryType, p.dstHost, p.dstDevice) + p.dstY * p.dstPitch + p.dstXInBytes, p.dstPitch},
            {origin(p.srcMemoryType, p.srcHost, p.srcDevice) + p.srcY * p.srcPitch + p.srcXInBytes, p.srcPitch},
            {p.WidthInBytes, p.Height}};
  if constexpr (requires { p.Depth; }) {
    copy.extent.depth = p.Depth;
    copy.to.rows_per_layer = p.dstHeight;
    copy.from.rows_per_layer = p.srcHeight;
    copy.to.address = address_of(copy.to.row(0, p.dstZ));
    copy.from.address = address_of(copy.from.row(0, p.srcZ));
  }
  return validated(copy, kEither);
}

template <typename Queue, typename Parameters>
CUresult copy_described(Queue queue, const Parameters* parameters) {
  return api([&] { run(queue, described_copy(deref(parameters))); });
}

template <typename Queue>
CUresult copy_between(Queue queue, CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                      size_t size) {
  return api([&] {
    usable(contexts.find(to_context));
    usable(contexts.find(from_context));
    return copy_bytes(queue, to, from, size, kEither);
  });
}

// Batches are validated whole before any of them runs, and may not use the legacy stream.
template <typename CopyAt>
CUresult copy_batch(CUstream stream, size_t count, size_t* failed_index, CopyAt copy_at) {
  return locked_api([&] {
    set_if_wanted(failed_index, SIZE_MAX);
    require(count != 0 && !stream_of(stream).legacy);
    std::vector<Copy> copies;
    for (size_t i = 0; i < count; ++i) {
      set_if_wanted(failed_index, i);
      copies.push_back(validated(copy_at(i), kEither));
    }
    set_if_wanted(failed_index, SIZE_MAX);
    for (const Copy& copy : copies) run(stream, copy);
  });
}

Side batch_side(const CUmemcpy3DOperand& operand, const CUextent3D& extent) {
  if (operand.type != CU_MEMCPY_OPERAND_TYPE_POINTER) refuse_arrays();
  const auto& layout = operand.op.ptr;
  return {layout.ptr, layout.rowLength != 0 ? layout.rowLength : extent.width,
          layout.layerHeight != 0 ? layout.layerHeight : extent.height};
}

}  // namespace

Work copy_work(const CUDA_MEMCPY3D& copy) { return described_copy(copy); }

}  // namespace devguard::sim

using namespace devguard::sim;

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return copy_bytes(Blocking{}, to, from, size, kEither);
}
PER_THREAD(cuMemcpy, ptds);

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy_bytes(stream, to, from, size, kEither);
}
PER_THREAD(cuMemcpyAsync, ptsz);

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, size_t size) {
  return copy_bytes(Blocking{}, to, address_of(from), size, kToDevice);
}
PER_THREAD(cuMemcpyHtoD_v2, ptds);

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  return copy_bytes(stream, to, address_of(from), size, kToDevice);
}
PER_THREAD(cuMemcpyHtoDAsync_v2, ptsz);

CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t size) {
  return copy_bytes(Blocking{}, address_of(to), from, size, kFromDevice);
}
PER_THREAD(cuMemcpyDtoH_v2, ptds);

CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy_bytes(stream, address_of(to), from, size, kFromDevice);
}
PER_THREAD(cuMemcpyDtoHAsync_v2, ptsz);

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) { return cuMemcpy(to, from, size); }
PER_THREAD(cuMemcpyDtoD_v2, ptds);

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return cuMemcpyAsync(to, from, size, stream);
}
PER_THREAD(cuMemcpyDtoDAsync_v2, ptsz);

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t size) {
  return copy_between(Blocking{}, to, to_context, from, from_context, size);
}
PER_THREAD(cuMemcpyPeer, ptds);

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t size,
                           CUstream stream) {
  return copy_between(stream, to, to_context, from, from_context, size);
}
PER_THREAD(cuMemcpyPeerAsync, ptsz);

CUresult cuMemcpy2D_v2(const CUDA_MEMCPY2D* copy) { return copy_described(Blocking{}, copy); }
PER_THREAD(cuMemcpy2D_v2, ptds);

CUresult cuMemcpy2DUnaligned_v2(const CUDA_MEMCPY2D* copy) { return cuMemcpy2D_v2(copy); }
PER_THREAD(cuMemcpy2DUnaligned_v2, ptds);

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D* copy, CUstream stream) { return copy_described(stream, copy); }
PER_THREAD(cuMemcpy2DAsync_v2, ptsz);

CUresult cuMemcpy3D_v2(const CUDA_MEMCPY3D* copy) { return copy_described(Blocking{}, copy); }
PER_THREAD(cuMemcpy3D_v2, ptds);

CUresult cuMemcpy3DAsync_v2(const CUDA_MEMCPY3D* copy, CUstream stream) { return copy_described(stream, copy); }
PER_THREAD(cuMemcpy3DAsync_v2, ptsz);

CUresult cuMemcpy3DPeer(const CUDA_MEMCPY3D_PEER* copy) { return copy_described(Blocking{}, copy); }
PER_THREAD(cuMemcpy3DPeer, ptds);

CUresult cuMemcpy3DPeerAsync(const CUDA_MEMCPY3D_PEER* copy, CUstream stream) { return copy_described(stream, copy); }
PER_THREAD(cuMemcpy3DPeerAsync, ptsz);

CUresult cuMemcpyBatchAsync(CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count, CUmemcpyAttributes*,
                            size_t*, size_t, size_t* failed_index, CUstream stream) {
  if (to == nullptr || from == nullptr || sizes == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return copy_batch(stream, count, failed_index, [&](size_t i) { return Copy{{to[i]}, {from[i]}, {sizes[i]}}; });
}
PER_THREAD(cuMemcpyBatchAsync, ptsz);

CUresult cuMemcpyBatchAsync_v2(CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count,
                               CUmemcpyAttributes* attributes, size_t* starts, size_t attribute_count,
                               CUstream stream) {
  return cuMemcpyBatchAsync(to, from, sizes, count, attributes, starts, attribute_count, nullptr, stream);
}
PER_THREAD(cuMemcpyBatchAsync_v2, ptsz);

CUresult cuMemcpy3DBatchAsync(size_t count, CUDA_MEMCPY3D_BATCH_OP* copies, size_t* failed_index,
                              unsigned long long flags, CUstream stream) {
  if (copies == nullptr || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  return copy_batch(stream, count, failed_index, [&](size_t i) {
    const CUextent3D& extent = copies[i].extent;
    return Copy{batch_side(copies[i].dst, extent),
                batch_side(copies[i].src, extent),
                {extent.width, extent.height, extent.depth}};
  });
}
PER_THREAD(cuMemcpy3DBatchAsync, ptsz);

CUresult cuMemcpy3DBatchAsync_v2(size_t count, CUDA_MEMCPY3D_BATCH_OP* copies, unsigned long long flags,
                                 CUstream stream) {
  return cuMemcpy3DBatchAsync(count, copies, nullptr, flags, stream);
}
PER_THREAD(cuMemcpy3DBatchAsync_v2, ptsz);

CUresult cuMemcpyWithAttributesAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUmemcpyAttributes*,
                                     CUstream stream) {
  return cuMemcpyAsync(to, from, size, stream);
}
PER_THREAD(cuMemcpyWithAttributesAsync, ptsz);

CUresult cuMemcpy3DWithAttributesAsync(CUDA_MEMCPY3D_BATCH_OP* copy, unsigned long long flags, CUstream stream) {
  return cuMemcpy3DBatchAsync_v2(1, copy, flags, stream);
}
PER_THREAD(cuMemcpy3DWithAttributesAsync, ptsz);
