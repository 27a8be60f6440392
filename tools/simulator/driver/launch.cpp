// Kernel launches, which are validated and do not run.
#include "tools/simulator/driver/launch.h"

#include <cstring>

#include "tools/simulator/driver/base/system.h"
#include "tools/simulator/driver/memory/allocations.h"
#include "tools/simulator/driver/memory/hidden_pages.h"
#include "tools/simulator/driver/module.h"
#include "tools/simulator/driver/streams/capture.h"

namespace devguard::sim {
namespace {

using Launch = CUDA_KERNEL_NODE_PARAMS;

// The packed arguments of an `extra` list.
std::span<const unsigned char> packed_arguments(void** extra) {
  const unsigned char* buffer = nullptr;
  size_t size = 0;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    require(extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER || extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE);
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = static_cast<const unsigned char*>(extra[1]);
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = deref(static_cast<const size_t*>(extra[1]));
  }
  return {buffer, buffer != nullptr ? size : 0};
}

void validate(const Launch& launch, const Kernel& kernel, int device) {
  const uint64_t threads = uint64_t{launch.blockDimX} * launch.blockDimY * launch.blockDimZ;
  require(launch.gridDimX - 1 < 0x7fffffff && launch.gridDimY - 1 < 65535 && launch.gridDimZ - 1 < 65535);
  require(launch.blockDimZ <= 64 && threads - 1 < static_cast<uint64_t>(kernel.code->max_threads));
  require(launch.sharedMemBytes <= static_cast<unsigned>(dynamic_shared_limit(kernel, device)));
  if (launch.extra == nullptr) return require(launch.kernelParams != nullptr || kernel.code->parameters.empty());
  require(launch.kernelParams == nullptr && packed_arguments(launch.extra).size() >= kernel.code->parameter_bytes());
}

// A graph's copy of a launch, for a program that reads it back in order to change it.
struct KeptLaunch {
  Launch launch;
  std::vector<unsigned char> bytes;
  std::vector<void*> arguments{};
};

std::shared_ptr<KeptLaunch> keep(const Launch& launch, const Kernel& kernel) {
  auto kept =
      std::make_shared<KeptLaunch>(KeptLaunch{launch, std::vector<unsigned char>(kernel.code->parameter_bytes())});
  const unsigned char* packed = launch.extra != nullptr ? packed_arguments(launch.extra).data() : nullptr;
  for (const auto [start, size] : kernel.code->parameters) {
    const void* given = packed != nullptr ? packed + start : launch.kernelParams[kept->arguments.size()];
    kept->arguments.push_back(std::memcpy(kept->bytes.data() + start, given, size));
  }
  kept->launch.kernelParams = kept->arguments.data();
  kept->launch.extra = nullptr;
  return kept;
}

// What is left of a launch once the caller's argument buffers are gone.
struct KernelRun {
  Computation* computation;
  std::vector<CUdeviceptr> words{};
  bool faults = false;
  std::shared_ptr<KeptLaunch> kept{};

