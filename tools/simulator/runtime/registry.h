// The device code that nvcc's start-up functions register. A fatbin is loaded when something in it is first used.
#pragma once

#include "tools/simulator/runtime/api.h"

namespace devguard::sim {

// `function` is the address of a kernel's host stub, or a cudaKernel_t.
Status find_kernel(const void* function, CUkernel& kernel);

enum class Purpose { kQuery, kLaunch };

// The kernel's function in the current context. CUDA 13 launches the kernel itself, which belongs to no context, so it
// takes another device's stream where older versions refuse it (NVIDIA/cccl#6986).
Status find_function(const void* function, CUfunction& found, Purpose purpose = Purpose::kQuery);

// The way back from a launched function. Null if this runtime did not launch it.
const void* host_stub_of(CUfunction function);

// The current context's copy of the variable whose host shadow is at `symbol`.
Status find_symbol(const void* symbol, CUdeviceptr& address, size_t& size);

// Calls `body` with the function in the thread's context.
template <typename Body>
cudaError_t with_function(const void* function, Body body, Purpose purpose = Purpose::kQuery) {
  return in_context([&] {
    CUfunction found = nullptr;
    const Status status = find_function(function, found, purpose);
    return status.failed() ? status : Status(body(found));
  });
}

}  // namespace devguard::sim
