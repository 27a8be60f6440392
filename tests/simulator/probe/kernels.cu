#include <cstring>

#include "tests/simulator/probe/probe.h"

__device__ int counters[2] = {11, 12};
__constant__ int setting;
__managed__ int shared_with_host = 5;

struct Table {
  int* rows[3];
  char tag;
};

extern "C" __global__ void fill(int* memory) { memory[threadIdx.x] = setting + counters[0] + shared_with_host; }
extern "C" __global__ void mixed(char tag, Table table, short row) { table.rows[row][0] = tag; }

cudaError_t launch_fill(int* memory, cudaStream_t stream) {
  fill<<<1, 32, 0, stream>>>(memory);
  return cudaGetLastError();
}

static const char kPtx[] = R"(
.version 7.0
.target sm_70
.address_size 64
.visible .global .align 4 .u32 limit = 42;
.visible .entry touch(.param .u32 count, .param .u64 memory) { ret; }
)";

SCENARIO(launch_configurations, kOneGpu) {
  int* memory = allocate_on(0);
  void* arguments[] = {&memory};
  RETURNS(9, cudaLaunchKernel(fill, 1, 2048, arguments));
  RETURNS(9, cudaLaunchKernel(fill, 0, 32, arguments));
  RETURNS(98, cudaLaunchKernel(reinterpret_cast<void*>(&std::strlen), 1, 32, arguments));
  RETURNS(1, cudaLaunchKernel(fill, 1, 32, arguments, 60 << 10));
  OK(cudaFuncSetAttribute(fill, cudaFuncAttributeMaxDynamicSharedMemorySize, 60 << 10));
  OK(cudaLaunchKernel(fill, 1, 32, arguments, 60 << 10));
}

SCENARIO(shared_memory_limit_is_per_device, kTwoGpus) {
  OK(cudaFuncSetAttribute(fill, cudaFuncAttributeMaxDynamicSharedMemorySize, 60 << 10));
  int* memory = allocate_on(1);
  void* arguments[] = {&memory};
  RETURNS(1, cudaLaunchKernel(fill, 1, 32, arguments, 60 << 10));
}

SCENARIO(parameters_and_names, kOneGpu) {
  cudaKernel_t kernel = nullptr;
  CUfunction function = nullptr;
  const char* name = "";
  size_t offset = 0;
  size_t size = 0;
  OK(cudaSetDevice(0));
  OK(cudaGetKernel(&kernel, mixed));
  OK(cuKernelGetFunction(&function, kernel));
  OK(cuFuncGetParamInfo(function, 1, &offset, &size));
  HOLDS(offset == 8 && size == sizeof(Table));
  OK(cuKernelGetParamInfo(kernel, 2, &offset, &size));
  HOLDS(offset == 40 && size == 2);
  RETURNS(1, cuFuncGetParamInfo(function, 3, &offset, &size));
  OK(cuKernelGetName(&name, kernel));
  HOLDS(std::strcmp(name, "mixed") == 0);
  // Not documented.
  RETURNS(400, cuFuncGetName(&name, reinterpret_cast<CUfunction>(kernel)));
  RETURNS(400, cuKernelGetName(&name, reinterpret_cast<CUkernel>(function)));
}

SCENARIO(launches_into_another_devices_stream, kTwoGpus) {
  cudaStream_t stream_1 = stream_on(1);
  int* on_1 = allocate_on(1);
  void* arguments[] = {&on_1};
  cudaKernel_t kernel = nullptr;
  CUfunction function_0 = nullptr;
  OK(cudaSetDevice(0));
  OK(cudaGetKernel(&kernel, fill));
  OK(cuKernelGetFunction(&function_0, kernel));
  // The Programming Guide says that this fails, and NVIDIA/cccl#6986 that it works from CUDA 13 on.
  OK(launch_fill(on_1, stream_1));
  RETURNS(400, cuLaunchKernel(function_0, 1, 1, 1, 1, 1, 1, 0, stream_1, arguments, nullptr));
  OK(cuLaunchKernel(reinterpret_cast<CUfunction>(kernel), 1, 1, 1, 1, 1, 1, 0, stream_1, arguments, nullptr));
}

