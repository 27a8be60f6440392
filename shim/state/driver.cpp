#include "shim/state/driver.h"

#include <atomic>

#include "shim/base/hot_data.h"
#include "shim/base/symbols.h"
#include "shim/output/verbose.h"

namespace devguard::driver {
namespace {

#define DEVGUARD_QUERIES(QUERY)                 \
  QUERY(cuCtxGetCurrent)                        \
  QUERY(cuCtxGetDevice)                         \
  QUERY(cuDeviceGetAttribute)                   \
  QUERY(cuDeviceGetCount)                       \
  QUERY(cuDeviceGetUuid)                        \
  QUERY(cuDeviceGetUuid_v2)                     \
  QUERY(cuDevicePrimaryCtxGetState)             \
  QUERY(cuDeviceTotalMem_v2)                    \
  QUERY(cuFuncGetName)                          \
  QUERY(cuFuncGetParamCount)                    \
  QUERY(cuFuncGetParamInfo)                     \
  QUERY(cuGetProcAddress)                       \
  QUERY(cuGraphGetNodes)                        \
  QUERY(cuKernelGetName)                        \
  QUERY(cuKernelGetParamCount)                  \
  QUERY(cuKernelGetParamInfo)                   \
  QUERY(cuMemGetAccess)                         \
  QUERY(cuMemGetAllocationPropertiesFromHandle) \
  QUERY(cuMemPoolGetAccess)                     \
  QUERY(cuPointerGetAttribute)                  \
  QUERY(cuPointerGetAttributes)                 \
  QUERY(cuStreamGetDevice)                      \
  QUERY(cuThreadExchangeStreamCaptureMode)      \
  QUERY(cuDriverGetVersion)

#define DEVGUARD_QUERY(name) name,
enum Query { DEVGUARD_QUERIES(DEVGUARD_QUERY) kQueryCount };
#undef DEVGUARD_QUERY

// Other libraries have stubs of the same names, which would lead back into the shim.
constexpr const char* kDriver = "libcuda.so";
constexpr int kUnanswered = -1;
constexpr int kFirstVersionWithParameterPlaces = 12040;

constinit std::array<std::atomic<void*>, kQueryCount> functions{};
DEVGUARD_HOT_DATA constinit std::atomic<bool> found{false};

[[gnu::cold, gnu::noinline]] bool find_functions() {
  if (find_library_function(kDriver, "cuCtxGetCurrent") == nullptr) return false;
  const auto find = [](Query query, const char* name) {
    functions[query].store(find_library_function(kDriver, name), std::memory_order_relaxed);
    if (functions[query].load() == nullptr) verbose({"the driver has no ", name});
  };
#define DEVGUARD_QUERY(name) find(name, #name);
  DEVGUARD_QUERIES(DEVGUARD_QUERY)
#undef DEVGUARD_QUERY
  found.store(true, std::memory_order_release);
  return true;
}

template <class... Arguments>
[[gnu::always_inline]] inline int ask_as_is(Query query, Arguments... arguments) {
  if (!found.load(std::memory_order_acquire) && !find_functions()) return kUnanswered;
  auto* function = reinterpret_cast<int (*)(Arguments...)>(functions[query].load(std::memory_order_relaxed));
  return function != nullptr ? function(arguments...) : kUnanswered;
}

// NVIDIA keeps no list of the calls that invalidate a capture in progress, this thread's or another's. In relaxed mode
// none does merely by being made.
template <class... Arguments>
int ask(Query query, Arguments... arguments) {
  int mode = cuda::kCaptureModeRelaxed;
  const bool is_relaxed = ask_as_is(cuThreadExchangeStreamCaptureMode, &mode) == cuda::kSuccess;
  const int status = ask_as_is(query, arguments...);
  if (is_relaxed) ask_as_is(cuThreadExchangeStreamCaptureMode, &mode);
  return status;
}

// For the queries that put their one answer where the first argument points.
template <class Answer, class... Arguments>
std::optional<Answer> answer(Query query, Arguments... arguments) {
  Answer value{};
  return ask(query, &value, arguments...) == cuda::kSuccess ? std::optional(value) : std::nullopt;
}

template <class Flags>
std::optional<bool> any_set(std::optional<Flags> flags) {
  return flags ? std::optional(*flags != 0) : std::nullopt;
}

}  // namespace

// It reads only the thread's own state, and every launch asks.
[[gnu::hot]] Word current_context() {
  Word context = 0;
  return ask_as_is(cuCtxGetCurrent, &context) == cuda::kSuccess ? context : 0;
}

std::optional<int> current_device() { return answer<int>(cuCtxGetDevice); }

std::optional<int> device_of_new_stream(Word stream) {
  int device = 0;
  return ask(cuStreamGetDevice, stream, &device) == cuda::kSuccess ? std::optional(device) : std::nullopt;
}

std::optional<int> device_count() { return answer<int>(cuDeviceGetCount); }

std::optional<Uuid> uuid_of(int device) {
  // Only the second form tells the MIG instances of one GPU apart.
  const auto uuid = answer<Uuid>(cuDeviceGetUuid_v2, device);
  return uuid ? uuid : answer<Uuid>(cuDeviceGetUuid, device);
}

std::optional<std::size_t> total_memory(int device) {
  std::size_t bytes = 0;
  return ask(cuDeviceTotalMem_v2, &bytes, device) == cuda::kSuccess ? std::optional(bytes) : std::nullopt;
}

bool has_primary_context(int device) {
  unsigned flags = 0;
  int active = 0;
  return ask(cuDevicePrimaryCtxGetState, device, &flags, &active) == cuda::kSuccess && active != 0;
}

std::optional<bool> reads_pageable_memory(int device) {
  return any_set(answer<int>(cuDeviceGetAttribute, cuda::kDevicePageableMemoryAccess, device));
}

std::optional<PointerFacts> facts_about(Word address) {
  PointerFacts facts;
  unsigned managed = 0;
  std::array attributes{cuda::kPointerMemoryType, cuda::kPointerDeviceOrdinal, cuda::kPointerIsManaged};
  std::array<void*, attributes.size()> places{&facts.memory_type, &facts.device, &managed};
  const int status =
      ask(cuPointerGetAttributes, unsigned{attributes.size()}, attributes.data(), places.data(), address);
  facts.managed = managed != 0;
  return status == cuda::kSuccess ? std::optional(facts) : std::nullopt;
}

std::optional<bool> current_context_reaches(Word address) {
  Word alias = 0;
  const int status = ask(cuPointerGetAttribute, &alias, cuda::kPointerDevicePointer, address);
  if (status != cuda::kSuccess && status != cuda::kInvalidValue) return std::nullopt;
  return status == cuda::kSuccess;
}

std::optional<bool> pool_grants_access(Word address, int device) {
  const Word pool = answer<Word>(cuPointerGetAttribute, cuda::kPointerPool, address).value_or(0);
  cuda::Location location{cuda::kLocationDevice, device};
  return pool != 0 ? any_set(answer<int>(cuMemPoolGetAccess, pool, &location)) : std::nullopt;
}

std::optional<bool> mapping_grants_access(Word address, int device) {
  const cuda::Location location{cuda::kLocationDevice, device};
  return any_set(answer<Word>(cuMemGetAccess, &location, address));
}

std::optional<cuda::Location> location_of_physical_memory(Word handle) {
  const auto properties = answer<cuda::AllocationProperties>(cuMemGetAllocationPropertiesFromHandle, handle);
  return properties ? std::optional(properties->location) : std::nullopt;
}

bool knows_parameter_places() {
  return answer<int>(cuDriverGetVersion).value_or(0) >= kFirstVersionWithParameterPlaces;
}

// Before CUDA 13.2 the list has no count, and ends where the index is an invalid value. Drivers since 12.9 log such a
// failure where the job can see it.
std::optional<std::vector<ParameterPlace>> parameter_places(Word function, bool is_kernel) {
  constexpr std::size_t kMaxParameters = 32'764;  // One a byte.
  std::size_t count = 0;
  const bool has_count =
      ask(is_kernel ? cuKernelGetParamCount : cuFuncGetParamCount, function, &count) == cuda::kSuccess;
  std::vector<ParameterPlace> places;
  for (ParameterPlace place; places.size() < kMaxParameters; places.push_back(place)) {
    if (has_count && places.size() == count) return places;
    const int status =
        ask(is_kernel ? cuKernelGetParamInfo : cuFuncGetParamInfo, function, places.size(), &place.offset, &place.size);
    if (status == cuda::kInvalidValue && !has_count) return places;
    if (status != cuda::kSuccess) break;
  }
  return std::nullopt;
}

const char* name_of(Word function, bool is_kernel) {
  return answer<const char*>(is_kernel ? cuKernelGetName : cuFuncGetName, function).value_or(nullptr);
}

std::optional<std::size_t> node_count(Word graph) {
  std::size_t count = 0;
  const int status = ask(cuGraphGetNodes, graph, static_cast<void*>(nullptr), &count);
  return status == cuda::kSuccess ? std::optional(count) : std::nullopt;
}

void* look_up(const char* name, int version, Word flags) {
  void* address = nullptr;
  return ask(cuGetProcAddress, name, &address, version, flags) == cuda::kSuccess ? address : nullptr;
}

void forget_functions() noexcept { found.store(false); }

}  // namespace devguard::driver
