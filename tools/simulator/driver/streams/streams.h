// Streams and events. Work runs when it is submitted, so they have owners, a part in captures, and an order
// that only the late mode follows.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "tools/simulator/driver/base/contexts.h"

namespace devguard::sim {

inline constexpr int kGreatestPriority = -5;

// What a stream's next work, or an event, comes after.
struct Progress {
  std::map<unsigned long long, unsigned long long> ticks;  // By stream id: how many pieces of its work.
  int refusals = 0;                                        // Queries that were answered with "not ready".

  void join(const Progress& other);
};

// Names of work that goes on in the background. See background.h.
using Tickets = std::set<uint64_t>;

struct Capture;

// A place in a capture: the nodes that the next one depends on.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> dependencies;
};

struct Stream {
  Context* context;
  unsigned flags = 0;
  int priority = 0;
  bool legacy = false;
  unsigned long long id = next_id();
  CapturePoint point{};
  Progress progress{};
  Tickets behind{};

  // The legacy stream waits for the blocking streams of its context, and they wait for it.
  bool joins_implicitly(const Stream& other) const {
    return other.context == context && legacy != other.legacy && ((flags | other.flags) & CU_STREAM_NON_BLOCKING) == 0;
  }
};

struct GpuEvent {
  Context* context;
  unsigned flags = 0;
  double recorded_ms = -1;  // Negative until it is recorded.
  CapturePoint point{};
  Progress progress{};
  Tickets behind{};
};

inline constinit HandleTable<Stream, CUstream> streams;
inline constinit HandleTable<GpuEvent, CUevent> events;

inline bool is_default_stream(CUstream handle) {
  return handle == nullptr || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

// The context that runs a stream's work. Needs no lock.
inline Context& stream_context(CUstream handle) {
  return usable(is_default_stream(handle) ? thread_context : streams.get(handle).context);
}

// These need the lock.
Stream& stream_of(CUstream handle);
CUstream create_stream(Context& context, unsigned flags, int priority);
void forget_default_streams_of(const Context& context);

}  // namespace devguard::sim
