// foreign-pointer: memory of a device that the executing one cannot reach, or that the library does not allow.
#include "shim/inspect/advice.h"
#include "shim/state/deferred_device.h"

namespace devguard {
namespace {

const char* how_to_grant_access(MemoryKind kind) {
  switch (kind) {
    case MemoryKind::kPool: return "Peer access does not cover pool memory: that takes cudaMemPoolSetAccess.";
    case MemoryKind::kMapped: return "Peer access does not cover mapped memory: that takes cuMemSetAccess.";
    case MemoryKind::kSymbol:
      return "Each device has its own copy of a __device__ variable: get its address once per device.";
    default: return nullptr;
  }
}

void describe_buffer(Finding& finding, const BlamedAddress& buffer) {
  finding.message = buffer.runner + " has a communicator of " + buffer.here + ", but " + buffer.argument +
                    " is memory of " + buffer.there;
  finding.hint =
      "Allocate the buffer on the device that was current when the communicator was made. NCCL does not "
      "support another device's memory, even with peer access.";
}

void advise(Finding& finding, const Call& call, const Addresses& all, const AddressArgument& argument, Owner owner) {
  finding.hint = how_to_mend_its_thread(finding, call, owner, all.executor);
  if (!finding.hint.empty()) return;
  const std::string here = name_or_role(all.executor, "the device that runs the call");
  const std::string there = name_or_role(owner, "the device that owns it");
  const Home home = choose_home(call, all.executor, owner, argument);
  const std::string select = how_to_select(finding, call, owner, all.executor) +
                             (call.is_cuda() ? "" : ", and use a handle that was made there");
  if (home.device == all.executor) {
    finding.hint = how_to_gather(finding, call, home, argument.address) + ". If the work belongs on " + there + ": " +
                   select + (all.has_local_data ? ", and allocate the other arguments on that device too." : ".");
    return;
  }
  finding.hint = select + and_gather(finding, call, home) + " If it is meant to run on " + here +
                 ", give it memory of that device: a buffer that is cached needs one copy per device.";
  if (!all.has_local_data) offer_guard(finding, call, home);
}

void describe(Finding& finding, const Call& call, const Addresses& all, const AddressArgument& argument) {
  const BlamedAddress pointer = blame_address(finding, call, all, argument);
  if (call.entry.action == Action::kCollective) return describe_buffer(finding, pointer);
  if (const char* advice = how_to_grant_access(whereabouts_of(argument.address).kind))
    finding.details.emplace_back(advice);
  if (pointer.owner == all.executor) {
    finding.message =
        pointer.subject() + " points to mapped memory that " + pointer.here + " was never given access to";
    finding.hint = "Call cuMemSetAccess for the range after cuMemMap, for its own device too.";
  } else {
    finding.message =
        pointer.subject() + " points to memory of " + pointer.there + ", which " + pointer.here + " cannot reach";
    advise(finding, call, all, argument, pointer.owner);
  }
  if (call.entry.action == Action::kQueryPointer) {
    finding.details.emplace_back("Triton's \"cpu tensor?\" misleads: the tensor is on a GPU, but not the current one.");
  }
  add_device_choice(finding, call);
}

// A word that may be stale counts only if the launch has no usable data at all. docs/reference/rules.md says why.
void check_pointers(Inspection& inspection) {
  const Addresses& all = inspection.addresses();
  const bool has_other_data = all.has_local_data || all.on_peer || all.pageable;
  const AddressArgument& argument = all.unreachable || has_other_data ? all.unreachable : all.unreachable_if_used;
  if (!argument) return;
  inspection.report(violation_by(all, argument),
                    [&](Finding& finding) { describe(finding, inspection.call(), all, argument); });
}

// Whether Triton refuses an unguarded launch depends on what ran before it, such as other tests. The verdict must not.
void check_accepted_triton_launch(Inspection& inspection) {
  const Call& call = inspection.call();
  if (!pytorch_defers_first_device(call)) return;
  const Addresses all = survey_addresses(call, Owner::primary(0));
  if (!all.unreachable) return;
  inspection.report(violation_by(all, all.unreachable), [&](Finding& finding) {
    const BlamedAddress pointer = blame_address(finding, call, all, all.unreachable);
    finding.message = pointer.runner + " is launched for " + pointer.here + ", PyTorch's current device, but " +
                      pointer.argument + " points to memory of " + pointer.there;
    finding.details.push_back("It works only while nothing has used " + pointer.here +
                              ". After that, the same launch fails.");
    finding.hint = "Make " + name_or_role(pointer.owner, "the device that owns it") +
                   " current around the call: `with torch.cuda.device(tensor.device):`.";
  });
}

DEVGUARD_CHECK("foreign-pointer", kSucceeded, check_accepted_triton_launch, Action::kQueryPointer);
DEVGUARD_CHECK("foreign-pointer", kBefore, check_pointers, Action::kLaunch, Action::kCompute, Action::kCollective);
DEVGUARD_CHECK("foreign-pointer", kFailed, check_pointers, Action::kFill, Action::kQueryPointer);

}  // namespace
}  // namespace devguard
