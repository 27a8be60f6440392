// Looking up functions and error names, none of which needs cuInit.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "tools/schema/static_runtime.h"
#include "tools/simulator/common/driver_versions.h"
#include "tools/simulator/common/error_text.h"
#include "tools/simulator/common/log.h"
#include "tools/simulator/driver/base/system.h"

using namespace devguard::sim;

// Generated. The addresses cannot come from dlsym, which an interposer may answer with its own functions.
struct DriverExportRow {
  const char* name;
  void* function;
};
extern "C" const DriverExportRow devguard_sim_exports[];

namespace {

constexpr ErrorName kErrorNames[] = {
#include "driver_errors.inc"
};

void* exported(std::string_view name) {
  for (const DriverExportRow* row = devguard_sim_exports; row->name != nullptr; ++row) {
    if (name == row->name) return row->function;
  }
  return nullptr;
}

bool starts_with_any(std::string_view name, std::initializer_list<std::string_view> prefixes) {
  return std::any_of(prefixes.begin(), prefixes.end(),
                     [&](std::string_view prefix) { return name.starts_with(prefix); });
}

// The compilers work without the tables. PyTorch's builds for CUDA 11 hold the profiler and MAGMA, which ask for them
// in jobs that use neither.
bool does_without_tables(std::string_view name) {
  return starts_with_any(name, {"libnvrtc", "libnvJitLink", "libcupti", "libtorch_cpu", "libmagma"});
}

// These link the runtime statically too, but the user cannot rebuild them.
bool is_nvidia_library(std::string_view name) {
  return starts_with_any(
      name, {"libcublas", "libcudnn", "libcufft", "libcufile", "libcurand", "libcusolver", "libcusparse", "libcutensor",
             "libnccl", "libnpp", "libnvinfer", "libnvjpeg", "libnvperf", "libnvshmem"});
}

void explain_export_table(const void* caller) {
  Dl_info module{};
  const std::string path =
      dladdr(caller, &module) != 0 && *module.dli_fname != '\0' ? module.dli_fname : program_invocation_name;
  const std::string name = path.substr(path.rfind('/') + 1);
  if (does_without_tables(name)) return;
  if (is_nvidia_library(name)) {
    log_event(Event::kNotice, name + " needs a real GPU driver, so calls into it fail on the simulator");
  } else if (log_event(Event::kStaticRuntime, path)) {
    dprintf(STDERR_FILENO, "devguard: %s\n", devguard::static_runtime_sentence(path).c_str());
  }
}

}  // namespace

CUresult cuGetProcAddress_v2(const char* name, void** function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  if (name == nullptr || function == nullptr || flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  const DriverExport found = export_for_request(name, std::min(version, driver_version()), per_thread);
  *function = exported(found.name);
  const bool too_new = found.introduced > version && found.introduced <= driver_version();
  set_if_wanted(status, *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS
                        : too_new            ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT
                                             : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags) {
  const CUresult result = cuGetProcAddress_v2(name, function, version, flags, nullptr);
  return result == CUDA_SUCCESS && *function == nullptr ? CUDA_ERROR_NOT_FOUND : result;
}

// Only NVIDIA's own code knows these private tables, so the caller has NVIDIA's runtime inside it.
CUresult cuGetExportTable(const void** table, const CUuuid*) {
  explain_export_table(__builtin_return_address(0));
  set_if_wanted(table, nullptr);
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  if (name == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *name = error_name(kErrorNames, error);
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  const CUresult result = cuGetErrorName(error, text);
  if (result == CUDA_SUCCESS && error_text(error) != nullptr) *text = error_text(error);
  return result;
}
