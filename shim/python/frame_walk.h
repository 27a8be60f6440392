// Steps through the calling thread's own interpreter frames, which cannot change while it is in native code.
#pragma once

#include <cstdint>

#include "shim/python/frames.h"
#include "shim/python/interpreter.h"
#include "shim/python/thread_lookup.h"

namespace devguard::python {

// Null if the thread runs no Python code. Needs the GIL, or a FrameReading for as long as the frame is used.
inline const void* innermost_frame(const Interpreter& python) noexcept {
  const void* thread = running_thread_state(python);
  const void* frame = thread != nullptr ? field<const void*>(thread, python.layout.thread_frame) : nullptr;
  if (python.layout.cframe_frame < 0 || frame == nullptr) return frame;
  return field<const void*>(frame, python.layout.cframe_frame);
}

inline const void* caller_of(const Layout& layout, const void* frame) noexcept {
  return field<const void*>(frame, layout.frame_previous);
}

// One word for the frame's code and the instruction that it is at. It holds for as long as the code lives.
inline std::uint64_t position_of(const Layout& layout, const void* frame) noexcept {
  if (layout.minor_version >= 11) [[likely]]
    return field<std::uint64_t>(frame, layout.frame_position);
  const std::uint64_t instruction = field<std::uint32_t>(frame, layout.frame_position);
  return field<std::uint64_t>(frame, layout.frame_code) ^ (instruction << 44);
}

// Of the positions of this frame, which may be null, and of its callers.
std::uint64_t hash_of_frames(const Layout& layout, const void* frame) noexcept;

// capture_stack, for a caller that has the innermost frame at hand. It is not null.
StackId capture_stack_from(const Interpreter& python, const void* frame) noexcept;

}  // namespace devguard::python
