// What the shim keeps for each thread that uses CUDA.
#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <set>
#include <vector>

#include "shim/api/call.h"
#include "shim/state/kernels.h"
#include "shim/state/owner.h"

namespace devguard {

// Written by one thread and read by any, so it needs no atomic addition.
class Counter {
 public:
  std::uint64_t increment() {
    const std::uint64_t next = value() + 1;
    value_.store(next, std::memory_order_relaxed);
    return next;
  }
  [[nodiscard]] std::uint64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> value_{0};
};

struct Counters {
  Counter calls;
  Counter launches;
  std::array<Counter, kMaxDevices> work;
};

struct DeviceChoice {
  Stack where;  // Unknown if this thread never chose.
  int device = 0;
  bool maybe_implicit = false;  // A static runtime's own first choice looks like the program's.

  [[nodiscard]] bool was_made() const { return where.known() && !maybe_implicit; }
};

// A call that a later one may show to have been wrong.
struct PastCall {
  const Entry* entry = nullptr;
  Stack stack;

  static PastCall of(const Call& call) { return {&call.outermost().entry, call.stack()}; }
};

// A collective whose stream is not of its communicator's device.
struct GroupedCollective {
  PastCall call;
  Word stream = 0;
  Owner owner;
};

struct OpenCapture {
  Word stream = 0;
  Owner owner;
  Stack begun;
  Owner worked_on;           // The first other device that the thread gave work to meanwhile,
  PastCall work;             // and that work.
  std::set<Word> written{};  // By the captured work.
};

// Addresses that were found harmless, with the state and the executing context in which they were.
struct KnownAddress {
  Word address = 0;
  std::uint64_t stamp = 0;
};

// What the shortcuts need to know of a cuBLAS or cuDNN handle.
struct RecentHandle {
  Word handle = 0;
  std::uint64_t stamp = 0;
  Word stream = 0;
  Owner owner;
  bool is_plain = false;
  bool has_scalars_on_host = false;
};

// What every call reads comes first.
struct ThreadState {
  Call* call = nullptr;
  int* errno_address = nullptr;
  Counters* counters = nullptr;

  Word context = 0;  // The last one seen current, and its owner.
  Owner context_owner;
  std::uint32_t context_generation = 0;

  bool may_take_shortcuts = false;  // Once CUDA was seen initialized, in this process and not in its parent.
  std::array<RecentHandle, static_cast<int>(Library::kNccl)> recent_handles{};  // By library.

  DeviceChoice choice;
  std::optional<OpenCapture> capture;
  int open_groups = 0;
  std::uint64_t order_at_start = 0;  // How often the order of work had changed when the running call began.
  std::optional<GroupedCollective> grouped_across_devices;  // Since the outermost group began.
  std::uint64_t failure_reported_at = 0;  // The value of counters->calls when a reported call last failed.

  RecentKernels recent_kernels{};
  std::array<KnownAddress, 256> known_addresses{};
  std::vector<DeviceChoice> choices;  // Oldest first, without those that a guard is known to have undone.
};

extern constinit thread_local ThreadState* this_thread_state;

// Null if memory has run out.
[[gnu::cold]] ThreadState* start_thread_state() noexcept;

// Whether the calling thread is not the main one, and is on device 0 only because every thread starts there.
bool is_new_thread(const ThreadState& thread);

struct Totals {
  std::uint64_t calls = 0;
  std::uint64_t launches = 0;
  std::array<std::uint64_t, kMaxDevices> work{};
};

// Over all threads, ended ones too. Safe in a signal handler.
Totals totals() noexcept;

// A thread that is inside a hooked call, and which of its calls that is.
struct CallUnderWay {
  const ThreadState* thread;
  std::uint64_t number;

  auto operator<=>(const CallUnderWay&) const = default;
};

std::vector<CallUnderWay> calls_under_way();

void forget_parent_threads() noexcept;

}  // namespace devguard
