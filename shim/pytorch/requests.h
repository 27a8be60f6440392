// Reads what a call that makes or moves a tensor asks for, from its arguments as they were given.
#pragma once

#include <cstdint>
#include <string>

#include "shim/python/interpreter.h"

namespace devguard::pytorch {

// Four bytes, which a stack's label carries.
struct Request {
  enum class Asked : std::uint8_t { kNoDevice, kCpu, kCurrentGpu, kGpu, kOtherDevice };

  Asked asked = Asked::kNoDevice;
  std::int8_t index = 0;       // For kGpu.
  bool is_followed = false;    // The device is another tensor's, as in device=x.device or type_as(x).
  bool needs_the_cpu = false;  // It has a generator, or pins its result, so another device would make it fail.

  // "", "cpu", "cuda", "cuda:1" or "other".
  [[nodiscard]] std::string device_name() const;
};

struct ReadArguments {
  Request request;
  std::uintptr_t followed = 0;             // The storage of the tensor whose device it is.
  const python::Object* tensor = nullptr;  // One that was passed by keyword.
};

// Starts noting which tensor each torch.device was read from.
void watch_device_property(python::Object* tensor_class) noexcept;

// Starts recording each assignment to Tensor.data that takes a tensor off its GPU, as a move named "data".
void watch_data_property(python::Object* tensor_class) noexcept;

// Needs the GIL. `arguments` and `keywords` may be null.
ReadArguments read_request(std::string_view operation, python::Object* arguments, python::Object* keywords) noexcept;

}  // namespace devguard::pytorch
