// Spares each capture of a stack the walk through a framework's outer frames, which last for the whole job.
//
// While a call runs, its callers stay where they are. But another call may take its address once it has returned, so
// the call is known by a mark on its frame object, which dies with it.
#pragma once

#include <cstdint>

#include "shim/python/interpreter.h"

namespace devguard::python {

struct LastingFrame {
  const void* frame;  // Null if the thread has none.
  std::uint64_t hash_of_callers;
};
extern constinit thread_local LastingFrame t_lasting_frame;

// Whether the frame has been running since the thread's last look.
bool is_marked(const Layout& layout, const void* frame) noexcept;

// In a deep stack, marks the thread's frames, and picks the innermost that was marked already. Needs the GIL.
[[gnu::cold]] void look_for_lasting_frame() noexcept;

}  // namespace devguard::python
