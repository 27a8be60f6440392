// The calls that allocate, register and free memory.
#include "tools/simulator/driver/base/system.h"
#include "tools/simulator/driver/memory/allocations.h"
#include "tools/simulator/driver/streams/capture.h"

namespace devguard::sim {
namespace {

Tickets background_using(CUdeviceptr address) {
  const Locked lock;
  const Allocation* memory = allocation_at(address);
  return memory != nullptr ? background_on(memory->device) : Tickets();
}

CUresult allocate_in_context(MemoryKind kind, size_t size, CUdeviceptr* address, unsigned flags = 0) {
  return locked_api([&] {
    Context& context = *current_context().home;
    require(address != nullptr && size != 0);
    forbid_unsafe_call();
    Allocation& allocation = allocate(kind, size, context.device, &context);
    allocation.flags = flags;
    *address = allocation.base;
  });
}

const Allocation& host_allocation_at(const void* pointer) {
  const Allocation* allocation = allocation_at(address_of(pointer));
  require(allocation != nullptr && allocation->on_host());
  return *allocation;
}

// Hints about managed memory change nothing here, but are refused for other memory.
void require_managed(CUdeviceptr address, size_t size) {
  const Allocation* allocation = allocation_holding(address, size);
  require(allocation != nullptr ? allocation->kind == MemoryKind::kManaged : simulated().machine.pageable_access);
}

CUmemLocation location_of(CUdevice device) {
  return {device == CU_DEVICE_CPU ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE, {device}};
}

}  // namespace
}  // namespace devguard::sim

using namespace devguard::sim;

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  return locked_api([&] {
    set_if_wanted(free, free_capacity(current_context().device));
    set_if_wanted(total, simulated().machine.memory());
  });
}

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t size) {
  return allocate_in_context(MemoryKind::kDevice, size, address);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr* address, size_t* pitch, size_t width, size_t height, unsigned) {
  if (pitch == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *pitch = round_up(width, 512);
  size_t size = 0;
  return __builtin_mul_overflow(*pitch, height, &size) ? CUDA_ERROR_OUT_OF_MEMORY : cuMemAlloc_v2(address, size);
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned flags) {
  if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST) return CUDA_ERROR_INVALID_VALUE;
  return allocate_in_context(MemoryKind::kManaged, size, address);
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  if (any_background_work()) await(background_using(address));
  return locked_api([&] {
    // Freeing nothing is the customary way to start a context.
    if (address == 0) return static_cast<void>(current_context());
    forbid_unsafe_call();
    wait_for_all();
    report_fault();
    free_allocation(allocation_starting_at(address));
  });
}

CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned flags) {
  if (pointer == nullptr) return CUDA_ERROR_INVALID_VALUE;
  CUdeviceptr address = 0;
  const CUresult result = allocate_in_context(MemoryKind::kPinned, size, &address, flags);
  *pointer = host_view(address);
  return result;
}

CUresult cuMemAllocHost_v2(void** pointer, size_t size) { return cuMemHostAlloc(pointer, size, 0); }

CUresult cuMemFreeHost(void* pointer) {
  return locked_api([&] {
    if (pointer == nullptr) return;
    Allocation& allocation = allocation_starting_at(address_of(pointer));
    require(allocation.kind == MemoryKind::kPinned);
    forbid_unsafe_call();
    wait_for_all();
    release(allocation);
  });
}

CUresult cuMemHostRegister_v2(void* pointer, size_t size, unsigned flags) {
  return locked_api([&] {
    Context& context = *current_context().home;
    const CUdeviceptr base = address_of(pointer);
    require(size != 0 && is_mapped(base));
    const auto next = allocations().lower_bound(base);
    const Allocation* overlapped =
        next != allocations().end() && next->first < base + size ? &next->second : allocation_at(base);
    if (overlapped != nullptr) {
      fail(overlapped->kind == MemoryKind::kRegistered ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                                                       : CUDA_ERROR_INVALID_VALUE);
    }
    add_allocation({MemoryKind::kRegistered, base, size, context.device, &context, flags});
  });
}
EXPORT_AS(cuMemHostRegister, &cuMemHostRegister_v2);

CUresult cuMemHostUnregister(void* pointer) {
  return locked_api([&] {
    Allocation& allocation = allocation_starting_at(address_of(pointer), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    require(allocation.kind == MemoryKind::kRegistered, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    wait_for_all();
    release(allocation);
  });
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr* address, void* pointer, unsigned flags) {
  return locked_api([&] {
    current_context();
    host_allocation_at(pointer);
    require(flags == 0);
    deref(address) = address_of(pointer);
  });
}

CUresult cuMemHostGetFlags(unsigned* flags, void* pointer) {
  return locked_api([&] { deref(flags) = host_allocation_at(pointer).flags; });
}

CUresult cuMemAdvise_v2(CUdeviceptr address, size_t size, CUmem_advise advice, CUmemLocation location) {
  return locked_api([&] {
    require_managed(address, size);
    const bool uses_location =
        advice == CU_MEM_ADVISE_SET_PREFERRED_LOCATION || advice >= CU_MEM_ADVISE_SET_ACCESSED_BY;
    if (uses_location && location.type == CU_MEM_LOCATION_TYPE_DEVICE) checked_device(location.id);
  });
}

CUresult cuMemAdvise(CUdeviceptr address, size_t size, CUmem_advise advice, CUdevice device) {
  return cuMemAdvise_v2(address, size, advice, location_of(device));
}

CUresult cuMemPrefetchAsync_v2(CUdeviceptr address, size_t size, CUmemLocation location, unsigned, CUstream stream) {
  return locked_api([&] {
    stream_context(stream);
    require_managed(address, size);
    if (location.type == CU_MEM_LOCATION_TYPE_DEVICE) checked_device(location.id);
  });
}
PER_THREAD(cuMemPrefetchAsync_v2, ptsz);

CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t size, CUdevice device, CUstream stream) {
  return cuMemPrefetchAsync_v2(address, size, location_of(device), 0, stream);
}
PER_THREAD(cuMemPrefetchAsync, ptsz);

CUresult cuStreamAttachMemAsync(CUstream stream, CUdeviceptr address, size_t size, unsigned) {
  return locked_api([&] {
    stream_context(stream);
    require_managed(address, size);
  });
}
PER_THREAD(cuStreamAttachMemAsync, ptsz);
