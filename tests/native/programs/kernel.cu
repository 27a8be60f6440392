__global__ void double_each(const float* source, float* target) { target[threadIdx.x] = 2 * source[threadIdx.x]; }

void launch(const float* source, float* target, cudaStream_t stream) {
  double_each<<<1, 8, 0, stream>>>(source, target);
}

extern "C" void launch_in(const float* source, float* target, cudaStream_t stream) { launch(source, target, stream); }
