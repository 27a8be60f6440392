// For each name that it reads, prints the nanoseconds that one such call takes in a hot loop. scripts/bench runs it
// with and without the shim. The argument is the path of the library with empty_call.
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "tests/shim/programs/driver_kernel.h"

namespace {

// The fastest of many batches, because whatever else the machine does only ever adds time.
template <class Body>
double nanoseconds_per(Body body) {
  constexpr int kBatch = 2000;
  double best = 1e9;
  for (int batch = 0; batch < 20; ++batch) {
    const auto start = std::chrono::steady_clock::now();
    for (int index = 0; index < kBatch; ++index) body(index);
    best = std::min(
        best, std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / kBatch);
  }
  return best;
}

double resident_bytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

constexpr char kKernelName[] = "_Z1kPfS_S_S_S_S_S_S_";

std::string code_with_eight_pointers() {
  std::string text = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry " + std::string(kKernelName) + "(";
  for (int index = 0; index < 8; ++index)
    text += (index == 0 ? ".param .u64 p" : ", .param .u64 p") + std::to_string(index);
  return text + ") { ret; }";
}

CUfunction kernel_with_eight_pointers() {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  MUST(cuModuleLoadData(&module, code_with_eight_pointers().c_str()));
  MUST(cuModuleGetFunction(&function, module, kKernelName));
  return function;
}

// The same kernel, as the runtime takes it.
const void* runtime_kernel() {
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  MUST(cudaLibraryLoadData(&library, code_with_eight_pointers().c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  MUST(cudaLibraryGetKernel(&kernel, library, kKernelName));
  return kernel;
}

// Each launch takes the next eight of `working_set` allocations, which are spread over all that are live.
double launch_time(CUfunction kernel, const std::vector<void*>& live, std::size_t working_set) {
  std::vector<void*> pointers;
  std::vector<void*> parameters;
  pointers.reserve(working_set);
  parameters.reserve(working_set);
  for (std::size_t index = 0; index < working_set; ++index) {
    parameters.push_back(&pointers.emplace_back(live[index * (live.size() / working_set)]));
  }
  return nanoseconds_per([&](int index) {
    cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, &parameters[index * 8 & (working_set - 1)], nullptr);
  });
}

void grow(std::vector<void*>& live, std::size_t count) {
  while (live.size() < count) MUST(cudaMalloc(&live.emplace_back(), 256));
}

}  // namespace

int main(int count, char** words) {
  if (count != 2) return 2;
  auto* empty_call = reinterpret_cast<void (*)()>(dlsym(dlopen(words[1], RTLD_NOW), "empty_call"));
  // The simulator would protect a page after each copy, which costs a hundred times what is measured here.
  reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, "devguard_sim_reveal_pages"))();

  std::vector<void*> live;
  grow(live, 1000);
  int device = 0;
  char host[8] = {};
  const CUfunction kernel = kernel_with_eight_pointers();
  const auto target = reinterpret_cast<CUdeviceptr>(live[0]);
  const void* function = runtime_kernel();
  void* pinned = nullptr;
  cudaEvent_t event = nullptr;
  MUST(cudaEventCreate(&event));
  MUST(cudaEventRecord(event));
  MUST(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024));
  const auto set_attribute = [&](int) {
    cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024);
  };
  const auto copy_and_wait = [&](bool is_upload) {
    // Not earlier, since pinned memory makes the shim look harder at the other calls.
    if (pinned == nullptr) MUST(cudaMallocHost(&pinned, 8));
    return nanoseconds_per([&](int) {
      is_upload ? cudaMemcpyAsync(live[0], pinned, 8, cudaMemcpyHostToDevice)
                : cudaMemcpyAsync(pinned, live[0], 8, cudaMemcpyDeviceToHost);
      cudaStreamSynchronize(nullptr);
    });
  };
  const std::map<std::string, std::function<double()>> measures{
      {"empty", [&] { return nanoseconds_per([&](int) { empty_call(); }); }},
      {"get_device", [&] { return nanoseconds_per([&](int) { cudaGetDevice(&device); }); }},
      {"copy", [&] { return nanoseconds_per([&](int) { cuMemcpyHtoDAsync(target, host, 8, nullptr); }); }},
      {"runtime_copy",
       [&] { return nanoseconds_per([&](int) { cudaMemcpyAsync(live[0], host, 8, cudaMemcpyHostToDevice); }); }},
      {"event_query", [&] { return nanoseconds_per([&](int) { cudaEventQuery(event); }); }},
      {"set_attribute", [&] { return nanoseconds_per(set_attribute); }},
      {"pinned_download", [&] { return copy_and_wait(false); }},
      {"pinned_upload", [&] { return copy_and_wait(true); }},
      {"launch", [&] { return launch_time(kernel, live, 8); }},
      {"varied_launch", [&] { return launch_time(kernel, live, 512); }},
      {"grow_to_a_million", [&] {
         const double before = resident_bytes();
         grow(live, 1'000'000);
         return (resident_bytes() - before) / static_cast<double>(live.size());
       }}};
  for (std::string name; std::cin >> name;) std::cout << measures.at(name)() << '\n' << std::flush;
}
