#include "shim/state/stream_marks.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "shim/base/hash.h"
#include "shim/base/lock.h"

namespace devguard::collectives {
namespace {

class Marks {
 public:
  std::uint64_t of(Word handle) { return slot(handle).first == handle ? slot(handle).second : 0; }

  void set(Word handle, std::uint64_t group) {
    if (group != 0 || slot(handle).first == handle) slot(handle) = {handle, group};
  }

 private:
  std::pair<Word, std::uint64_t>& slot(Word handle) { return slots_[(mix(0, handle) >> 32) % slots_.size()]; }

  std::array<std::pair<Word, std::uint64_t>, 4096> slots_{};
};

constinit Lock lock;
constinit Marks streams;
constinit Marks events;

}  // namespace

Word stream_key(const Call& call, int device) {
  const Word stream = call.stream();
  if (stream > cuda::kPerThreadStream) return stream;
  const bool is_per_thread = stream == cuda::kPerThreadStream || (stream == 0 && call.entry.is_per_thread());
  return (is_per_thread ? reinterpret_cast<Word>(&call.thread) : 0) + 2 + device;
}

std::uint64_t mark_stream(Word stream, std::uint64_t group) {
  if (!follows_streams.load(std::memory_order_relaxed)) follows_streams = true;
  const std::lock_guard held(lock);
  const std::uint64_t earlier = streams.of(stream);
  streams.set(stream, group);
  return earlier;
}

void follow_marks(const Call& call, int current_device) {
  const Word event = call.word(Role::kEvent);
  const Word stream = stream_key(call, current_device);
  const std::lock_guard held(lock);
  switch (call.entry.action) {
    case Action::kRecordEvent: return events.set(event, streams.of(stream));
    case Action::kStreamWait: return streams.set(stream, std::max(streams.of(stream), events.of(event)));
    case Action::kDestroyEvent: return events.set(event, 0);
    default: return streams.set(stream, 0);
  }
}

}  // namespace devguard::collectives
