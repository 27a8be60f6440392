#include "shim/state/thread_state.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <new>

#include "shim/base/keep_errno.h"

namespace devguard {
namespace {

// A later thread takes over the slot of one that has ended, and its counters with it.
struct Slot {
  ThreadState state;
  Counters counters;
  std::atomic<bool> taken{true};
  Slot* next = nullptr;
};

constinit std::atomic<Slot*> first_slot{nullptr};
constinit pthread_once_t key_once = PTHREAD_ONCE_INIT;
constinit pthread_key_t key{};
constinit bool has_key = false;

// A pthread key, not a thread-local with a destructor: other destructors may call CUDA after this one has run.
void release(void* slot) {
  this_thread_state = nullptr;
  // The next thread builds its state over this one.
  ThreadState& state = static_cast<Slot*>(slot)->state;
  state.choices = std::vector<DeviceChoice>();
  state.capture.reset();
  static_cast<Slot*>(slot)->taken.store(false, std::memory_order_release);
}

Slot* take_slot() {
  for (Slot* slot = first_slot.load(); slot != nullptr; slot = slot->next) {
    if (!slot->taken.exchange(true, std::memory_order_acquire)) return slot;
  }
  auto* slot = new (std::nothrow) Slot;
  if (slot == nullptr) return nullptr;
  slot->next = first_slot.load();
  while (!first_slot.compare_exchange_weak(slot->next, slot)) {
  }
  return slot;
}

}  // namespace

constinit thread_local ThreadState* this_thread_state = nullptr;

ThreadState* start_thread_state() noexcept {
  const KeepErrno keep;
  Slot* slot = take_slot();
  if (slot == nullptr) return nullptr;
  std::construct_at(&slot->state);
  slot->state.errno_address = &errno;
  slot->state.counters = &slot->counters;
  pthread_once(&key_once, [] { has_key = pthread_key_create(&key, release) == 0; });
  if (has_key) pthread_setspecific(key, slot);
  return this_thread_state = &slot->state;
}

bool is_new_thread(const ThreadState& thread) { return !thread.choice.was_made() && syscall(SYS_gettid) != getpid(); }

Totals totals() noexcept {
  Totals sum;
  for (const Slot* slot = first_slot.load(); slot != nullptr; slot = slot->next) {
    sum.calls += slot->counters.calls.value();
    sum.launches += slot->counters.launches.value();
    for (int device = 0; device < kMaxDevices; ++device) sum.work[device] += slot->counters.work[device].value();
  }
  return sum;
}

// The pointer is only compared, so its thread may go on writing it plainly.
[[gnu::no_sanitize("thread")]] std::vector<CallUnderWay> calls_under_way() {
  std::vector<CallUnderWay> calls;
  for (const Slot* slot = first_slot.load(); slot != nullptr; slot = slot->next) {
    if (slot->taken.load() && *static_cast<Call* const volatile*>(&slot->state.call) != nullptr)
      calls.push_back({&slot->state, slot->counters.calls.value()});
  }
  return calls;
}

void forget_parent_threads() noexcept {
  first_slot.store(nullptr);
  this_thread_state = nullptr;
}

}  // namespace devguard
