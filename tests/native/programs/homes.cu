// Programs that have their things on two GPUs. The arguments after the name apply advice: LINE=DEVICE runs that line
// with that device current.
#include <cublas_v2.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>

std::map<int, int> advice;

struct Advised {
  int before = -1;

  explicit Advised(int line) {
    if (advice.count(line) == 0) return;
    cudaGetDevice(&before);
    cudaSetDevice(advice[line]);
  }
  ~Advised() {
    if (before >= 0) cudaSetDevice(before);
  }
};

#define LINE(...) (Advised(__LINE__), __VA_ARGS__)

__global__ void one(float* a) { *a = 1; }
__global__ void two(const float* a, float* b) { *b = *a; }
__global__ void three(const float* a, const float* b, float* c) { *c = *a + *b; }

float *a, *b, *c;

void chosen_late() {
  LINE(cudaMalloc(&a, 4));
  LINE(cudaMalloc(&b, 4));
  cudaSetDevice(1);
  LINE(cudaMalloc(&c, 4));
  LINE(two<<<1, 1>>>(a, b));
  LINE(two<<<1, 1>>>(b, c));
}

void first_finding_decides() {
  cudaSetDevice(0);
  LINE(cudaMalloc(&a, 4));
  cudaSetDevice(1);
  LINE(cudaMalloc(&b, 4));
  LINE(cudaMalloc(&c, 4));
  LINE(one<<<1, 1>>>(a));
  LINE(three<<<1, 1>>>(a, b, c));
}

void default_gpu_is_in_use() {
  LINE(cudaMalloc(&a, 4));
  LINE(one<<<1, 1>>>(a));
  cudaSetDevice(1);
  LINE(one<<<1, 1>>>(a));
}

void cached_buffer() {
  cudaSetDevice(0);
  LINE(cudaMalloc(&a, 4));
  cudaSetDevice(1);
  LINE(cudaMalloc(&b, 4));
  LINE(two<<<1, 1>>>(a, b));
}

void stream_counts() {
  cudaStream_t stream;
  cudaSetDevice(1);
  LINE(cudaMalloc(&a, 4));
  cudaSetDevice(0);
  cudaStreamCreate(&stream);
  LINE(one<<<1, 1, 0, stream>>>(a));
}

void allocate_on_second_gpu() {
  Advised guard(0);
  LINE(cudaMalloc(&a, 4));
}

void guard_switches_back() {
  advice[0] = 1;
  allocate_on_second_gpu();
  LINE(cudaMalloc(&b, 4));
  LINE(two<<<1, 1>>>(a, b));
}

void handle_with_its_data() {
  cublasHandle_t handle;
  const float factor = 2;
  cudaSetDevice(1);
  cublasCreate(&handle);
  LINE(cudaMalloc(&a, 4));
  cudaSetDevice(0);
  LINE(cublasSscal(handle, 1, &factor, a, 1));
}

void pinned_race() {
  cudaStream_t down, up;
  cudaMallocHost(&a, 4);
  cudaMalloc(&b, 4);
  cudaMalloc(&c, 4);
  cudaStreamCreate(&down);
  cudaStreamCreate(&up);
  cudaMemcpyAsync(a, b, 4, cudaMemcpyDeviceToHost, down);
  cudaMemcpyAsync(c, a, 4, cudaMemcpyHostToDevice, up);
  cudaDeviceSynchronize();
}

void disables_itself() {
  cudaSetDevice(1);
  cudaDeviceEnablePeerAccess(0, 0);
  cudaSetDevice(0);
  LINE(cudaDeviceDisablePeerAccess(0));
}

void capture(float* read, bool names_the_stream) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  one<<<1, 1, 0, stream>>>(a);
  two<<<1, 1, 0, names_the_stream ? stream : nullptr>>>(read, c);
  cudaStreamEndCapture(stream, &graph);
}

// Another thread ends this thread's capture, or one that a third thread began.
void capture_beside_an_ending(bool is_own_ended) {
  cudaStream_t own, other;
  cudaGraph_t graph;
  for (cudaStream_t* each : {&own, &other}) cudaStreamCreateWithFlags(each, cudaStreamNonBlocking);
  std::thread([&] { cudaStreamBeginCapture(other, cudaStreamCaptureModeRelaxed); }).join();
  cudaStreamBeginCapture(own, cudaStreamCaptureModeRelaxed);
  one<<<1, 1, 0, own>>>(a);
  std::thread([&] { cudaStreamEndCapture(is_own_ended ? own : other, &graph); }).join();
  two<<<1, 1>>>(a, c);
}

int main(int count, char** words) {
  for (int at = 2, line, device; at < count && std::sscanf(words[at], "%d=%d", &line, &device) == 2; ++at)
    advice[line] = device;
  const std::string name = words[1];
  if (name.find("capture") != std::string::npos) {
    for (float** each : {&a, &b, &c}) cudaMalloc(each, 4);
    if (name.find("ended") != std::string::npos) {
      capture_beside_an_ending(name == "own_capture_ended");
    } else {
      capture(name == "beside_a_capture" ? b : a, name == "inside_a_capture");
    }
  }
#define RUN(function) \
  if (name == #function) function()
  RUN(chosen_late);
  RUN(first_finding_decides);
  RUN(default_gpu_is_in_use);
  RUN(cached_buffer);
  RUN(stream_counts);
  RUN(guard_switches_back);
  RUN(handle_with_its_data);
  RUN(pinned_race);
  RUN(disables_itself);
}
