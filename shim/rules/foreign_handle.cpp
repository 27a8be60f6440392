// foreign-handle: a library's handle used with another context current. NCCL is exempt, because it switches by itself.
#include "shim/inspect/advice.h"
#include "shim/state/current.h"

namespace devguard {
namespace {

std::string advice_for(Finding& finding, const Call& call, Owner owner, Owner current) {
  const Home home = choose_home(call, current, owner);
  const std::string select = how_to_select(finding, call, owner, current);
  if (home.device == owner) {
    return select + and_gather(finding, call, home) + " If the work belongs on " +
           name_or_role(current, "the current device") +
           ", it needs a handle and memory of that device: keep one handle per device.";
  }
  return "A handle stays with the device that was current when it was made: keep one per device, create each after "
         "selecting its device" +
         and_gather(finding, call, home) + " If the work belongs on " + name_or_role(owner, "the handle's device") +
         ": " + select + ".";
}

void check_handle(Inspection& inspection) {
  const Call& call = inspection.call();
  const LibraryHandle handle = ledger().handles.find(call.word(Role::kHandle)).value_or(LibraryHandle{});
  const Owner current = current_owner(call.thread);
  if (!handle.owner.differs_from(current)) return;
  inspection.report({handle.owner, current, call.position(Role::kHandle)}, [&](Finding& finding) {
    const std::string there = name_of(handle.owner);
    blame(finding, "the handle", handle.owner, handle.origin);
    finding.message = finding.call + " uses a handle of " + there + " while " + name_of(current) + " is current";
    finding.hint = how_to_mend_its_thread(finding, call, handle.owner, current);
    if (finding.hint.empty()) finding.hint = advice_for(finding, call, handle.owner, current);
    add_device_choice(finding, call);
  });
}

DEVGUARD_CHECK("foreign-handle", kBefore, check_handle, Action::kCompute);

}  // namespace
}  // namespace devguard
