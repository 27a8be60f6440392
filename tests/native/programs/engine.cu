// A library as packages ship it: built with nvcc's defaults, and with a deep stack above its launch.
__global__ void scale(float* values) { values[threadIdx.x] *= 2; }

static int layer(int depth, int device) {
  if (depth > 0) return layer(depth - 1, device);
  float* values = nullptr;
  cudaSetDevice(1);
  cudaMalloc(&values, 256);
  cudaSetDevice(device);
  scale<<<1, 64>>>(values);  // SITE
  return cudaGetLastError();
}

extern "C" int run(int device) { return layer(20, device); }

extern "C" int read_result() {
  float *values = nullptr, first = 0;
  cudaMalloc(&values, 256);
  scale<<<1, 64>>>(values);
  return cudaMemcpy(&first, values, sizeof first, cudaMemcpyDeviceToHost);  // READ
}
