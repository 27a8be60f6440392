// Stream-ordered allocation.
#include <algorithm>

#include "tools/simulator/common/log.h"
#include "tools/simulator/driver/base/system.h"
#include "tools/simulator/driver/memory/allocations.h"
#include "tools/simulator/driver/streams/capture.h"

using namespace devguard::sim;

namespace {

// Never destroyed, because allocations outlive their pool.
constinit HandleTable<Pool, CUmemoryPool> pools;
Pool* default_pools[kMaxDevices];
Pool* chosen_pools[kMaxDevices];

Pool& pool_of(CUmemoryPool handle) {
  Pool& pool = pools.get(handle, CUDA_ERROR_INVALID_VALUE);
  require(!pool.destroyed);
  return pool;
}

// The driver counts every call that manages a pool as unsafe in a capture, even one that only asks (NVIDIA/cccl#11360).
template <typename Body>
CUresult pool_api(Body body, const char* function = __builtin_FUNCTION()) {
  return locked_api(
      [&] {
        forbid_unsafe_call();
        body();
      },
      function);
}

Pool& create_pool(int device, bool is_default) {
  Pool& pool = pools.create(device, is_default);
  pool.access[device] = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  return pool;
}

Pool& default_pool(int device) {
  Pool*& pool = default_pools[checked_device(device)];
  if (pool == nullptr) pool = &create_pool(device, true);
  return *pool;
}

Pool& current_pool(int device) {
  Pool* chosen = chosen_pools[checked_device(device)];
  return chosen != nullptr && !chosen->destroyed ? *chosen : default_pool(device);
}

// A captured allocation keeps its address for as long as any graph has its node.
void give_to_graph(Allocation& allocation, CUstream stream) {
  allocation.in_graph = true;
  allocation.access = allocation.pool->access;
  ++allocation.references;
  const std::shared_ptr<Allocation> reference(&allocation, [](Allocation* held) {
    const Locked lock;
    release(*held);
  });
  try_to_capture(stream, CU_GRAPH_NODE_TYPE_MEM_ALLOC, [reference] {});
}

CUdeviceptr allocate_from(Pool& pool, size_t size, CUstream stream) {
  stream_context(stream);
  const bool captured = capturing_stream(stream) != nullptr;
  if (size == 0) return 0;
  Allocation& allocation = allocate(MemoryKind::kPool, size, pool.device, nullptr);
  allocation.pool = &pool;
  if (captured) {
    give_to_graph(allocation, stream);
  } else {
    pool.used += size;
    pool.most_used = std::max(pool.most_used, pool.used);
  }
  return allocation.base;
}

bool is_reuse_policy(CUmemPool_attribute attribute) {
  return attribute >= CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES && attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
}

// Freed memory goes straight back, so a pool reserves exactly what is in use.
cuuint64_t& counter(Pool& pool, CUmemPool_attribute attribute) {
  switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD: return pool.release_threshold;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT: return pool.used;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH: return pool.most_used;
    default: fail(CUDA_ERROR_INVALID_VALUE);
  }
}

}  // namespace

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  return locked_api([&] { deref(pool) = pools.handle(default_pool(device)); });
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  return locked_api([&] { deref(pool) = pools.handle(current_pool(device)); });
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool) {
  return locked_api([&] {
    require(pool_of(pool).device == checked_device(device));
    chosen_pools[device] = &pool_of(pool);
  });
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  return pool_api([&] {
    require(pool != nullptr);
    if (deref(properties).location.type > CU_MEM_LOCATION_TYPE_DEVICE ||
        properties->allocType > CU_MEM_ALLOCATION_TYPE_PINNED) {
      fail(unmodelled("cuMemPoolCreate for host or managed memory", CUDA_ERROR_NOT_SUPPORTED));
    }
    *pool = pools.handle(create_pool(device_at(properties->location), false));
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  return pool_api([&] {
    require(!pool_of(pool).is_default);
    pool_of(pool).destroyed = true;
  });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t) {
  return pool_api([&] { pool_of(pool); });
}

CUresult cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  return pool_api([&] {
    if (is_reuse_policy(attribute)) {
      deref(static_cast<int*>(value)) = pool_of(handle).reuse_policies[attribute - 1];
    } else {
      deref(static_cast<cuuint64_t*>(value)) = counter(pool_of(handle), attribute);
    }
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  return pool_api([&] {
    Pool& pool = pool_of(handle);
    if (is_reuse_policy(attribute)) {
      pool.reuse_policies[attribute - 1] = deref(static_cast<int*>(value));
      return;
    }
    cuuint64_t& target = counter(pool, attribute);
    require(&target != &pool.used);
    target = &target == &pool.most_used ? pool.used : deref(static_cast<cuuint64_t*>(value));
  });
}

CUresult cuMemPoolSetAccess(CUmemoryPool handle, const CUmemAccessDesc* entries, size_t count) {
  return pool_api([&] {
    Pool& pool = pool_of(handle);
    require(entries != nullptr || count == 0);
    AccessList access = pool.access;
    for (size_t i = 0; i < count; ++i) set_access(access, entries[i], pool.device);
    require(access[pool.device] == CU_MEM_ACCESS_FLAGS_PROT_READWRITE, CUDA_ERROR_INVALID_DEVICE);
    pool.access = access;
  });
}

CUresult cuMemPoolGetAccess(CUmemAccess_flags* flags, CUmemoryPool pool, CUmemLocation* location) {
  return pool_api(
      [&] { deref(flags) = static_cast<CUmemAccess_flags>(pool_of(pool).access[device_at(deref(location))]); });
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream stream) {
  return locked_api([&] {
    require(address != nullptr);
    *address = allocate_from(current_pool(stream_context(stream).device), size, stream);
  });
}
PER_THREAD(cuMemAllocAsync, ptsz);

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t size, CUmemoryPool pool, CUstream stream) {
  return locked_api([&] {
    require(address != nullptr);
    *address = allocate_from(pool_of(pool), size, stream);
  });
}
PER_THREAD(cuMemAllocFromPoolAsync, ptsz);

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  if (any_background_work()) api([&] { await(background_before(stream)); });
  return locked_api([&] {
    stream_context(stream);
    if (address == 0) return;
    Allocation& allocation = allocation_starting_at(address);
    if (capturing_stream(stream) != nullptr) {
      require(allocation.in_graph);
      try_to_capture(stream, CU_GRAPH_NODE_TYPE_MEM_FREE, [] {});
    }
    free_allocation(allocation);
  });
}
PER_THREAD(cuMemFreeAsync, ptsz);

CUresult cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute, void* value) {
  return locked_api([&] {
    checked_device(device);
    cuuint64_t& total = deref(static_cast<cuuint64_t*>(value)) = 0;
    for (const auto& [base, allocation] : allocations()) {
      if (allocation.in_graph && allocation.device == device) total += allocation.size;
    }
  });
}

// The high-water marks of graph memory are not kept, and nothing is cached, so there is nothing to reset or trim.
CUresult cuDeviceGraphMemTrim(CUdevice device) {
  return api([&] { checked_device(device); });
}

CUresult cuDeviceSetGraphMemAttribute(CUdevice device, CUgraphMem_attribute, void*) {
  return cuDeviceGraphMemTrim(device);
}
