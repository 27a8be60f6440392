// Contexts, each thread's stack of them, and peer access between them.
#include "tools/simulator/driver/context.h"

#include "tools/simulator/common/log.h"
#include "tools/simulator/common/private_api.h"
#include "tools/simulator/driver/base/system.h"
#include "tools/simulator/driver/memory/allocations.h"
#include "tools/simulator/driver/module.h"
#include "tools/simulator/driver/stream.h"
#include "tools/simulator/driver/streams/capture.h"

namespace devguard::sim {
namespace {

// The stack below thread_context. A list, because a thread-local with a destructor is unusable while a thread exits.
struct Pushed {
  Context* context;
  Pushed* below;
};
thread_local Pushed* pushed = nullptr;

void push(Context& context) {
  if (thread_context != nullptr) pushed = new Pushed{thread_context, pushed};
  thread_context = &context;
}

void pop() {
  thread_context = pushed != nullptr ? pushed->context : nullptr;
  if (pushed != nullptr) delete std::exchange(pushed, pushed->below);
}

Context& context_of(CUcontext handle) { return contexts.get(handle, CUDA_ERROR_INVALID_CONTEXT); }

Context& named_or_current(CUcontext handle) {
  require(handle != nullptr || thread_context != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  return handle != nullptr ? context_of(handle) : *thread_context;
}

size_t default_limit(CUlimit limit) {
  switch (limit) {
    case CU_LIMIT_STACK_SIZE: return 1024;
    case CU_LIMIT_PRINTF_FIFO_SIZE: return kMiB;
    case CU_LIMIT_MALLOC_HEAP_SIZE: return 8 * kMiB;
    default: return 0;
  }
}

}  // namespace

void release_primary_context(int device) {
  Context& context = primary_context(device);
  require(context.references > 0, CUDA_ERROR_INVALID_CONTEXT);
  if (--context.references == 0) end_context(context);
}

void end_context(Context& context) {
  wait_for_all();
  context.active = false;
  destroy_streams_of(context);
  destroy_events_of(context);
  unload_modules_of(context);
  free_memory_of(context);
  context.peers.clear();
  context.limits.clear();
  contexts.for_each([&](Context& other) { other.peers.erase(&context); });
}

}  // namespace devguard::sim

using namespace devguard::sim;

CUresult devguard_sim_primary_context(CUcontext* context, CUdevice device) {
  return locked_api([&] { deref(context) = contexts.handle(primary_context(device)); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return locked_api([&] {
    require(context != nullptr);
    *context = contexts.handle(retain_primary_context(device));
  });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return locked_api([&] { release_primary_context(device); });
}
EXPORT_AS(cuDevicePrimaryCtxRelease, &cuDevicePrimaryCtxRelease_v2);

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  return locked_api([&] { end_context(primary_context(device)); });
}
EXPORT_AS(cuDevicePrimaryCtxReset, &cuDevicePrimaryCtxReset_v2);

CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags) {
  return locked_api([&] { primary_context(device).flags = flags; });
}
EXPORT_AS(cuDevicePrimaryCtxSetFlags, &cuDevicePrimaryCtxSetFlags_v2);

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return locked_api([&] {
    deref(flags) = primary_context(device).flags;
    deref(active) = primary_context(device).active;
  });
}

CUresult cuCtxCreate_v2(CUcontext* handle, unsigned flags, CUdevice device) {
  return locked_api([&] {
    require(handle != nullptr);
    Context& context = contexts.create(checked_device(device), false, flags, true);
    note_gpu_use();
    push(context);
    *handle = contexts.handle(context);
  });
}
EXPORT_AS(cuCtxCreate, &cuCtxCreate_v2);

CUresult cuCtxCreate_v3(CUcontext* handle, CUexecAffinityParam*, int, unsigned flags, CUdevice device) {
  return cuCtxCreate_v2(handle, flags, device);
}

CUresult cuCtxCreate_v4(CUcontext* handle, CUctxCreateParams*, unsigned flags, CUdevice device) {
  return cuCtxCreate_v2(handle, flags, device);
}

