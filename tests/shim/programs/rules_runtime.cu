#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <thread>
#include <vector>

#include "objects.h"
#include "scenario.h"

struct Table {
  int used;
  float* slots[4];
};

__global__ void fill(float* out) { out[threadIdx.x] = 1; }
__global__ void add(const float* __restrict__ in, float* out) { out[threadIdx.x] += in[threadIdx.x]; }
__global__ void sum_range(const float* begin, const float* end, float* out) { *out = end - begin; }
__global__ void store_number(std::uint64_t number, float* out) { *out = number; }
__global__ void fill_table(Table table) { table.slots[threadIdx.x % table.used][0] = 1; }
template <class Functor>
__global__ void apply(const Functor& functor, float* out) {
  *out = functor();
}
extern "C" __global__ void plain_c_fill(float* out) { *out = 1; }
extern "C" __global__ void plain_c_pick(size_t index, const float* in, float* out) { *out = in[index]; }
__device__ float counter[32];
__global__ void count_up() { ++counter[threadIdx.x]; }

SCENARIO(pointer_of_other_device, "error foreign-pointer",
         "kernel add runs on cuda:0.*argument 1 .float const.*cuda:1") {
  float* in = nullptr;
  MUST(cudaSetDevice(faulty ? 1 : 0));
  MUST(cudaMalloc(&in, 4096));  // ORIGIN
  float* out = allocate_on(0);
  add<<<1, 32>>>(in + 7, out);  // SITE
}

SCENARIO(pointer_in_unmangled_kernel, "error foreign-pointer", "plain_c_fill") {
  float* out = allocate_on(1);
  MUST(cudaSetDevice(faulty ? 0 : 1));
  plain_c_fill<<<1, 1>>>(out);  // SITE
}

SCENARIO(pointer_in_extended_launch, "error foreign-pointer", "kernel fill") {
  float* out = allocate_on(1);
  cudaLaunchConfig_t config{dim3(1), dim3(32), 0, stream_on(faulty ? 0 : 1)};
  cudaLaunchKernelEx(&config, fill, out);  // SITE
}

SCENARIO(address_as_integer_is_no_pointer, "error foreign-pointer", "argument 2") {
  float* other = allocate_on(1);
  float* out = allocate_on(0);
  store_number<<<1, 1>>>(reinterpret_cast<std::uint64_t>(other), faulty ? other : out);  // SITE
}

SCENARIO(end_of_array_is_legal, "error foreign-pointer", "argument 1") {
  float* other = allocate_on(1);
  float* own = allocate_on(0);
  float* begin = faulty ? other : own;
  sum_range<<<1, 1>>>(begin, begin + 1024, own);  // SITE
}

SCENARIO(stale_slot_in_struct, "error foreign-pointer", "byte 8 of argument 1") {
  float* other = allocate_on(1);
  float* own = allocate_on(0);
  fill_table<<<1, 1>>>(Table{1, {faulty ? other : own, other}});  // SITE
}

SCENARIO(illegal_address_blames_no_launch, "note foreign-pointer", "cudaDeviceSynchronize returned an illegal",
         "DEVGUARD_SIM_FAULTS=1") {
  float* other = allocate_on(1);
  float* own = allocate_on(0);
  fill_table<<<1, 2>>>(Table{2, {own, other}});
  // The simulator does not look inside structs, but faults on this number, which devguard knows to be no pointer.
  if (faulty) store_number<<<1, 1>>>(reinterpret_cast<std::uint64_t>(other), own);
  cudaDeviceSynchronize();  // SITE
}

SCENARIO(old_driver_knows_plain_pointers, "error foreign-pointer", "kernel add", "DEVGUARD_SIM_DRIVER_VERSION=12020") {
  float* in = allocate_on(faulty ? 1 : 0);
  add<<<1, 32>>>(in, allocate_on(0));  // SITE
}