  void operator()() const {
    leave_uncomputed(*computation, words);
    Fault none = Fault::kNone;
    if (faults) illegal_address.compare_exchange_strong(none, Fault::kPending);
  }
};

bool out_of_reach(CUdeviceptr address, const Context& context) {
  const Locked lock;
  const Allocation* memory = allocation_at(address);
  return memory != nullptr && !memory->reachable_from(context);
}

CUdeviceptr word_at(const unsigned char* bytes) {
  CUdeviceptr word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// A struct or a table in memory may lead a kernel on to where the host will look for its result.
void add_exposed_pointers_at(CUdeviceptr address, std::vector<CUdeviceptr>& words) {
  constexpr size_t kSearchedBytes = 512;
  const Locked lock;
  const Allocation* table = allocation_at(address);
  // The program may have unmapped registered memory.
  if (table == nullptr || table->kind == MemoryKind::kRegistered) return;
  const CUdeviceptr end = std::min(table->end(), address + kSearchedBytes);
  const Revealed open(address, end - address);
  for (; address + sizeof address <= end; address += sizeof address) {
    const CUdeviceptr word = word_at(host_view(address));
    const Allocation* memory = word != 0 ? allocation_at(word) : nullptr;
    if (memory != nullptr && memory->is_exposed()) words.push_back(word);
  }
}

void read_arguments(const Launch& launch, const Kernel& kernel, const Context& context, KernelRun& run) {
  const unsigned char* packed = launch.extra != nullptr ? packed_arguments(launch.extra).data() : nullptr;
  for (size_t i = 0; i < kernel.code->parameters.size(); ++i) {
    const auto [start, size] = kernel.code->parameters[i];
    const auto* bytes = packed != nullptr ? packed + start : static_cast<const unsigned char*>(launch.kernelParams[i]);
    // Only an argument that is one address counts: a struct may hold stale ones that the kernel never uses.
    if (simulated().faults && size == sizeof(CUdeviceptr)) run.faults |= out_of_reach(word_at(bytes), context);
    if (size == sizeof(CUdeviceptr)) add_exposed_pointers_at(word_at(bytes), run.words);
    if (kernel.read_only[i]) continue;
    for (size_t end = sizeof(CUdeviceptr); end <= size; end += sizeof(CUdeviceptr)) {
      run.words.push_back(word_at(bytes + end - sizeof(CUdeviceptr)));
    }
  }
  const Locked lock;
  for (const auto& [variable, address] : kernel.library->managed) run.words.push_back(address);
}

KernelRun prepare(const Launch& launch, const Kernel& kernel, const Context& context, bool for_graph) {
  validate(launch, kernel, context.device);
  KernelRun run{kernel.computation};
  if (arguments_are_wanted() || simulated().faults) read_arguments(launch, kernel, context, run);
  if (for_graph) run.kept = keep(launch, kernel);
  return run;
}

}  // namespace

int dynamic_shared_limit(const Kernel& kernel, int device) {
  constexpr int kWithoutAsking = 48 << 10;
  return std::max(kernel.dynamic_shared_limit[device].load(std::memory_order_relaxed), kWithoutAsking);
}

Work kernel_work(const Launch& launch) {
  const Kernel& kernel = launch.func != nullptr ? kernel_behind(launch.func) : kernels.get(launch.kern);
  const Function* function = functions.find(launch.func);
  Context* context = function != nullptr     ? function->module->context
                     : launch.ctx != nullptr ? contexts.find(launch.ctx)
                                             : thread_context;
  return prepare(launch, kernel, usable(context), true);
}

Launch launch_of(const Work& work) {
  // A library's call leaves a kernel node too, but its kernel is not the program's to change.
  const auto* run = work.target<KernelRun>();
  require(run != nullptr && run->kept != nullptr, CUDA_ERROR_INVALID_VALUE);
  return run->kept->launch;
}

}  // namespace devguard::sim

using namespace devguard::sim;

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void** arguments,
                        void** extra) {
  return api([&] {
    const Context& context = stream_context(stream);
    // A function belongs to one context. A kernel runs in that of the stream.
    const Function* function = functions.find(handle);
    require(function == nullptr || function->module->context == context.home, CUDA_ERROR_INVALID_HANDLE);
    const Launch launch{handle,  grid_x, grid_y,    grid_z, block_x, block_y,
                        block_z, shared, arguments, extra,  nullptr, nullptr};
    submit(stream, CU_GRAPH_NODE_TYPE_KERNEL, prepare(launch, kernel_behind(handle), context, any_capture_open()));
  });
}
PER_THREAD(cuLaunchKernel, ptsz);

CUresult cuLaunchKernelEx(const CUlaunchConfig* launch, CUfunction function, void** arguments, void** extra) {
  if (launch == nullptr) return CUDA_ERROR_INVALID_VALUE;
  CUresult result =
      cuLaunchKernel(function, launch->gridDimX, launch->gridDimY, launch->gridDimZ, launch->blockDimX,
                     launch->blockDimY, launch->blockDimZ, launch->sharedMemBytes, launch->hStream, arguments, extra);
  for (const CUlaunchAttribute& attribute : std::span(launch->attrs, launch->numAttrs)) {
    const CUevent event =
        attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT        ? attribute.value.programmaticEvent.event
        : attribute.id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT ? attribute.value.launchCompletionEvent.event
                                                                      : nullptr;
    if (result == CUDA_SUCCESS && event != nullptr) result = cuEventRecord(event, launch->hStream);
  }
  return result;
}
PER_THREAD(cuLaunchKernelEx, ptsz);

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                   CUstream stream, void** arguments) {
  return cuLaunchKernel(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream, arguments,
                        nullptr);
}
PER_THREAD(cuLaunchCooperativeKernel, ptsz);
