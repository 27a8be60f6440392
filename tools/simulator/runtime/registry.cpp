#include "tools/simulator/runtime/registry.h"

#include <pthread.h>

#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "tools/simulator/runtime/compiler_api.h"

namespace devguard::sim {
namespace {

struct Fatbin {
  void* wrapper;  // First, because the handle that generated code holds is the address of this.
  std::atomic<CUlibrary> library = nullptr;
  std::vector<const void*> keys{};
  std::vector<std::pair<void**, const char*>> managed{};
};

struct Registered {
  Fatbin* fatbin;
  const char* name;
  bool is_kernel;
};

struct Binding {
  const void* key;
  CUcontext context;
  CUfunction function;
  CUfunction to_launch;
};

// No driver call is made under the mutex: the first one loads the driver, and constructors register under the dynamic
// linker's lock.
struct Registry {
  std::mutex mutex;
  std::unordered_map<const void*, Registered> by_host_address;
  std::map<std::pair<const void*, CUcontext>, const Binding*> bindings;
  std::unordered_map<const void*, const void*> stubs;  // By the handle with which nvcc 13 launches in their place.
};

// Programs register from their constructors and call from their destructors, so it is made on demand and never freed.
Registry& registry() {
  static Registry* const instance = [] {
    pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); },
                   [] { registry().mutex.unlock(); });
    return new Registry;
  }();
  return *instance;
}

// Lets launches skip the mutex. Bindings are never freed, so a stale entry is safe to read.
constexpr int kRecentBits = 12;
std::atomic<const Binding*> recent_bindings[1 << kRecentBits];

std::atomic<const Binding*>& recent_binding(const void* key, CUcontext context) {
  const uint64_t mixed =
      (reinterpret_cast<uintptr_t>(key) + 31 * reinterpret_cast<uintptr_t>(context)) * 0x9e3779b97f4a7c15;
  return recent_bindings[mixed >> (64 - kRecentBits)];
}

Fatbin& fatbin_of(void** handle) { return *reinterpret_cast<Fatbin*>(handle); }

void add(Fatbin& fatbin, const void* key, const char* name, bool is_kernel) {
  const std::lock_guard lock(registry().mutex);
  if (registry().by_host_address.try_emplace(key, Registered{&fatbin, name, is_kernel}).second)
    fatbin.keys.push_back(key);
}

Registered registered_at(const void* key) {
  const std::lock_guard lock(registry().mutex);
  const auto entry = registry().by_host_address.find(key);
  return entry != registry().by_host_address.end() ? entry->second : Registered{};
}

Status load(Fatbin& fatbin) {
  if (fatbin.library != nullptr) return CUDA_SUCCESS;
  CUlibrary loaded = nullptr;
  CUlibrary none = nullptr;
  const CUresult result = DRIVER(cuLibraryLoadData)(&loaded, fatbin.wrapper, nullptr, nullptr, 0, nullptr, nullptr, 0);
  if (result == CUDA_SUCCESS && !fatbin.library.compare_exchange_strong(none, loaded)) DRIVER(cuLibraryUnload)(loaded);
  return result;
}

const Binding* known_binding(const void* key, CUcontext context) {
  const std::lock_guard lock(registry().mutex);
  const auto entry = registry().bindings.find({key, context});
  return entry != registry().bindings.end() ? entry->second : nullptr;
}

Status bind(const void* key, CUcontext context, const Binding*& binding) {
  if ((binding = known_binding(key, context)) != nullptr) return CUDA_SUCCESS;
  CUkernel kernel = nullptr;
  CUfunction function = nullptr;
  Status status = find_kernel(key, kernel);
  if (!status.failed()) status = DRIVER(cuKernelGetFunction)(&function, kernel);
  if (status.failed()) return status.code == CUDA_ERROR_INVALID_HANDLE ? cudaErrorInvalidDeviceFunction : status;
  int driver_version = 0;
  DRIVER(cuDriverGetVersion)(&driver_version);
  const bool launches_kernels = kRuntimeVersion >= 13000 && driver_version >= 13000;
  const std::lock_guard lock(registry().mutex);
  binding = registry().bindings[{key, context}] =
      new Binding{key, context, function, launches_kernels ? reinterpret_cast<CUfunction>(kernel) : function};
  return CUDA_SUCCESS;
}

