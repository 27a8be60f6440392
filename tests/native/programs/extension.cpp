#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

void launch(const float* source, float* target, cudaStream_t stream);

static void twice(const at::Tensor& source, at::Tensor& target) {
  TORCH_CHECK(source.is_cuda(), "a brace in a message: {");
  launch(static_cast<float*>(source.data_ptr()), static_cast<float*>(target.data_ptr()), nullptr);
}

TORCH_LIBRARY(native, library) { library.def("twice(Tensor source, Tensor(a!) target) -> ()", twice); }
