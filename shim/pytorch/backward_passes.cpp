#include "shim/pytorch/backward_passes.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <bitset>
#include <string_view>
#include <utility>

#include "shim/base/current_test.h"
#include "shim/output/notices.h"
#include "shim/python/api.h"
#include "shim/python/frames.h"
#include "shim/python/objects.h"
#include "shim/pytorch/cuts.h"
#include "shim/pytorch/explainer.h"
#include "shim/pytorch/self_test.h"
#include "shim/state/collective_history.h"
#include "shim/tensors/parts.h"

namespace devguard::pytorch {
namespace {

using python::Object;
using AnyMethod = Object* (*)(Object* self, Object* arguments, Object* keywords);

// A prime, so that a loop with several passes shows each of them in turn.
constexpr std::uint64_t kSteadyInterval = 251;
constexpr int kMostRestarts = 8;

// The first few passes show a fault in a short run, and the later ones reach past an accumulation of gradients. The
// count starts again with each test, each new caller of backward, and whenever the program has run new code.
class Schedule {
 public:
  bool takes_next_pass(python::StackId caller) {
    const std::uint64_t test = current_attempt();
    if (test != test_ || !callers_[caller]) {
      test_ = test;
      callers_[caller] = true;
      restarts_left_ = kMostRestarts;
      pass_ = 0;
    } else if (python::count_of_stacks() != stacks_ && pass_ >= 4 && restarts_left_ > 0) {
      // Recursion over ever new trees runs new code in every step, so these are rationed.
      --restarts_left_;
      pass_ = 0;
    }
    stacks_ = python::count_of_stacks();
    if (++pass_ % kSteadyInterval == 0) {
      restarts_left_ = std::max(restarts_left_, 1);
      return true;
    }
    return pass_ <= 3 || (pass_ < kSteadyInterval && std::has_single_bit(pass_));
  }

  // A look makes stacks of its own.
  void end_look() { stacks_ = python::count_of_stacks(); }

 private:
  std::uint64_t pass_ = 0;
  std::uint64_t test_ = 0;
  std::size_t stacks_ = 0;
  int restarts_left_ = 0;
  std::bitset<python::kMaxStackId + 1> callers_;
};

constinit AnyMethod g_run_backward = nullptr;
constinit std::atomic<std::uint64_t> g_passes{0};
constinit std::atomic<bool> g_is_in_pass{false};  // Whoever sets it owns the schedule.
constinit Schedule g_schedule;

Object* run_backward(Object* self, Object* arguments, Object* keywords) {
  if (Sightings* seen = self_test_sightings()) {
    const auto items = python::items_of(python::interpreter()->layout, arguments);
    without_throwing([&] { seen->backward_arguments.assign(items.begin(), items.end()); });
    return g_run_backward(self, arguments, keywords);
  }
  // Checkpointing and adjoint methods run passes inside a pass, which would use up the looks.
  if (!is_on(Part::kBackward) || g_is_in_pass.exchange(true)) return g_run_backward(self, arguments, keywords);
  if (g_passes++ == 0) log_progress("reached", "backward");
  collectives::backward_caller = python::capture_stack();
  if (g_schedule.takes_next_pass(collectives::backward_caller) && python::can_call_python()) {
    call_explainer("backward_starts", arguments);
    g_schedule.end_look();
  }
  Object* result = g_run_backward(self, arguments, keywords);
  collectives::backward_caller = python::kNoStack;
  g_is_in_pass = false;
  return result;
}

}  // namespace

void watch_backward() noexcept {
  const python::Reference engine = python::attribute(python::loaded_module(relied::kExtension), relied::kEngineClass);
  auto* method = engine ? python::member<python::MethodDefinition*>(engine.get(), python::kTypeMethods) : nullptr;
  for (; method != nullptr && method->name != nullptr; ++method) {
    if (std::string_view(method->name) != relied::kRunBackward) continue;
    g_run_backward =
        std::exchange(python::slot<AnyMethod>(method, offsetof(python::MethodDefinition, function)), run_backward);
  }
  if (g_run_backward == nullptr) switch_off(Part::kBackward, relied::kRunBackward);
}

std::uint64_t backward_pass_count() noexcept { return g_passes.load(); }

}  // namespace devguard::pytorch
