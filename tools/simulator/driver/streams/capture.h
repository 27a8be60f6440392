// Stream capture: diverting work into a graph, and the calls that ruin a capture.
#pragma once

#include "tools/simulator/driver/streams/background.h"
#include "tools/simulator/driver/streams/graphs.h"
#include "tools/simulator/driver/streams/late.h"

namespace devguard::sim {

inline std::atomic<int> open_capture_count = 0;

inline bool any_capture_open() { return open_capture_count.load(std::memory_order_relaxed) != 0; }

// The stream, if work that is submitted to it now would be captured. Fails if it can take no work. Needs the lock.
Stream* capturing_stream(CUstream handle);

// Adds a node for the work and returns true, if the stream is capturing.
bool try_to_capture(CUstream handle, CUgraphNodeType type, Work work);

// Runs `work` now, or adds it to the stream's capture.
template <typename Body>
void submit(CUstream stream, CUgraphNodeType type, const Body& work) {
  stream_context(stream);
  if (any_capture_open() && try_to_capture(stream, type, work)) return;
  if (any_background_work()) [[unlikely]]
    await(background_before(stream));
  const RunningWork running(stream);
  // The work may be a function of the program's.
  const PerThreadScope scope(false);
  work();
}

// Each of these fails, and invalidates the capture, if its argument takes part in one.
void forbid_while_capturing(CUstream handle);
void forbid_while_capturing(const Context& context);
void forbid_while_capturing(const GpuEvent& event);

// For calls such as cuMemAlloc, which are allowed during a capture only in the relaxed mode.
void forbid_unsafe_call();

// These need the lock.
void wait_in_capture(CUstream handle, const GpuEvent& event);
void leave_capture(Stream& stream);

}  // namespace devguard::sim