SCENARIO(failed_parameter_query_leaves_the_name, "error foreign-pointer", "kernel add",
         "DEVGUARD_SIM_FAIL=cuFuncGetParamInfo,cuKernelGetParamInfo") {
  float* in = allocate_on(faulty ? 1 : 0);
  add<<<1, 32>>>(in, allocate_on(0));  // SITE
}

SCENARIO(peer_access_is_one_way, "error foreign-pointer", "cuda:0 cannot reach") {
  float* in = allocate_on(1);
  float* out = allocate_on(0);
  MUST(cudaSetDevice(faulty ? 1 : 0));
  MUST(cudaDeviceEnablePeerAccess(faulty ? 0 : 1, 0));
  MUST(cudaSetDevice(0));
  add<<<1, 32>>>(in, out);  // SITE
}

SCENARIO(peer_access_ends_when_disabled, "error foreign-pointer", "cannot reach") {
  float* in = allocate_on(1);
  float* out = allocate_on(0);
  MUST(cudaDeviceEnablePeerAccess(1, 0));
  add<<<1, 32>>>(in, out);
  if (faulty) MUST(cudaDeviceDisablePeerAccess(1));
  add<<<1, 32>>>(in, out);  // SITE
}

SCENARIO(peer_access_ends_on_reset, "error foreign-pointer", "cannot reach") {
  float* out = allocate_on(0);
  MUST(cudaDeviceEnablePeerAccess(1, 0));
  MUST(cudaSetDevice(1));
  if (faulty) MUST(cudaDeviceReset());
  float* in = allocate_on(1);
  MUST(cudaSetDevice(0));
  add<<<1, 32>>>(in, out);  // SITE
}

SCENARIO(all_data_on_peer, "warning peer-pointer", "all its data") {
  float* in = allocate_on(1);
  float* out = allocate_on(faulty ? 1 : 0);
  MUST(cudaSetDevice(0));
  MUST(cudaDeviceEnablePeerAccess(1, 0));
  add<<<1, 32>>>(in, out);  // SITE
}

SCENARIO(pool_needs_its_own_access, "error foreign-pointer", "cannot reach") {
  float* in = nullptr;
  const cudaStream_t stream = stream_on(1);
  float* out = allocate_on(0);
  MUST(cudaMallocAsync(&in, 4096, stream));  // ORIGIN
  MUST(cudaStreamSynchronize(stream));
  MUST(cudaDeviceEnablePeerAccess(1, 0));
  cudaMemPool_t pool;
  const cudaMemAccessDesc access{{cudaMemLocationTypeDevice, 0}, cudaMemAccessFlagsProtReadWrite};
  MUST(cudaDeviceGetDefaultMemPool(&pool, 1));
  if (!faulty) MUST(cudaMemPoolSetAccess(pool, &access, 1));
  add<<<1, 32>>>(in, out);  // SITE
}

SCENARIO(low_pool_pointer_of_unknown_type, "error foreign-pointer", "plain_c_pick.*argument 2") {
  float* in = nullptr;
  MUST(cudaMallocAsync(&in, 4096, stream_on(1)));  // ORIGIN
  float* out = allocate_on(0);
  plain_c_pick<<<1, 1>>>(reinterpret_cast<size_t>(in) + 8, faulty ? in : out, out);  // SITE
}

SCENARIO(symbol_of_other_device, "error foreign-pointer", "memory of cuda:1") {
  float* address = nullptr;
  MUST(cudaSetDevice(faulty ? 1 : 0));
  MUST(cudaGetSymbolAddress(reinterpret_cast<void**>(&address), counter));  // ORIGIN
  MUST(cudaSetDevice(0));
  fill<<<1, 32>>>(address);  // SITE
}

SCENARIO(pitched_memory, "error foreign-pointer", "memory of cuda:1") {
  cudaPitchedPtr volume;
  MUST(cudaSetDevice(faulty ? 1 : 0));
  MUST(cudaMalloc3D(&volume, make_cudaExtent(256, 4, 4)));  // ORIGIN
  MUST(cudaSetDevice(0));
  fill<<<1, 32>>>(reinterpret_cast<float*>(static_cast<char*>(volume.ptr) + 15 * volume.pitch));  // SITE
}