CUresult cuCtxDestroy_v2(CUcontext handle) {
  return locked_api([&] {
    require(handle != nullptr);
    Context& context = context_of(handle);
    require(context.active && !context.primary && context.home == &context, CUDA_ERROR_INVALID_CONTEXT);
    end_context(context);
    if (thread_context == &context) pop();
  });
}
EXPORT_AS(cuCtxDestroy, &cuCtxDestroy_v2);

CUresult cuCtxPushCurrent_v2(CUcontext handle) {
  return api([&] { push(context_of(handle)); });
}
EXPORT_AS(cuCtxPushCurrent, &cuCtxPushCurrent_v2);

CUresult cuCtxPopCurrent_v2(CUcontext* handle) {
  return api([&] {
    set_if_wanted(handle, contexts.handle(named_or_current(nullptr)));
    pop();
  });
}
EXPORT_AS(cuCtxPopCurrent, &cuCtxPopCurrent_v2);

CUresult cuCtxSetCurrent(CUcontext handle) {
  return api([&] {
    if (handle == nullptr) return pop();
    thread_context = &context_of(handle);
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  return api([&] { deref(handle) = reinterpret_cast<CUcontext>(thread_context); });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext handle) {
  return api([&] {
    // Asked all the time by threads that have no context, so this failure is not thrown.
    if (handle == nullptr && thread_context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    const Context& context = named_or_current(handle);
    require(context.primary || context.active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    deref(device) = context.device;
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxGetDevice(CUdevice* device) { return cuCtxGetDevice_v2(device, nullptr); }

CUresult cuCtxSynchronize_v2(CUcontext handle) {
  return api([&] {
    const Context& context = usable(&named_or_current(handle));
    forbid_while_capturing(context);
    await(background_on(context.device));
    wait_for(context);
    report_fault();
  });
}

CUresult cuCtxSynchronize() { return cuCtxSynchronize_v2(nullptr); }

CUresult cuCtxGetId(CUcontext handle, unsigned long long* id) {
  return api([&] { deref(id) = named_or_current(handle).id; });
}

CUresult cuCtxGetApiVersion(CUcontext handle, unsigned* version) {
  return api([&] {
    usable(&named_or_current(handle));
    deref(version) = 3020;
  });
}

CUresult cuCtxGetFlags(unsigned* flags) {
  return locked_api([&] { deref(flags) = current_context().flags; });
}

CUresult cuCtxSetFlags(unsigned flags) {
  return locked_api([&] { current_context().flags = flags; });
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  return locked_api([&] {
    require(limit < CU_LIMIT_MAX, CUDA_ERROR_UNSUPPORTED_LIMIT);
    current_context().limits[limit] = value;
  });
}

CUresult cuCtxGetLimit(size_t* value, CUlimit limit) {
  return locked_api([&] {
    require(limit < CU_LIMIT_MAX, CUDA_ERROR_UNSUPPORTED_LIMIT);
    deref(value) = current_context().limits.try_emplace(limit, default_limit(limit)).first->second;
  });
}

CUresult cuCtxGetCacheConfig(CUfunc_cache* config) {
  return locked_api([&] { deref(config) = current_context().cache_config; });
}

CUresult cuCtxSetCacheConfig(CUfunc_cache config) {
  return locked_api([&] { current_context().cache_config = config; });
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return api([&] {
    current_context();
    set_if_wanted(least, 0);
    set_if_wanted(greatest, kGreatestPriority);
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer_handle, unsigned flags) {
  return locked_api([&] {
    Context& context = *current_context().home;
    const Context& peer = *context_of(peer_handle).home;
    require(peer.active, CUDA_ERROR_INVALID_CONTEXT);
    require(flags == 0);
    require(can_be_peers(context.device, peer.device), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    return context.peers.insert(&peer).second ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
  });
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
  return locked_api([&] {
    require(current_context().home->peers.erase(context_of(peer).home) != 0, CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
  });
}
