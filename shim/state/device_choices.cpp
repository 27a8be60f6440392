#include "shim/state/device_choices.h"

#include <algorithm>

#include "shim/base/modules.h"
#include "shim/state/ledger.h"
#include "tools/schema/frameworks.h"

namespace devguard {
namespace {

constexpr std::size_t kMaxChoices = 32;

constinit HandleMap<Object> known_callers;  // By native stack. The flags say whether it is a framework's guard.

// A stack may have been taken in a driver call under the runtime's.
std::string caller_of_cuda(Stack where) {
  for (const void* frame : native_frames(where.native)) {
    std::string module = path_at(frame);
    if (!is_in_shim(frame) && !module.substr(module.rfind('/') + 1).starts_with("libcuda")) return module;
  }
  return {};
}

bool is_frameworks_guard(Stack where) {
  if (const auto known = known_callers.find(where.native)) return known->flags != 0;
  const std::string caller = caller_of_cuda(where);
  const bool is_guard =
      (is_pytorch_library(caller) || package_of(caller).starts_with("cupy")) && !is_by_set_device(where);
  known_callers.set(where.native, {.flags = is_guard ? 1U : 0U});
  return is_guard;
}

std::ptrdiff_t shared_callers(Stack one, Stack other) {
  const auto first = native_frames(one.native), second = native_frames(other.native);
  return std::mismatch(first.rbegin(), first.rend(), second.rbegin(), second.rend()).first - first.rbegin();
}

// Whether one call of a function made both choices, and has returned by `now`.
bool are_in_one_past_call(Stack away, Stack back, Stack now) {
  return away.python == back.python && away.native != back.native &&
         (now.python != back.python || shared_callers(back, now) < shared_callers(away, back));
}

// The device before the choice at this place.
int device_before(const std::vector<DeviceChoice>& choices, std::size_t at) {
  return at == 0 ? 0 : choices[at - 1].device;
}

// A function that leaves the device as it found it has chosen nothing for its caller.
void drop_finished_guards(std::vector<DeviceChoice>& choices, Stack now) {
  for (std::size_t away = choices.size(); away-- > 0;) {
    const DeviceChoice& back = choices.back();
    if (device_before(choices, away) == back.device && choices[away].device != back.device &&
        are_in_one_past_call(choices[away].where, back.where, now)) {
      choices.resize(away);
    }
  }
}

// PyTorch's and CuPy's guards may span many calls, and may put off their switch back until the device is used.
bool end_frameworks_guards(std::vector<DeviceChoice>& choices, int device) {
  for (std::size_t count = choices.size();; --count) {
    if (device_before(choices, count) == device) {
      choices.resize(count);
      return true;
    }
    if (count == 0 || !is_frameworks_guard(choices[count - 1].where)) return false;
  }
}

void remember_choice(ThreadState& thread) {
  std::vector<DeviceChoice>& choices = thread.choices;
  if (is_frameworks_guard(thread.choice.where)) {
    if (end_frameworks_guards(choices, thread.choice.device)) return;
  } else {
    drop_finished_guards(choices, thread.choice.where);
  }
  if (choices.size() == kMaxChoices) choices.erase(choices.begin() + 1);
  choices.push_back(thread.choice);
}

}  // namespace

bool is_by_set_device(Stack choice) {
  const auto chooser = python::frames_of(choice.python, 1);
  return !chooser.empty() && chooser[0].function.starts_with("set_device");
}

void follow_choices(const Call& call) {
  using enum Action;
  const Action action = call.entry.action;
  if (action == kSetDevice || action == kSetContext || action == kCreateContext) remember_choice(call.thread);
  if ((action == kAllocate || action == kAllocatePitched || action == kAllocateFromPool) &&
      !call.thread.choice.was_made())
    writable_ledger().made_before_any_choice.set(call.stack().native, {call.stack()});
}

DeviceChoice standing_choice(const Call& call) {
  std::vector<DeviceChoice> choices = call.thread.choices;
  drop_finished_guards(choices, call.stack());
  return choices.empty() ? DeviceChoice{} : choices.back();
}

}  // namespace devguard