SCENARIO(checked_at_capture, "error foreign-pointer", "kernel fill") {
  float* out = allocate_on(faulty ? 1 : 0);
  const cudaStream_t stream = stream_on(0);
  cudaGraph_t graph;
  MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  fill<<<1, 32, 0, stream>>>(out);  // SITE
  MUST(cudaStreamEndCapture(stream, &graph));
}

SCENARIO(asking_about_a_pool_spares_a_capture, "error foreign-pointer", "cannot reach") {
  float* in = nullptr;
  MUST(cudaMallocAsync(&in, 4096, stream_on(1)));  // ORIGIN
  float* out = allocate_on(0);
  const cudaStream_t stream = stream_on(0);
  cudaMemPool_t pool;
  const cudaMemAccessDesc access{{cudaMemLocationTypeDevice, 0}, cudaMemAccessFlagsProtReadWrite};
  MUST(cudaDeviceGetDefaultMemPool(&pool, 1));
  if (!faulty) MUST(cudaMemPoolSetAccess(pool, &access, 1));
  cudaGraph_t graph;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  MUST(cudaStreamBeginCapture(stream, mode));
  add<<<1, 32, 0, stream>>>(in, out);  // SITE
  MUST(cudaStreamEndCapture(stream, &graph));
  MUST(cudaThreadExchangeStreamCaptureMode(&mode));
  MUST(mode != cudaStreamCaptureModeGlobal);
}

SCENARIO(pageable_argument, "error host-pointer", "pageable", "gpus=1", "hmm=note host-pointer") {
  std::vector<float> host(1024);
  if (!faulty) MUST(cudaHostRegister(host.data(), 4096, cudaHostRegisterDefault));
  fill<<<1, 32>>>(host.data());  // SITE
}

struct One {
  __device__ float operator()() const { return 1; }
};

SCENARIO(empty_functor_by_reference, "error host-pointer", "argument 2", "gpus=1", "hmm=note host-pointer") {
  const One one;
  float host = 0;
  const void* functor = &one;
  float* out = faulty ? &host : allocate_on(0);
  void* arguments[] = {&functor, &out};
  cudaLaunchKernel(reinterpret_cast<void*>(apply<One>), 1, 1, arguments, 0, nullptr);  // SITE
}

SCENARIO(gpus_that_read_pageable_memory, "error foreign-pointer", "cannot reach", "--pageable-access") {
  std::vector<float> host(1024);
  float* other = allocate_on(1);
  MUST(cudaSetDevice(0));
  MUST(cudaMemcpy(host.data(), host.data() + 512, 64, cudaMemcpyHostToDevice));
  add<<<1, 32>>>(host.data(), faulty ? other : host.data());  // SITE
}

SCENARIO(launch_into_foreign_stream, "error foreign-stream", "stream of cuda:1 while cuda:0",
         "DEVGUARD_SIM_DRIVER_VERSION=12080") {
  float* out = allocate_on(0);
  cudaStream_t stream;
  MUST(cudaSetDevice(faulty ? 1 : 0));
  MUST(cudaStreamCreate(&stream));  // ORIGIN
  MUST(cudaSetDevice(0));
  fill<<<1, 32, 0, stream>>>(out);  // SITE
}

SCENARIO(accepted_launch_leaves_its_data_behind, "error foreign-stream", "kernel fill was given a stream of cuda:1") {
  const cudaStream_t stream = stream_on(1);
  float* out = allocate_on(faulty ? 0 : 1);
  MUST(cudaSetDevice(0));
  fill<<<1, 32, 0, stream>>>(out);  // SITE
  MUST(cudaGetLastError());
}

SCENARIO(accepted_launch_without_data, "error foreign-stream", "kernel count_up",
         "hint=^Use a stream that was made on cuda:0") {
  const cudaStream_t stream = stream_on(faulty ? 1 : 0);
  MUST(cudaSetDevice(0));
  count_up<<<1, 32, 0, stream>>>();  // SITE
}