SCENARIO(symbols, kOneGpu) {
  int value = 3;
  OK(cudaMemcpyToSymbol(setting, &value, 4));
  OK(cudaMemcpyFromSymbol(&value, counters, 4, 4));
  HOLDS(value == 12 && shared_with_host == 5);
  OK(cudaMemcpyFromSymbol(&value, setting, 4));
  HOLDS(value == 3);
  RETURNS(1, cudaMemcpyToSymbol(setting, &value, 4, 4));
  RETURNS(13, cudaMemcpyToSymbol(value, &value, 4));
}

SCENARIO(each_device_has_its_own_symbols, kTwoGpus) {
  int value = 3;
  OK(cudaMemcpyToSymbol(counters, &value, 4));
  OK(cudaSetDevice(1));
  OK(cudaMemcpyFromSymbol(&value, counters, 4));
  HOLDS(value == 11);
}

SCENARIO(modules_linking_and_packed_arguments, kOneGpu) {
  struct {
    int count;
    int* memory;
  } packed{1, allocate_on(0)};
  size_t size = sizeof packed;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  void* arguments[] = {&packed.count, &packed.memory};
  CUlinkState link = nullptr;
  void* image = nullptr;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CUdeviceptr limit = 0;
  RETURNS(301, cuModuleLoad(&module, "/no/such/file.cubin"));
  RETURNS(200, cuModuleLoadData(&module, "this is not device code"));
  OK(cuLinkCreate(0, nullptr, nullptr, &link));
  OK(cuLinkAddData(link, CU_JIT_INPUT_PTX, const_cast<char*>(kPtx), sizeof kPtx, "touch", 0, nullptr, nullptr));
  OK(cuLinkComplete(link, &image, nullptr));
  OK(cuModuleLoadData(&module, image));
  OK(cuLinkDestroy(link));
  RETURNS(500, cuModuleGetFunction(&function, module, "absent"));
  OK(cuModuleGetFunction(&function, module, "touch"));
  OK(cuModuleGetGlobal(&limit, nullptr, module, "limit"));
  HOLDS(read_back(reinterpret_cast<int*>(limit), 1) == std::vector<int>({42}));
  OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra));
  RETURNS(1, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, extra));
  OK(cuModuleUnload(module));
}

SCENARIO(a_graphs_nodes_can_be_updated, kOneGpu) {
  int *first = allocate_on(0), *second = allocate_on(0);
  const int numbers[] = {7, 8};
  cudaStream_t stream = stream_on(0);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaGraphNode_t launch = nullptr, clear = nullptr, copy = nullptr;
  size_t count = 1;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  OK(launch_fill(first + 64, stream));
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphGetNodes(graph, &launch, &count));
  cudaKernelNodeParams kernel{};
  OK(cudaGraphKernelNodeGetParams(launch, &kernel));
  HOLDS(kernel.func == fill && kernel.blockDim.x == 32 && *static_cast<int**>(kernel.kernelParams[0]) == first + 64);
  kernel.blockDim.x = 16;
  OK(cudaGraphKernelNodeSetParams(launch, &kernel));

  cudaMemsetParams zeros{first, 0, 0, sizeof(int), 2, 1};
  OK(cudaGraphAddMemsetNode(&clear, graph, &launch, 1, &zeros));
  OK(cudaGraphAddMemcpyNode1D(&copy, graph, &clear, 1, first, numbers, sizeof(int), cudaMemcpyHostToDevice));
  OK(cudaGraphMemcpyNodeSetParams1D(copy, first, numbers + 1, sizeof(int), cudaMemcpyHostToDevice));
  OK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  const auto result_in = [&](int* memory) {
    cudaGraphLaunch(executable, stream);
    cudaStreamSynchronize(stream);
    return read_back(memory, 2);
  };
  HOLDS(result_in(first) == std::vector<int>({8, 0}));
  zeros.dst = second;
  zeros.value = 3;
  OK(cudaGraphExecMemsetNodeSetParams(executable, clear, &zeros));
  OK(cudaGraphExecMemcpyNodeSetParams1D(executable, copy, second, numbers, sizeof(int), cudaMemcpyHostToDevice));
  HOLDS(result_in(second) == std::vector<int>({7, 3}));
  OK(cudaGraphNodeSetEnabled(executable, copy, 0));
  HOLDS(result_in(second) == std::vector<int>({3, 3}));
  RETURNS(1, cudaGraphExecMemsetNodeSetParams(executable, copy, &zeros));
}
