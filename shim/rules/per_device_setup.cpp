// per-device-setup: a launch fails for want of a setting that was made on another device only.
#include "shim/rules/per_device_setup.h"

#include <algorithm>
#include <mutex>

#include "shim/base/hash.h"
#include "shim/base/keep_errno.h"
#include "shim/inspect/advice.h"
#include "shim/state/current.h"
#include "shim/state/driver.h"

namespace devguard {
namespace {

// What every GPU gives a block without being asked.
constexpr std::uint32_t kSharedBytesByDefault = 48 << 10;

struct Setting {
  Word function = 0;               // As the program names it.
  const Kernel* kernel = nullptr;  // The same on every device. Null if the driver's call was not seen.
  Owner owner;
  std::uint32_t bytes = 0;
  Stack stack;
};

constinit Lock lock;
constinit std::array<Setting, 256> settings{};
constinit std::size_t setting_count = 0;

// Some libraries repeat a setting before every launch.
constinit thread_local std::array<std::uint64_t, 32> t_recent{};

Word function_in(const Call& call) {
  return call.word(call.has(Role::kFunction) ? Role::kFunction : Role::kHostFunction);
}

std::uint64_t& recent_setting_of(const Call& call) { return t_recent[mix(0, function_in(call)) % t_recent.size()]; }

std::uint64_t digest_of(const Call& call) {
  return mix_all(function_in(call), call.word(Role::kMode), call.word(Role::kDevice), driver::current_context(),
                 ledger().context_generation.load());
}

Setting kernel_in(const Call& call) {
  return {function_in(call), call.launched != 0 ? &kernel_of(call.launched) : nullptr};
}

bool is_same_kernel(const Setting& one, const Setting& other) {
  return one.function == other.function || (one.kernel != nullptr && one.kernel == other.kernel);
}

void remember_setting(Inspection& inspection) {
  const Call& call = inspection.call();
  if (call.number(Role::kAttribute) != cuda::kMaxDynamicSharedBytes) return;
  recent_setting_of(call) = digest_of(call);
  Setting made = kernel_in(call);
  made.owner = call.has(Role::kDevice) ? Owner::primary(call.number(Role::kDevice)) : current_owner(call.thread);
  made.bytes = call.number(Role::kMode);
  const auto is_it = [&](const Setting& other) { return other.owner == made.owner && is_same_kernel(other, made); };
  {
    const std::lock_guard held(lock);
    if (const auto known = std::ranges::find_if(settings, is_it); known != settings.end()) {
      known->bytes = made.bytes;
      return;
    }
  }
  made.stack = call.stack();
  const std::lock_guard held(lock);
  if (setting_count < settings.size()) settings[setting_count++] = made;
}

void check_launch(Inspection& inspection) {
  const Call& call = inspection.call();
  const Word config = call.word(Role::kLaunchConfig);
  const auto wanted = static_cast<std::uint32_t>(config != 0 ? load<cuda::LaunchConfig>(config).shared_bytes
                                                             : call.word(Role::kSharedBytes));
  if (call.status != cuda::kInvalidValue || wanted <= kSharedBytesByDefault) return;
  const Setting launch = kernel_in(call);
  const Owner here = inspection.executor();
  Setting elsewhere;
  {
    const std::lock_guard held(lock);
    for (const Setting& setting : std::span(settings).first(setting_count)) {
      if (!is_same_kernel(setting, launch)) continue;
      if (setting.owner.device == here.device) return;
      if (setting.bytes >= wanted) elsewhere = setting;
    }
    if (!elsewhere.owner.differs_from(here) || setting_count == settings.size()) return;
  }
  inspection.report({elsewhere.owner, here, -1, elsewhere.kernel}, [&](Finding& finding) {
    blame(finding, "the limit on shared memory", elsewhere.owner, elsewhere.stack);
    finding.message = runner_of(call, elsewhere.kernel) + " asks for " + std::to_string(wanted) +
                      " bytes of shared memory on " + name_of(here) + ", but its limit was raised only on " +
                      name_of(elsewhere.owner);
    finding.details.emplace_back("A function's attributes are kept for each device, and the launch did not run.");
    finding.hint = "Set the attribute once for each device, or before every launch, and not once for the process.";
  });
}

DEVGUARD_CHECK("per-device-setup", kDone, remember_setting, Action::kSetUpFunction);
DEVGUARD_CHECK("per-device-setup", kFailed, check_launch, Action::kLaunch);

}  // namespace

bool is_routine_setting(const Call& call) noexcept {
  const KeepErrno keep;
  return call.number(Role::kAttribute) != cuda::kMaxDynamicSharedBytes || recent_setting_of(call) == digest_of(call);
}

}  // namespace devguard