SCENARIO(stream_takes_the_launch_to_a_peer, "warning peer-pointer", "runs on cuda:1",
         "hint=^Launch it in a stream of cuda:0") {
  const cudaStream_t other = stream_on(1);
  MUST(cudaDeviceEnablePeerAccess(0, 0));
  const cudaStream_t own = stream_on(0);
  fill<<<1, 32, 0, faulty ? other : own>>>(allocate_on(0));  // SITE
}

SCENARIO(helper_thread_allocates, "error foreign-pointer", "kernel fill",
         "hint=^The thread that made.*cudaSetDevice.1. at the start") {
  float* out = nullptr;
  MUST(cudaSetDevice(1));
  std::thread([&] {
    if (!faulty) MUST(cudaSetDevice(1));
    MUST(cudaMalloc(&out, 4096));  // ORIGIN
  }).join();
  fill<<<1, 32>>>(out);  // SITE
}

SCENARIO(helper_thread_makes_the_event, "error foreign-event", "cuda:0", "hint=^The thread that made") {
  cudaEvent_t event;
  MUST(cudaSetDevice(1));
  std::thread([&] {
    if (!faulty) MUST(cudaSetDevice(1));
    MUST(cudaEventCreate(&event));  // ORIGIN
  }).join();
  cudaEventRecord(event);  // SITE
}

SCENARIO(one_argument_is_the_odd_one, "error foreign-pointer", "argument 3",
         "hint=^Allocate this argument.*cudaSetDevice.1.") {
  float* out = allocate_on(faulty ? 0 : 1);
  float* in = allocate_on(1);
  sum_range<<<1, 1>>>(in, in + 8, out + 1);  // SITE
}

SCENARIO(most_arguments_are_elsewhere, "error foreign-pointer", "argument 1",
         "hint=^Call cudaSetDevice.1. first, and allocate argument 3") {
  float* in = allocate_on(1);
  sum_range<<<1, 1>>>(in + 1, in + 8, allocate_on(faulty ? 0 : 1));  // SITE
}

SCENARIO(ranks_get_no_numbers, "error foreign-pointer", "cuda:1", "hint=^[^0-9]*$", "RANK=1", "WORLD_SIZE=2") {
  float* out = allocate_on(1);
  fill<<<1, 32>>>(out);
  if (faulty) MUST(cudaSetDevice(0));
  fill<<<1, 32>>>(out + 1);  // SITE
}

SCENARIO(device_as_its_own_peer, "error invalid-device", "names cuda:0 as the peer", "hint=first call cudaSetDevice") {
  MUST(cudaSetDevice(faulty ? 0 : 1));
  const cudaError_t status = cudaDeviceEnablePeerAccess(0, 0);  // SITE
  if (!faulty) MUST(status);
}

SCENARIO(event_in_default_stream, "error foreign-event", "event of cuda:0 in a stream of cuda:1") {
  cudaEvent_t event;
  const cudaStream_t own = stream_on(0);
  MUST(cudaEventCreate(&event));  // ORIGIN
  MUST(cudaSetDevice(1));
  cudaEventRecord(event, faulty ? cudaStreamPerThread : own);  // SITE
}

SCENARIO(time_between_devices, "error foreign-event", "compares") {
  cudaEvent_t events[2];
  for (int index = 0; index < 2; ++index) {
    MUST(cudaSetDevice(faulty ? index : 1));
    MUST(cudaEventCreate(&events[index]));  // ORIGIN
    MUST(cudaEventRecord(events[index]));
    MUST(cudaEventSynchronize(events[index]));
  }
  float milliseconds;
  cudaEventElapsedTime(&milliseconds, events[0], events[1]);  // SITE
}

SCENARIO(device_source_declared_host, "warning memcpy-direction", "src to be host memory") {
  float* from = allocate_on(1);
  float* to = allocate_on(0);
  cudaMemcpyAsync(to, from, 64, faulty ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToDevice);  // SITE
}