// Another library may be loaded at the same address.
void forget(const Fatbin& fatbin) {
  const std::lock_guard lock(registry().mutex);
  auto& bindings = registry().bindings;
  for (const void* key : fatbin.keys) {
    registry().by_host_address.erase(key);
    if (fatbin.library == nullptr) continue;
    for (auto entry = bindings.lower_bound({key, nullptr}); entry != bindings.end() && entry->first.first == key;) {
      recent_binding(key, entry->first.second) = nullptr;
      entry = bindings.erase(entry);
    }
  }
}

}  // namespace

Status find_kernel(const void* function, CUkernel& kernel) {
  const Registered entry = registered_at(function);
  if (!entry.is_kernel) {
    kernel = static_cast<CUkernel>(const_cast<void*>(function));
    return CUDA_SUCCESS;
  }
  Status status = load(*entry.fatbin);
  if (!status.failed()) status = DRIVER(cuLibraryGetKernel)(&kernel, entry.fatbin->library, entry.name);
  if (!status.failed()) {
    const std::lock_guard lock(registry().mutex);
    registry().stubs[kernel] = function;
  }
  return status.code == CUDA_ERROR_NOT_FOUND ? cudaErrorInvalidDeviceFunction : status;
}

Status find_function(const void* function, CUfunction& found, Purpose purpose) {
  CUcontext context = nullptr;
  DRIVER(cuCtxGetCurrent)(&context);
  std::atomic<const Binding*>& recent = recent_binding(function, context);
  const Binding* binding = recent.load(std::memory_order_acquire);
  if (binding == nullptr || binding->key != function || binding->context != context) [[unlikely]] {
    if (const Status status = bind(function, context, binding); status.failed()) return status;
    recent.store(binding, std::memory_order_release);
  }
  found = purpose == Purpose::kLaunch ? binding->to_launch : binding->function;
  return CUDA_SUCCESS;
}

const void* host_stub_of(CUfunction function) {
  const std::lock_guard lock(registry().mutex);
  for (const auto& [key, binding] : registry().bindings) {
    if (binding->to_launch != function) continue;
    const auto stub = registry().stubs.find(binding->key);
    return stub != registry().stubs.end() ? stub->second : binding->key;
  }
  return nullptr;
}

Status find_symbol(const void* symbol, CUdeviceptr& address, size_t& size) {
  const Registered entry = registered_at(symbol);
  if (entry.fatbin == nullptr || entry.is_kernel) return cudaErrorInvalidSymbol;
  Status status = load(*entry.fatbin);
  if (!status.failed()) status = DRIVER(cuLibraryGetGlobal)(&address, &size, entry.fatbin->library, entry.name);
  return status.code == CUDA_ERROR_NOT_FOUND ? cudaErrorInvalidSymbol : status;
}

}  // namespace devguard::sim

using namespace devguard::sim;

void** __cudaRegisterFatBinary(void* fatbin) { return &(new Fatbin{fatbin})->wrapper; }

void __cudaRegisterFatBinaryEnd(void**) {}

void __cudaUnregisterFatBinary(void** module) {
  const std::unique_ptr<Fatbin> fatbin(&fatbin_of(module));
  forget(*fatbin);
  // The library stays loaded: this runs at exit, while other threads may be launching its kernels.
}

void __cudaRegisterFunction(void** module, const char* stub, char*, const char* name, int, uint3*, uint3*, dim3*, dim3*,
                            int*) {
  add(fatbin_of(module), stub, name, true);
}

void __cudaRegisterVar(void** module, char* shadow, char*, const char* name, int, size_t, int, int) {
  add(fatbin_of(module), shadow, name, false);
}

void __cudaRegisterManagedVar(void** module, void** pointer, char*, const char* name, int, size_t, int, int) {
  fatbin_of(module).managed.emplace_back(pointer, name);
}

// A module calls these as it loads, whether or not the job uses what they register. An error would stay as the
// thread's last one, and fail the check of an unrelated launch.
void __cudaRegisterHostVar() {}
void __cudaRegisterSurface() {}
void __cudaRegisterTexture() {}
void __cudaRegisterUnifiedTable() {}

// Generated code calls this before the host first uses a __managed__ variable, which it reaches through a pointer.
char __cudaInitModule(void** module) {
  Fatbin& fatbin = fatbin_of(module);
  const cudaError_t result = in_context([&] {
    Status status = load(fatbin);
    for (const auto& [pointer, name] : fatbin.managed) {
      if (!status.failed())
        status = DRIVER(cuLibraryGetManaged)(device_address_out(pointer), nullptr, fatbin.library, name);
      if (!status.failed()) add(fatbin, *pointer, name, false);
    }
    return status;
  });
  return result == cudaSuccess ? 1 : 0;
}
