#include "tools/simulator/driver/values.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>

#include "tools/schema/tests.h"
#include "tools/simulator/common/log.h"
#include "tools/simulator/common/private_api.h"
#include "tools/simulator/driver/base/system.h"
#include "tools/simulator/driver/memory/allocations.h"
#include "tools/simulator/driver/streams/capture.h"

namespace devguard::sim {
namespace {

struct Uncomputed {
  const Computation* computation;
  std::vector<CUdeviceptr> addresses;
};

constexpr size_t kMaxQueued = 4096;

auto& computations = *new std::map<std::string, Computation>;
auto& queue = *new std::deque<Uncomputed>;
std::atomic<bool> queue_has_entries;
std::atomic<const Computation*> last_skipped;
std::atomic<bool> read_is_logged;

void enqueue(const Computation& computation, std::span<const CUdeviceptr> words) {
  const Locked lock;
  if (queue.size() >= kMaxQueued) return;
  std::vector<CUdeviceptr>& addresses = queue.emplace_back(Uncomputed{&computation, {}}).addresses;
  std::copy_if(words.begin(), words.end(), std::back_inserter(addresses), allocation_at);
  queue_has_entries = true;
}

bool is_exposed(CUdeviceptr address) {
  const Locked lock;
  const Allocation* memory = allocation_at(address);
  return memory != nullptr ? memory->is_exposed() : simulated().machine.pageable_access && is_mapped(address);
}

bool watches_exposed_memory() {
  return (memory_is_exposed.load(std::memory_order_relaxed) || simulated().machine.pageable_access) && !read_is_logged;
}

}  // namespace

Computation& computation_named(const std::string& name) {
  const Locked lock;
  const auto [entry, added] = computations.try_emplace(name);
  if (added) entry->second.name = name;
  return entry->second;
}

bool arguments_are_wanted() { return (values_are_computed() || watches_exposed_memory()) && !drop_if_rehearsing(); }

// Which memory a kernel would have written, on its own device or a peer, is not known. So any read after one counts.
void note_read() {
  const Computation* last = last_skipped;
  if (last != nullptr && !read_is_logged.exchange(true)) log_event(Event::kReadUncomputed, last->name);
}

bool read_back_is_rehearsed() {
  // Whoever rehearses a read keeps an account of its own.
  if (is_rehearsing()) {
    thread_activity |= kDevguardSimReadBack;
  } else {
    note_read();
  }
  return is_rehearsing() &&
         (thread_activity & (kDevguardSimReadsValues | kDevguardSimDroppedWork)) != kDevguardSimReadsValues;
}

bool is_spared(size_t bytes) {
  constexpr size_t kLeastBytes = 256 << 10, kFaithfulBytes = 256 << 20;
  static const bool has_no_values =
      runs_python() &&
      std::string_view(std::getenv("DEVGUARD_VALUES") != nullptr ? std::getenv("DEVGUARD_VALUES") : "") == "none";
  static std::atomic<size_t> copied{0};
  if (!has_no_values || bytes < kLeastBytes || copied.fetch_add(bytes) + bytes <= kFaithfulBytes) return false;
  leave_uncomputed(computation_named("large copies"), {});
  return true;
}

void leave_uncomputed(Computation& computation, std::span<const CUdeviceptr> words) {
  if (drop_if_rehearsing()) return;
  if (!computation.logged.load(std::memory_order_relaxed)) {
    computation.logged = true;
    log_event(Event::kUncomputed, computation.name);
  }
  if (values_are_computed()) enqueue(computation, words);
  // Each test that reads after a kernel of its own is told so.
  if (read_is_logged && !values_are_computed() && std::getenv(kCurrentTestVariable) != nullptr) read_is_logged = false;
  if (last_skipped.load(std::memory_order_relaxed) != &computation)
    last_skipped.store(&computation, std::memory_order_release);
  if (watches_exposed_memory() && std::ranges::any_of(words, is_exposed)) {
    note_read();
    log_event(Event::kNotice, computation.name +
                                  " could write to managed, pinned or shared memory. Reads of that cannot be seen, so "
                                  "its result counts as read.");
  }
}

}  // namespace devguard::sim

using namespace devguard::sim;

unsigned devguard_sim_rehearsal() {
  return thread_activity | (queue_has_entries && driver_ready ? kDevguardSimQueued : 0U);
}

unsigned devguard_sim_rehearse(unsigned new_activity) {
  if (!values_are_computed()) rehearsals_used = true;
  const unsigned replaced = devguard_sim_rehearsal();
  const bool was_rehearsing = is_rehearsing();
  thread_activity = new_activity & ~kDevguardSimQueued;
  if (was_rehearsing != is_rehearsing()) was_rehearsing ? end_rehearsal() : start_rehearsal();
  return replaced;
}

int devguard_sim_take_uncomputed(char* name, size_t name_size, uint64_t* addresses, int max_addresses) {
  if (!driver_ready) return -1;
  const Locked lock;
  if (queue.empty()) return -1;
  const Uncomputed& oldest = queue.front();
  std::snprintf(name, name_size, "%s", oldest.computation->name.c_str());
  const int count = std::min(static_cast<int>(oldest.addresses.size()), max_addresses);
  std::copy_n(oldest.addresses.begin(), count, addresses);
  queue.pop_front();
  queue_has_entries = !queue.empty();
  return count;
}

CUresult devguard_sim_submit_uncomputed(CUstream stream, const char* name, const void* const* outputs, size_t count) {
  return api([&] {
    stream_context(stream);
    std::vector<CUdeviceptr> words;
    if (arguments_are_wanted()) std::transform(outputs, outputs + count, std::back_inserter(words), address_of);
    submit(stream, CU_GRAPH_NODE_TYPE_KERNEL,
           [computation = &computation_named(name), words] { leave_uncomputed(*computation, words); });
  });
}

int devguard_sim_spares(size_t bytes) { return is_spared(bytes) ? 1 : 0; }

void devguard_sim_leave_uncomputed(const char* name) { leave_uncomputed(computation_named(name), {}); }

CUresult devguard_sim_call_at_replay(CUstream stream, void (*function)(uint64_t), uint64_t argument) {
  return api([&] {
    require(try_to_capture(stream, CU_GRAPH_NODE_TYPE_HOST, [=] {
      land_earlier_writes();
      function(argument);
    }));
  });
}

void devguard_sim_returned_uncomputed(CUstream stream, const char* name) {
  if (is_late) api([&] { wait_for(stream); });
  if (is_rehearsing()) {
    thread_activity |= kDevguardSimReadBack;
  } else {
    log_event(Event::kReadUncomputed, name);
  }
}
