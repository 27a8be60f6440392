// wrong-device-wait: a wait or a pair of timing events is on an idle device, while the work is on another.
#include "shim/rules/wrong_device_wait.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <numeric>
#include <utility>

#include "shim/base/hash.h"
#include "shim/inspect/advice.h"
#include "shim/report/reporter.h"
#include "shim/state/current.h"
#include "shim/state/process_state.h"
#include "shim/state/waits.h"

namespace devguard {
namespace {

// A program that is killed never reaches the check at exit.
constexpr int kRepeatsThatSettleIt = 8;

struct Device {
  std::uint64_t other_calls = 0;  // Copies, fills and waits for events, which a wait for the device is meant for too.
  std::uint64_t activity_at_own_wait = 0;
  std::uint64_t work_elsewhere_at_own_wait = 0;
  std::uint64_t work_waited_for = 0;
  std::uint64_t calls_at_last_copy = 0;
};

// A wait on an idle device. It is a mistake unless a wait for the busy one follows.
struct Doubt {
  Owner idle;
  Owner busy;
  PastCall wait;
  std::uint64_t work = 0;  // On the busy one, then.
  int repeats = 0;
};

// A record of an event that can be timed.
struct Mark {
  Word event = 0;
  Owner owner;
  std::uint64_t activity = 0;
  std::uint64_t work_elsewhere = 0;
  Owner busy;
  Stack stack;
  std::array<std::uint64_t, kMaxDevices> work{};
  std::uint64_t recorded_at = 0;  // These two count the records.
  std::uint64_t read_at = 0;
};

constinit Lock lock;
constinit std::array<Device, kMaxDevices> devices{};
constinit Doubt doubt;
constinit std::array<Mark, 32> marks{};
constinit std::uint64_t record_count = 0;

Owner owner_of(const Call& call) {
  if (call.entry.action == Action::kSynchronizeDevice) return awaited_context(call);
  if (call.entry.action != Action::kSynchronizeEvent) return stream_owner(call.thread, call.stream());
  return ledger().events.find(call.word(Role::kEvent)).value_or(Object{}).owner;
}

std::uint64_t work_elsewhere(const Totals& sum, Owner here) {
  return std::accumulate(sum.work.begin(), sum.work.end(), std::uint64_t{0}) - sum.work[here.device];
}

// Libraries wait for the current device as a precaution, as before a graph capture, and time nothing by it.
bool is_asked_for_by_a_package() {
  for (const python::Frame& frame : python::frames_of(python::capture_stack(), 4)) {
    if (!frame.function.ends_with("synchronize")) return frame.file.find("-packages/") != std::string::npos;
  }
  return false;
}

// A device on which this thread has worked, and whose latest work nothing has waited for. Needs the lock.
Owner busy_device(const Call& call, const Totals& sum, Owner idle) {
  for (int device = 0; device < kMaxDevices; ++device) {
    const bool is_own = call.thread.counters->work[device].value() > 0;
    if (device != idle.device && is_own && sum.work[device] > devices[device].work_waited_for)
      return Owner::primary(device);
  }
  return {};
}

void report_wait(const Doubt& wrong) {
  constexpr Rule kRule = rule_named("wrong-device-wait");
  const Stack stack = wrong.wait.stack;
  Finding finding{.rule = std::string(kRule.id), .severity = kRule.severity, .stack = stack};
  finding.call = wrong.wait.entry->name();
  finding.device = name_of(wrong.idle);
  finding.message =
      finding.call + " waits for " + finding.device + ", which is idle, while the work is on " + name_of(wrong.busy);
  finding.culprit = Operand{
      .name = "the busy GPU", .device = name_of(wrong.busy), .origin = process_state.gpus[wrong.busy.device].where};
  finding.details.emplace_back("It returns at once, so a time taken around it leaves the work out.");
  finding.hint = is_from_pytorch(finding.stack)
                     ? "Name the work's device: torch.cuda.synchronize(tensor.device)."
                     : "Call " + call_to_select(wrong.busy, "the work's device") + " before the wait.";
  report(mix_all(hash_text(kRule.id), stack.native, stack.python), finding);
}

void count_other_call(Inspection& inspection) {
  const Call& call = inspection.call();
  const Owner owner = has_several_gpus() ? owner_of(call) : Owner{};
  if (!owner.known()) return;
  const bool is_copy = call.entry.action == Action::kCopy;
  const std::uint64_t work = is_copy && !call.has(Role::kStream) ? totals().work[owner.device] : 0;
  const std::lock_guard held(lock);
  Device& device = devices[owner.device];
  ++device.other_calls;
  if (is_copy) device.calls_at_last_copy = call.thread.counters->calls.value();
  if (work == 0) return;
  device.work_waited_for = work;
  if (doubt.busy == owner && doubt.work == work) doubt = {};
}

void check_wait(Inspection& inspection) {
  const Call& call = inspection.call();
  if (is_housekeeping(call)) return;
  const DeviceSet opened = process_state.opened.load(std::memory_order_relaxed);
  const Owner owner = std::popcount(opened) == 1 ? Owner::primary(std::countr_zero(opened)) : owner_of(call);
  const Totals sum = totals();
  if (!owner.known()) {
    // It may have been for any device.
    const std::lock_guard held(lock);
    for (int device = 0; device < kMaxDevices; ++device) devices[device].work_waited_for = sum.work[device];
    doubt = {};
    return;
  }
  Doubt found{.idle = owner};
  {
    const std::lock_guard held(lock);
    Device& device = devices[owner.device];
    // Reading a result back waits too, but if more work came between, the time had been taken by then.
    const bool ends_a_copy = device.calls_at_last_copy + 1 == call.thread.counters->calls.value();
    if (doubt.busy == owner && (!ends_a_copy || doubt.work == sum.work[owner.device])) doubt = {};
    device.work_waited_for = sum.work[owner.device];
    const std::uint64_t activity = sum.work[owner.device] + device.other_calls;
    const bool was_idle = std::exchange(device.activity_at_own_wait, activity) == activity;
    // The earlier wait started the timing of this device's own work.
    if (!was_idle && doubt.idle == owner) doubt = {};
    const std::uint64_t elsewhere = work_elsewhere(sum, owner);
    if (std::exchange(device.work_elsewhere_at_own_wait, elsewhere) == elsewhere || !was_idle) return;
    if (call.entry.action == Action::kSynchronizeEvent || !call.entry.name().ends_with("Synchronize")) return;
    found.busy = busy_device(call, sum, owner);
    if (!found.busy.known()) return;
    found.work = sum.work[found.busy.device];
  }
  if (is_asked_for_by_a_package()) return;
  found.wait = PastCall::of(call);
  {
    const std::lock_guard held(lock);
    if (doubt.work == found.work) return;
    doubt = doubt.repeats == 0 ? found : Doubt{doubt.idle, doubt.busy, doubt.wait, found.work, doubt.repeats};
    if (++doubt.repeats != kRepeatsThatSettleIt) return;
    found = doubt;
  }
  report_wait(found);
}

void report_doubt() {
  if (doubt.repeats > 0 && doubt.repeats < kRepeatsThatSettleIt) report_wait(doubt);
}

void mark_event(Inspection& inspection) {
  const Call& call = inspection.call();
  if (!has_several_gpus()) return;
  const Object event = ledger().events.find(call.word(Role::kEvent)).value_or(Object{});
  const Owner owner = (event.flags & cuda::kEventDisableTiming) == 0 ? owner_of(call) : Owner{};
  if (!owner.known()) return;
  const Totals sum = totals();
  Mark mark{.event = call.word(Role::kEvent), .owner = owner, .stack = {0, python::capture_stack()}, .work = sum.work};
  mark.work_elsewhere = work_elsewhere(sum, owner);
  const std::lock_guard held(lock);
  mark.activity = sum.work[owner.device] + devices[owner.device].other_calls;
  mark.busy = busy_device(call, sum, owner);
  mark.recorded_at = ++record_count;
  const auto known = std::ranges::find(marks, mark.event, &Mark::event);
  *(known != marks.end() ? known : std::ranges::min_element(marks, {}, &Mark::recorded_at)) = mark;
}

// Whether the busy device has a timer of its own for the work since `start`. Needs the lock.
bool is_timed_too(Owner busy, const Mark& start) {
  return std::ranges::any_of(marks, [&](const Mark& mark) {
    const bool is_spent = mark.read_at != 0 && mark.read_at < start.recorded_at;
    return mark.owner.device == busy.device && !is_spent && mark.work[busy.device] >= start.work[busy.device];
  });
}

void check_timing(Inspection& inspection) {
  const Call& call = inspection.call();
  Mark start, end;
  {
    const std::lock_guard held(lock);
    for (Mark& mark : marks) {
      if (mark.event == call.word(Role::kEvent)) start = mark;
      if (mark.event == call.word(Role::kEndEvent)) end = mark;
      if (mark.event == start.event || mark.event == end.event) mark.read_at = record_count;
    }
    const bool is_idle = start.owner == end.owner && start.activity == end.activity;
    if (!is_idle || !end.busy.known() || start.work_elsewhere >= end.work_elsewhere) return;
    if (is_timed_too(end.busy, start)) return;
    // A wait before the time is read belongs to the same mistake.
    if (doubt.idle == end.owner) doubt = {};
  }
  inspection.report({end.busy, end.owner}, [&](Finding& finding) {
    const Stack created = ledger().events.find(start.event).value_or(Object{}).origin;
    blame(finding, "the start event", start.owner, start.stack.known() ? start.stack : created);
    finding.message = "the events time " + name_of(end.owner) +
                      ", which was idle between them, while the work was on " + name_of(end.busy);
    finding.hint =
        is_from_pytorch(finding.stack)
            ? "Record both events in the work's stream: event.record(torch.cuda.current_stream(tensor.device))."
            : "Create and record both events after " + call_to_select(end.busy, "the work's device") + ".";
  });
}

DEVGUARD_CHECK("wrong-device-wait", kDone, count_other_call, Action::kCopy, Action::kFill, Action::kStreamWait,
               Action::kHiddenOrder);
DEVGUARD_CHECK("wrong-device-wait", kSucceeded, check_wait, Action::kSynchronizeDevice, Action::kSynchronizeStream,
               Action::kSynchronizeEvent);
DEVGUARD_CHECK("wrong-device-wait", kDone, mark_event, Action::kRecordEvent);
DEVGUARD_CHECK("wrong-device-wait", kSucceeded, check_timing, Action::kElapsedTime);
DEVGUARD_CHECK_AT_EXIT(report_doubt);

}  // namespace

void settle_doubtful_wait(bool reports) {
  if (!has_several_gpus()) return;
  const Totals sum = totals();
  Doubt left;
  {
    const std::lock_guard held(lock);
    left = std::exchange(doubt, {});
    for (int device = 0; device < kMaxDevices; ++device) devices[device].work_waited_for = sum.work[device];
  }
  if (reports && left.repeats > 0 && left.repeats < kRepeatsThatSettleIt) report_wait(left);
}

}  // namespace devguard
