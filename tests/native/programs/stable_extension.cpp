#include <cuda_runtime_api.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>

void launch(const float* source, float* target, cudaStream_t stream);

static void twice(torch::stable::Tensor source, torch::stable::Tensor target) {
  STD_TORCH_CHECK(source.is_cuda());
  launch(static_cast<float*>(source.data_ptr()), static_cast<float*>(target.data_ptr()), nullptr);
}

STABLE_TORCH_LIBRARY(native, library) { library.def("twice(Tensor source, Tensor(a!) target) -> ()"); }
STABLE_TORCH_LIBRARY_IMPL(native, CUDA, library) { library.impl("twice", TORCH_BOX(&twice)); }
