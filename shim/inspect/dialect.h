// The terms in which the code at fault can be advised.
#pragma once

#include <cstdint>

#include "shim/stacks/stack.h"

namespace devguard {

enum class Dialect : std::uint8_t {
  kCuda,  // Also for Python that has none of the libraries below.
  kCupy,
  kNumba,
  kPyTorch,  // Its Python. What that calls, such as a Triton kernel or a library behind ctypes, has no tensors.
  kExtension,
  kStableExtension,  // Built against PyTorch's stable ABI, which has no c10.
};

Dialect dialect_of(Stack stack);

// Whether advice may speak of PyTorch's Python.
bool is_from_pytorch(Stack stack);

}  // namespace devguard
