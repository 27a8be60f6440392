// Which line started the work of a Python thread: its call of Thread.start, or of a thread pool's submit.
#pragma once

#include "shim/python/frames.h"

namespace devguard::python {

// Needs the GIL. Work that was started earlier stays unknown.
void watch_thread_starts() noexcept;

// Of the calling thread. It is kNoStack in the main thread, and where it is unknown.
StackId where_work_was_started() noexcept;

}  // namespace devguard::python
