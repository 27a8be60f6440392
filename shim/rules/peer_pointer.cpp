// peer-pointer: all of a call's data is on another device, and it works only because peer access is on.
#include "shim/inspect/advice.h"

namespace devguard {
namespace {

void check_pointers(Inspection& inspection) {
  const Call& call = inspection.call();
  const Addresses& all = inspection.addresses();
  if (!all.on_peer || all.has_local_data || all.pageable || all.unreachable_if_used) return;
  inspection.report(violation_by(all, all.on_peer), [&](Finding& finding) {
    const BlamedAddress data = blame_address(finding, call, all, all.on_peer);
    finding.message = data.runner + " runs on " + data.here +
                      ", but all its data is on another device: " + data.argument + " is on " + data.there;
    finding.details.push_back("It works only because peer access is on, and it is not ordered with the work of " +
                              data.there + ".");
    finding.hint = how_to_mend_its_thread(finding, call, data.owner, all.executor);
    const Home home = choose_home(call, all.executor, data.owner, all.on_peer);
    if (finding.hint.empty() && home.device == all.executor) {
      finding.hint = how_to_gather(finding, call, home, all.on_peer.address) + ".";
    } else if (finding.hint.empty()) {
      finding.hint = how_to_select(finding, call, data.owner, all.executor) +
                     (call.is_cuda() ? "." : ", and use a handle that was made there.");
      offer_guard(finding, call, home);
    }
    add_device_choice(finding, call);
  });
}

DEVGUARD_CHECK("peer-pointer", kBefore, check_pointers, Action::kLaunch, Action::kCompute);

}  // namespace
}  // namespace devguard
