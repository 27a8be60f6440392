// unfinished-copy: the host reads or writes pinned memory that an asynchronous copy may still be using.
#include "shim/rules/unfinished_copy.h"

#include <algorithm>
#include <mutex>

#include "shim/api/copy_pieces.h"
#include "shim/base/hash.h"
#include "shim/base/hot_data.h"
#include "shim/inspect/advice.h"
#include "shim/output/notices.h"
#include "shim/python/interpreter.h"
#include "shim/report/reporter.h"
#include "shim/state/order.h"
#include "shim/state/waits.h"

namespace devguard {
namespace {

constexpr std::size_t kMaxCopies = 32;
constexpr std::size_t kSamples = 16;

struct Copy {
  Word host = 0;
  std::size_t size = 0;
  bool is_download = false;
  order::Point point;
  Stack stack;
  std::uint64_t calls = 0;              // Of its thread, by then.
  std::optional<std::uint64_t> sample;  // Of an upload's source, while only the host can be changing that.
  bool was_polled = false;     // PyTorch's allocator has seen it end, and may give the memory to another tensor.
  Stack handed_over;           // To NumPy,
  std::uint64_t launches = 0;  // after this many launches.
  bool is_read_later = false;  // After a wait, says the source. Whichever wait comes first is then no luck.

