// invalid-device: a call failed with a device index that the visible GPUs cannot satisfy.
#include "shim/rules/invalid_device.h"

#include "shim/base/rank.h"
#include "shim/inspect/advice.h"
#include "shim/state/driver.h"

namespace devguard {
namespace {

void check_indices(Inspection& inspection) {
  const Call& call = inspection.call();
  if (!call.has(Role::kDevice) && !call.has(Role::kPeer) && !call.has(Role::kDeviceList)) return;
  // With no GPU at all, programs rightly try and fall back on the CPU.
  const int count = driver::device_count().value_or(0);
  if (count == 0) return;
  const auto reports = [&](Role role, int index) {
    if (index >= 0 && index < count) return false;
    // Asking about one device after another until a query fails is a way to count them.
    const bool may_be_counting = call.entry.action == Action::kQueryDevice && index == count;
    inspection.report({.position = call.position(role), .is_note = may_be_counting}, [&](Finding& finding) {
      finding.message = finding.call + " asks for device " + std::to_string(index) + ", but " + visible_gpus(count);
      finding.hint = invalid_device_hint(index, count);
    });
    return true;
  };
  if (reports(Role::kDevice, call.number(Role::kDevice)) || reports(Role::kPeer, call.number(Role::kPeer))) return;
  for (int rank = 0; call.has(Role::kDeviceList) && rank < call.number(Role::kRankCount); ++rank) {
    if (reports(Role::kDeviceList, call.listed_device(rank))) return;
  }
}

void check_own_peer(Inspection& inspection) {
  const Call& call = inspection.call();
  const Owner current = inspection.executor();
  const bool is_own_peer = call.has(Role::kPeer) ? call.number(Role::kPeer) == current.device
                                                 : call.word(Role::kContext) == driver::current_context();
  if (!is_own_peer || (call.status != cuda::kInvalidDevice && call.status != cuda::kPeerAccessNotEnabled)) return;
  inspection.report(
      {current, current, call.position(call.has(Role::kPeer) ? Role::kPeer : Role::kContext)}, [&](Finding& finding) {
        finding.message = finding.call + " names " + name_of(current) + " as the peer, but that is the current device";
        finding.hint =
            std::string("The access is the current device's, so first call ") +
            (call.has(Role::kPeer) ? "cudaSetDevice" : "cuCtxSetCurrent") +
            " with the device that uses the peer's memory. In a loop over all pairs, skip a device paired with itself.";
        add_device_choice(finding, call);
      });
}

DEVGUARD_CHECK("invalid-device", kFailed, check_indices);
DEVGUARD_CHECK("invalid-device", kFailed, check_own_peer, Action::kEnablePeer, Action::kDisablePeer);

}  // namespace

std::string invalid_device_hint(int index, int visible_count) {
  const RankVariables variables = rank_variables();
  const std::string setting = visible_devices_setting();
  const auto& local = variables.local_rank;
  std::string hint;
  if (variables.rank && variables.rank->value == index && (!local || local->value != index)) {
    hint = "The index equals " + variables.rank->assignment() + ", which counts across hosts. Use " +
           (local ? std::string(local->name) + " (" + std::to_string(local->value) + " here)" : "LOCAL_RANK") +
           " instead.";
  } else if (local && local->value == index) {
    hint = "The index equals " + local->assignment() + ", but only " + visible_gpus(visible_count) +
           ". Start fewer ranks on this host, or give it more GPUs. A rank that is shown only its own GPU must use "
           "index 0.";
  } else if (visible_count > 0) {
    hint = "Use " + (visible_count == 1 ? "index 0" : "an index from 0 to " + std::to_string(visible_count - 1)) +
           ", or take it from the device count.";
  } else {
    hint = "No GPU is visible to this process.";
  }
  if (!setting.empty()) hint += " This process has " + setting + ", and the GPUs that it lists are numbered from 0.";
  return hint;
}

}  // namespace devguard
