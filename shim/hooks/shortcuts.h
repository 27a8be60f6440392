// Short ways through the calls that a training step makes by the hundred.
//
// A shortcut serves only a call that is plainly correct and changes nothing of note. Otherwise it does nothing and
// gives false, and the call takes the full steps. It never reports a finding or changes errno. Its worth is in how
// little code it runs: docs/internals/hacking.md says why.
#pragma once

#include <span>
#include <type_traits>

#include "shim/api/call.h"
#include "shim/api/copy_sides.h"
#include "shim/rules/per_device_setup.h"
#include "shim/state/deferred_device.h"
#include "shim/state/descriptors.h"
#include "shim/state/ledger.h"
#include "shim/state/order.h"
#include "shim/state/process_state.h"
#include "shim/state/stream_marks.h"
#include "shim/state/thread_state.h"

namespace devguard::shortcuts {

// Each gives whether the call needs nothing more. The first two also count it.
bool settle_driver_launch(ThreadState& thread, bool inside_library, Word function, Word stream,
                          Word parameters) noexcept;
bool settle_compute(const Call& call) noexcept;
bool keeps_stream(ThreadState& thread, Library library, Word handle, Word stream) noexcept;
bool is_own_workspace(ThreadState& thread, Word handle, Word workspace) noexcept;

void record_operands(Word descriptor, int attribute, std::span<const Word> addresses) noexcept;
void record_new_descriptor(Word descriptor) noexcept;

// Where a call may go to the real function without even a Call. Its failure is then not looked at.
enum class Bypass {
  kNever,
  kUnderRuntime,  // The runtime's call above it returns the same failure.
  kAtTop,         // No rule could explain a failure.
};

struct None {
  static constexpr Bypass kBypass = Bypass::kNever;
  static constexpr bool kIsHot = false;  // Its hooks are kept beside the other hot code.

  static bool may_bypass(ThreadState&, const Word*) { return true; }
  static void after_bypass(const Word*) {}  // If the call succeeded.

  // Stands in for before_call.
  static bool before(Call&) { return false; }
};

// Only a failure is of interest.
struct Unchecked : None {
  static constexpr Bypass kBypass = Bypass::kUnderRuntime;
  static bool before(Call& call) { return call.is_settled = true; }
};

struct PointerQuery : Unchecked {
  static bool before(Call& call) { return call.is_settled = !pytorch_defers_first_device(call); }
};

// Rules look at the order of work while a copy is under way, and at waits once there are two GPUs.
inline bool order_matters() { return has_several_gpus() || order::askers.load(std::memory_order_relaxed) > 0; }

struct Ordering : Unchecked {
  static bool before(Call& call) { return call.is_settled = !order_matters(); }
};

struct StreamWait : Ordering {
  static bool before(Call& call) {
    return !collectives::follows_streams.load(std::memory_order_relaxed) && Ordering::before(call);
  }
};

template <class Fixed>
struct Fill : Unchecked {
  static bool before(Call& call) { return !is_pinned(filled_address(Fixed{{call.words}})) && Ordering::before(call); }
};

// A wait counts even before there is a second GPU, on which a later one may be made in vain.
struct Waiting : None {
  static constexpr Bypass kBypass = Bypass::kUnderRuntime;
};

struct SetUpFunction : Unchecked {
  static bool may_bypass(ThreadState& thread, const Word*) { return thread.call->is_settled; }
  static bool before(Call& call) { return call.is_settled = call.outer == nullptr && is_routine_setting(call); }
};

struct Compute : None {
  static bool before(Call& call) { return call.is_settled = settle_compute(call); }
};

// It may wait for its stream, to give the host a result.
struct ComputeForHost : None {
  static bool before(Call& call) { return order::askers.load(std::memory_order_relaxed) == 0 && Compute::before(call); }
};

// The driver's launch under it settles it.
struct RuntimeLaunch : None {
  static constexpr bool kIsHot = true;

  static bool before(Call& call) {
    if (call.is_from_program()) call.thread.counters->launches.increment();
    return true;
  }
};

template <class Fixed>
struct DriverLaunch : None {
  static constexpr Bypass kBypass = Bypass::kUnderRuntime;
  static constexpr bool kIsHot = true;

  static bool settle(ThreadState& thread, bool inside_library, Fixed launch) {
    bool records_an_event = false;
    if (launch.has(Role::kLaunchConfig) && order::askers.load(std::memory_order_relaxed) > 0)
      for_each_launch_event(launch, [&](Word) { records_an_event = true; });
    return !records_an_event && settle_driver_launch(thread, inside_library, launch.word(Role::kFunction),
                                                     launch.stream(), launch.word(Role::kParameters));
  }

  static bool may_bypass(ThreadState& thread, const Word* words) {
    Call& outer = *thread.call;
    if (outer.entry.action != Action::kLaunch || !settle(thread, outer.inside_library, {{words}})) return false;
    outer.launched = Fixed{{words}}.word(Role::kFunction);
    return outer.is_settled = true;
  }