  [[nodiscard]] HostRange range() const { return {host, host + size}; }
  [[nodiscard]] bool overlaps(const Copy& other) const { return range().overlaps(other.range()); }
};

constinit Lock lock;
constinit std::array<Copy, kMaxCopies> copies{};
constinit std::size_t copy_count = 0;
constinit thread_local std::uint64_t calls_at_last_copy = 0;
constinit thread_local python::StackId stack_of_last_copy = python::kNoStack;

// No hook sees a store, or NumPy's writes. They show as a change in the source while its upload is under way.
std::uint64_t sample_of(const Copy& copy) {
  std::uint64_t hash = 0;
  const std::size_t words = copy.size / sizeof(std::uint32_t);
  for (std::size_t step = 0; step < std::min(words, kSamples); ++step) {
    const std::size_t index = words <= kSamples ? step : step * (words - 1) / (kSamples - 1);
    hash = mix(hash, load<std::uint32_t>(copy.host + index * sizeof(std::uint32_t)));
  }
  return hash;
}

struct Taken {
  Copy copy;
  bool has_changed;
};

// The source is read under the lock, which a thread that frees it has to take first.
template <class Matches>
std::vector<Taken> take_copies(Matches matches, bool reads_sources = true) {
  std::vector<Taken> taken;
  const std::lock_guard held(lock);
  const auto end = std::remove_if(copies.begin(), copies.begin() + copy_count, [&](const Copy& copy) {
    if (!matches(copy)) return false;
    taken.push_back({copy, reads_sources && copy.sample && sample_of(copy) != *copy.sample});
    return true;
  });
  copy_count = end - copies.begin();
  order::askers -= static_cast<int>(taken.size());
  any_copy_is_unfinished = copy_count > 0;
  return taken;
}

std::vector<Copy> unfinished_copies() {
  const std::lock_guard held(lock);
  return {copies.begin(), copies.begin() + copy_count};
}

void report_use(const Copy& copy, Stack site, const std::string& use) {
  constexpr Rule kRule = rule_named("unfinished-copy");
  const std::uint64_t identity = mix_all(hash_text(kRule.id), site.native, site.python, copy.stack.python);
  if (count_repeat(identity) != kNoFinding) return;
  Finding finding{.rule = std::string(kRule.id), .severity = kRule.severity, .stack = site};
  finding.message = use + (copy.is_download ? " the destination of a copy from the GPU that may not have ended"
                                            : " the source of a copy to the GPU that may not have ended");
  finding.culprit =
      Operand{.name = copy.is_download ? "the copy to the host" : "the copy to the GPU", .origin = copy.stack};
  finding.details.emplace_back("The copy is asynchronous, and nothing had waited for its stream since it was queued.");
  finding.hint = is_from_pytorch(copy.stack)
                     ? "Wait for the copy first, with torch.cuda.synchronize(device), or drop its non_blocking=True."
                     : "Wait for the copy first, with cudaStreamSynchronize or an event, or give each copy a buffer of "
                       "its own.";
  report(identity, finding);
}

// An array may be taken early and read after a wait. One that a later copy brings along, after more work, is by chance.
void report_if_read_by_numpy(const Copy& copy, bool was_waited_for) {
  if (copy.handed_over.known() &&
      (was_waited_for ? totals().launches != copy.launches && !copy.is_read_later : !order::is_finished(copy.point)))
    report_use(copy, copy.handed_over, "NumPy is given");
}

// Takes a last look at the sources of the uploads that match, and gives those that have changed.
template <class Matches>
std::vector<Copy> stop_comparing(Matches matches) {
  std::vector<Copy> changed;
  {
    const std::lock_guard held(lock);
    for (Copy& copy : std::span(copies).first(copy_count)) {
      if (!copy.sample || !matches(copy)) continue;
      if (sample_of(copy) != *copy.sample) changed.push_back(copy);
      copy.sample.reset();
    }
  }
  return changed;
}

void mark_as_polled(const std::vector<order::Point>& points) {
  const auto is_among = [&](const Copy& copy) { return std::ranges::count(points, copy.point) != 0; };
  // The query is not the program's, and may come from a thread that runs none of its code.
  for (const Copy& copy : stop_comparing(is_among)) report_use(copy, copy.stack, "after this call, the host changed");
  const std::lock_guard held(lock);
  for (Copy& copy : std::span(copies).first(copy_count)) copy.was_polled = copy.was_polled || is_among(copy);
}

// The memory is now another's. What the program did with the copy before is still judged.
template <class Matches>
void detach(Matches matches) {
  const std::lock_guard held(lock);
  for (Copy& copy : std::span(copies).first(copy_count)) {
    if (!matches(copy)) continue;
    copy.host = copy.size = 0;
    copy.sample.reset();
  }
}

void note_copy_call(Inspection& inspection) {
  calls_at_last_copy = inspection.call().thread.counters->calls.value();
  if (any_copy_is_unfinished.load()) stack_of_last_copy = python::capture_stack();
}

void watch_copy(Inspection& inspection) {
  const Call& call = inspection.call();
  if (!call.has(Role::kStream) || call.word(Role::kSize) == 0) return;
  const Piece piece = pieces_of(call).front();
  const bool is_download = is_pinned(piece.to.address);
  Copy copy{(is_download ? piece.to : piece.from).address, call.word(Role::kSize), is_download};
  if (!is_pinned(copy.host) || is_on_host(is_download ? piece.from : piece.to)) return;
  const auto replaced =
      take_copies([&](const Copy& earlier) { return earlier.overlaps(copy) && earlier.is_download == is_download; });
  for (const auto& [earlier, has_changed] : replaced) {
    if (has_changed) report_use(earlier, call.stack(), "before this copy, the host changed");
    report_if_read_by_numpy(earlier, false);
  }
  const auto allocation = ledger().memory.find(copy.host);
  const bool is_whole = allocation && piece.size != 0 && copy.size <= allocation->end() - copy.host;
  if (!is_whole || (!is_download && call.has(Role::kCopyAttributes))) return;
  // A source that earlier work is still writing will change by itself.
  const bool is_comparable = !is_download && !may_still_be_written(copy.range());
  const order::Work work = order::enqueue(call);
  if (!work) return;
  copy.point = work.point;
  copy.calls = call.thread.counters->calls.value();
  copy.stack = Stack{0, python::capture_stack()};
  // Without Python, only a change in its source can lead to a finding, and unwinding is a third of the cost.
  if (!copy.stack.known() && (is_comparable || !python::process_lacks_python())) copy.stack = call.stack();
  const std::lock_guard held(lock);
  if (is_comparable) copy.sample = sample_of(copy);
  if (copy_count == kMaxCopies) {
    std::shift_left(copies.begin(), copies.end(), 1);
    --copy_count;
  } else {
    ++order::askers;
  }
  copies[copy_count++] = copy;
  any_copy_is_unfinished = true;
}

void report_unwaited() {
  for (const Copy& copy : unfinished_copies()) report_if_read_by_numpy(copy, false);
}

DEVGUARD_CHECK("unfinished-copy", kBefore, note_copy_call, Action::kCopy);
DEVGUARD_CHECK("unfinished-copy", kDone, watch_copy, Action::kCopy);
DEVGUARD_CHECK_AT_EXIT(report_unwaited);

}  // namespace

DEVGUARD_HOT_DATA constinit std::atomic<bool> any_copy_is_unfinished{false};

void check_host_use(std::uintptr_t base, std::size_t size, HostUse use, std::string_view operation,
                    bool (*is_read_after_a_wait)()) noexcept {
  without_throwing([&] {
    // Which part of a storage an operator uses is not known, so only a copy of all of it counts.
    const auto conflicts = [&](const Copy& copy) {
      return copy.host == base && copy.size >= size && (copy.is_download || use == HostUse::kWrite);
    };
    const std::vector<Copy> all = unfinished_copies();
    const auto found = std::ranges::find_if(all, conflicts);
    if (found == all.end() || order::is_finished(found->point)) return;
    const Stack site{0, python::capture_stack()};
    // A dry run computes a copy's result with operators on the CPU.
    if (python::passes_through(site.python, "/devguard_dryrun/")) return;
    if (use != HostUse::kHandOver) {
      take_copies(conflicts);
      return report_use(*found, site, std::string(operation) + (use == HostUse::kWrite ? " writes to" : " reads"));
    }
    if (order::has_event_behind(found->point)) return;
    const bool is_read_later = is_read_after_a_wait != nullptr && is_read_after_a_wait();
    const std::uint64_t launches = totals().launches;
    const std::lock_guard held(lock);
    for (Copy& copy : std::span(copies).first(copy_count)) {
      if (!conflicts(copy)) continue;
      copy.handed_over = site;
      copy.launches = launches;
      copy.is_read_later = is_read_later;
    }
  });
}

void settle_finished_copies(const Call& wait) {
  if (!any_copy_is_unfinished.load()) return;
  std::vector<order::Point> finished, polled;
  for (const Copy& copy : unfinished_copies()) {
    if (order::is_finished(copy.point)) {
      finished.push_back(copy.point);
    } else if (!copy.was_polled && order::was_polled(copy.point)) {
      polled.push_back(copy.point);
    }
  }
  if (!polled.empty()) mark_as_polled(polled);
  if (finished.empty()) return;
  const auto is_among = [&](const Copy& copy) { return std::ranges::count(finished, copy.point) != 0; };
  for (const auto& [copy, has_changed] : take_copies(is_among)) {
    if (has_changed) report_use(copy, capture_stack(), "before this wait, the host changed");
    const bool is_by_chance =
        wait.entry.action != Action::kSynchronizeDevice && wait.entry.action != Action::kSynchronizeEvent &&
        wait.thread.counters->calls.value() <= calls_at_last_copy + 1 && calls_at_last_copy != copy.calls;
    // A blocking copy makes its wait in the same call of Python's. Any other wait is the program's own.
    if (is_by_chance && python::capture_stack() == stack_of_last_copy) report_if_read_by_numpy(copy, true);
  }
}

void stop_comparing_sources(std::span<const HostRange> ranges) {
  if (ranges.empty() || !any_copy_is_unfinished.load()) return;
  const auto is_reached = [&](const Copy& copy) {
    return std::ranges::any_of(ranges, [&](const HostRange& range) { return range.overlaps(copy.range()); });
  };
  for (const Copy& copy : stop_comparing(is_reached))
    report_use(copy, capture_stack(), "before this call, the host changed");
}

void forget_samples() {
  const std::lock_guard held(lock);
  for (Copy& copy : std::span(copies).first(copy_count)) copy.sample.reset();
}

void note_new_host_storage(std::uintptr_t base, std::size_t size) noexcept {
  detach([&](const Copy& copy) { return copy.was_polled && copy.range().overlaps({base, base + size}); });
}

void detach_copies_from_freed_memory() {
  for (const Copy& copy : unfinished_copies()) {
    if (!is_pinned(copy.host)) detach([&](const Copy& other) { return other.host == copy.host; });
  }
}

void settle_copies_given_to_numpy() {
  if (!any_copy_is_unfinished.load()) return;
  for (const Taken& taken : take_copies([](const Copy& copy) { return copy.handed_over.known(); }, false))
    report_if_read_by_numpy(taken.copy, false);
}

void forget_unfinished_copies() {
  if (any_copy_is_unfinished.load()) take_copies([](const Copy&) { return true; }, false);
}

}  // namespace devguard
