// Knows which of PyTorch's calls a thread is running, so that its results can be traced to its inputs and arguments.
#pragma once

#include <cstdint>

#include "shim/python/interpreter.h"
#include "shim/pytorch/requests.h"
#include "shim/tensors/block_table.h"

namespace devguard::pytorch {

struct RunningCall {
  Inputs inputs;  // For a placing operation: the tensor whose device it follows, and the one that it moves.
  // Null unless the call decides its result's device: it is a constructor or a move, or was given a device.
  const char* placing_operation;
  Request request;
};

// What PyTorch's argument parser is given. The objects are borrowed, and any may be null.
struct ParsedArguments {
  const void* parser;
  python::Object* self;
  python::Object* arguments;
  python::Object* keywords;

  [[nodiscard]] const char* operation() const noexcept;
};

// Starts following indexing, and the methods of torch.Tensor that do not show the parser their tensor.
void watch_tensor_methods(python::Object* tensor_class) noexcept;

// Called under the GIL.
void note_parsed_call(const ParsedArguments& parsed) noexcept;

// Needs no GIL. `frame` is the thread's innermost.
RunningCall running_call(const python::Layout& layout, const void* frame) noexcept;

// The same for all that one call does, under whatever modes. 0 with no frame.
std::uint64_t place_of_call(const python::Layout& layout, const void* frame) noexcept;

// Its name, or an empty one.
const char* running_operation(const python::Layout& layout, const void* frame) noexcept;

// Keeps the running call's arguments for failed_call, since explaining makes calls of its own. Needs the GIL.
void note_call_failed() noexcept;

// All null if the call did not go through the parser. The objects may be gone even so.
ParsedArguments failed_call() noexcept;
python::StackId stack_of_failed_call() noexcept;

}  // namespace devguard::pytorch