  static bool before(Call& call) {
    const bool has_launch_above = call.outer != nullptr && call.outer->entry.action == Action::kLaunch;
    if (has_launch_above || !settle(call.thread, call.inside_library, {{call.words}})) return false;
    if (call.is_from_program()) call.thread.counters->launches.increment();
    return call.is_settled = true;
  }
};

template <class Fixed>
struct Copy : None {
  static constexpr Bypass kBypass = Bypass::kUnderRuntime;

  static bool looks_as_declared(const Side& side) {
    return side.declared == Declared::kNothing ||
           ledger().memory.is_near_device_memory(side.address) == (side.declared == Declared::kDevice);
  }

  [[gnu::flatten]] static bool before(Call& call) {
    if (!process_state.has_copied.load(std::memory_order_relaxed) || order_matters()) return false;
    const Fixed copy{{call.words}};
    const Ends ends = ends_of(copy);
    if (!copy.has(Role::kSize) || (copy.has(Role::kStream) && (is_pinned(ends.to) || is_pinned(ends.from))))
      return false;
    return call.is_settled = !call.is_from_program() ||
                             (looks_as_declared(destination_side(copy)) && looks_as_declared(source_side(copy)));
  }
};

struct Setting : None {
  static constexpr Bypass kBypass = Bypass::kAtTop;
  static constexpr bool kIsHot = true;
};

template <Library TheLibrary, class Fixed>
struct SetStream : Setting {
  static bool may_bypass(ThreadState& thread, const Word* words) {
    const Fixed setting{{words}};
    return keeps_stream(thread, TheLibrary, setting.word(Role::kHandle), setting.stream());
  }
};

template <class Fixed>
struct SetWorkspace : Setting {
  static bool may_bypass(ThreadState& thread, const Word* words) {
    const Fixed setting{{words}};
    return is_own_workspace(thread, setting.word(Role::kHandle), setting.word(Role::kPointer));
  }
};

template <Library TheLibrary, class Fixed>
struct SetAttribute : Setting {
  static bool may_bypass(ThreadState&, const Word* words) {
    return TheLibrary != Library::kCublasLt || Fixed{{words}}.number(Role::kAttribute) != cuda::kLtPointerMode;
  }

  static void after_bypass(const Word* words) {
    const Fixed setting{{words}};
    const std::span<const Word> addresses = operands_in(TheLibrary, setting);
    if (!addresses.empty())
      record_operands(setting.word(Role::kDescriptor), setting.number(Role::kAttribute), addresses);
  }
};

template <class Fixed>
struct CreateDescriptor : Setting {
  static void after_bypass(const Word* words) { record_new_descriptor(Fixed{{words}}.result()); }
};

template <class Fixed>
struct DestroyDescriptor : Setting {
  // Erasing it again, in the full steps, does no harm.
  static bool may_bypass(ThreadState&, const Word* words) {
    erase_descriptor(Fixed{{words}}.word(Role::kDescriptor));
    return true;
  }
};

template <Library TheLibrary, Action TheAction, class Signature>
constexpr auto choose() {
  using enum Action;
  using Fixed = FixedArguments<Signature>;
  if constexpr (TheAction == kCompute) {
    // cuBLAS puts the scalars that it reads before the operands, and those that it writes after them.
    constexpr bool kIsForHost =
        TheLibrary == Library::kCusolver || TheLibrary == Library::kCusparse ||
        (TheLibrary == Library::kCublas && Fixed::position(Role::kScalar) > Fixed::position(Role::kData));
    using Plain = std::conditional_t<kIsForHost, ComputeForHost, Compute>;
    return std::conditional_t<(Fixed::position(Role::kDescribed) < 0), Plain, None>{};
  } else if constexpr (TheAction == kOther) {
    return Unchecked{};
  } else if constexpr (TheAction == kQueryPointer) {
    return PointerQuery{};
  } else if constexpr (TheAction == kFill) {
    return Fill<Fixed>{};
  } else if constexpr (TheAction == kSynchronizeEvent) {
    return Ordering{};
  } else if constexpr (TheAction == kStreamWait) {
    return StreamWait{};
  } else if constexpr (TheAction == kSynchronizeStream) {
    return Waiting{};
  } else if constexpr (TheAction == kSetUpFunction) {
    return SetUpFunction{};
  } else if constexpr (TheAction == kLaunch) {
    return std::conditional_t<TheLibrary == Library::kDriver, DriverLaunch<Fixed>, RuntimeLaunch>{};
  } else if constexpr (TheAction == kCopy) {
    return Copy<Fixed>{};
  } else if constexpr (TheAction == kSetStream) {
    return SetStream<TheLibrary, Fixed>{};
  } else if constexpr (TheAction == kSetWorkspace) {
    return SetWorkspace<Fixed>{};
  } else if constexpr (TheAction == kSetAttribute) {
    return SetAttribute<TheLibrary, Fixed>{};
  } else if constexpr (TheAction == kResetDescriptor) {
    return std::conditional_t<(Fixed::position(Role::kOut) >= 0), CreateDescriptor<Fixed>, None>{};
  } else if constexpr (TheAction == kDestroyDescriptor) {
    return DestroyDescriptor<Fixed>{};
  } else {
    return None{};
  }
}

}  // namespace devguard::shortcuts