SCENARIO(pinned_memory_takes_either_label, "warning memcpy-direction", "dst to be device memory", "gpus=1",
         "hmm=nothing") {
  float pageable[64];
  float* pinned = nullptr;
  float* from = allocate_on(0);
  MUST(cudaMallocHost(&pinned, sizeof pageable));
  cudaMemcpy2D(faulty ? pageable : pinned, 64, from, 64, 64, 4, cudaMemcpyDeviceToDevice);  // SITE
}

SCENARIO(volume_copy_direction, "warning memcpy-direction", "cudaMemcpy3D declares", "gpus=1") {
  float host[256] = {};
  cudaMemcpy3DParms copy{};
  copy.srcPtr = make_cudaPitchedPtr(host, 64, 64, 4);
  copy.dstPtr = make_cudaPitchedPtr(allocate_on(0), 64, 64, 4);
  copy.extent = make_cudaExtent(64, 4, 4);
  copy.kind = faulty ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice;
  cudaMemcpy3D(&copy);  // SITE
}

SCENARIO(fill_of_host_memory, "error host-pointer", "cudaMemset", "gpus=1") {
  float host[64];
  float* device = allocate_on(0);
  may_be_accepted(faulty, cudaMemset(faulty ? host : device, 0, sizeof host));  // SITE
}

SCENARIO(device_that_does_not_exist, "error invalid-device", "device 99", "gpus=1") {
  cudaSetDevice(faulty ? 99 : 0);  // SITE
}

SCENARIO(counting_devices_by_asking, "error invalid-device", "device -1", "gpus=1") {
  int value = 0;
  for (int device = 0; cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, device) == cudaSuccess;) ++device;
  if (faulty) cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, -1);  // SITE
}

SCENARIO(empty_capture, "warning capture-on-other-device", "captured on cuda:0 is empty") {
  float* out = allocate_on(1);
  const cudaStream_t working = stream_on(1);
  const cudaStream_t capturing = faulty ? stream_on(0) : working;
  cudaGraph_t graph;
  MUST(cudaStreamBeginCapture(capturing, cudaStreamCaptureModeRelaxed));  // ORIGIN
  MUST(cudaSetDevice(1));
  fill<<<1, 32, 0, working>>>(out);  // SITE
  MUST(cudaStreamEndCapture(capturing, &graph));
}

SCENARIO(forked_child, "error cuda-after-fork", "cudaMalloc failed in a forked child", "gpus=1") {
  int count = 0;
  if (faulty) MUST(cudaGetDeviceCount(&count));  // ORIGIN
  if (fork() == 0) {
    void* memory = nullptr;
    cudaMalloc(&memory, 64);  // SITE
    _exit(0);
  }
  wait(nullptr);
}

SCENARIO(late_visible_devices, "warning visible-devices-ignored", "still uses cuda:0") {
  int count = 0;
  MUST(cudaGetDeviceCount(&count));  // ORIGIN
  setenv("CUDA_VISIBLE_DEVICES", "1", 1);
  void* memory = nullptr;
  if (!faulty) MUST(cudaSetDevice(1));
  MUST(cudaMalloc(&memory, 64));  // SITE
}

SCENARIO(context_that_was_closed_again, "warning stray-context", "cuda:0", "RANK=1", "LOCAL_RANK=1", "WORLD_SIZE=2") {
  size_t free = 0;
  size_t total = 0;
  MUST(cudaMemGetInfo(&free, &total));  // SITE
  float* out = allocate_on(1);
  fill<<<1, 32>>>(out);
  MUST(cudaSetDevice(0));
  if (!faulty) MUST(cudaDeviceReset());
}

SCENARIO(helper_thread_opens_gpu_0, "warning stray-context", "cuda:0", "RANK=1", "LOCAL_RANK=1", "WORLD_SIZE=2") {
  fill<<<1, 32>>>(allocate_on(1));
  std::thread([faulty] {
    void* pinned = nullptr;
    if (!faulty) MUST(cudaSetDevice(1));
    MUST(cudaMallocHost(&pinned, 64));  // SITE
  }).join();
}
