// host-pointer: pageable host memory where device memory is needed, or the reverse.
#include "shim/rules/host_pointer.h"

#include "shim/base/hash.h"
#include "shim/inspect/advice.h"
#include "shim/report/reporter.h"
#include "shim/state/driver.h"

namespace devguard {
namespace {

std::string how_to_leave_the_host(const Finding& finding, const Call& call, const Addresses& all) {
  if (all.pageable.position >= 0 && call.entry.roles[all.pageable.position] == Role::kScalar) {
    return "The pointer mode says that scalars are on the device. Put this one there, or set the mode to host.";
  }
  // The GPU may write to it, and a move just before the call would leave the result in a copy.
  return is_from_pytorch(finding.stack)
             ? "Put the tensor on the GPU where it is made: pass `device=other.device`, or add `.to(other.device)` "
               "there."
             : "Copy the data into memory from cudaMalloc, or allocate it with cudaMallocHost or cudaMallocManaged.";
}

void check_pointers(Inspection& inspection) {
  const Call& call = inspection.call();
  const Addresses& all = inspection.addresses();
  if (all.on_device_for_host) {
    inspection.report(violation_by(all, all.on_device_for_host), [&](Finding& finding) {
      const BlamedAddress scalar = blame_address(finding, call, all, all.on_device_for_host);
      finding.message =
          scalar.runner + " reads " + scalar.argument + " on the host, but it points to memory of " + scalar.there;
      finding.hint = "Pass the address of a host variable, or set the pointer mode to device (" +
                     std::string(call.entry.library == Library::kCusparse ? "cusparse" : "cublas") + "SetPointerMode).";
    });
  } else if (all.pageable) {
    // These two are checked only once they have failed, which they do even where the GPU reads pageable memory.
    const bool was_refused = call.entry.action == Action::kQueryPointer || call.entry.action == Action::kFill;
    const bool works_here = !was_refused && driver::reads_pageable_memory(all.executor.device) != false;
    Violation violation = violation_by(all, all.pageable);
    violation.is_note = works_here;
    inspection.report(violation, [&](Finding& finding) {
      finding.message = blame_address(finding, call, all, all.pageable).subject() +
                        " points to pageable host memory, which " +
                        (works_here    ? "this machine's GPUs can read, but many cannot"
                         : was_refused ? "the call does not take"
                                       : "the GPU cannot read");
      finding.hint = how_to_leave_the_host(finding, call, all);
    });
  }
}

DEVGUARD_CHECK("host-pointer", kBefore, check_pointers, Action::kLaunch, Action::kCompute, Action::kCollective);
DEVGUARD_CHECK("host-pointer", kFailed, check_pointers, Action::kFill, Action::kQueryPointer);

}  // namespace

void check_host_fault(std::uintptr_t address, Stack stack) {
  constexpr Rule kRule = rule_named("host-pointer");
  const std::optional<Allocation> allocation = ledger().memory.find(address);
  if (!allocation || allocation->kind == MemoryKind::kShared) return;
  const Whereabouts memory = whereabouts_of(address);
  Finding finding{.rule = std::string(kRule.id), .severity = kRule.severity, .stack = stack};
  blame(finding, "the memory", memory.owner, memory.origin);
  finding.message = "host code follows a pointer to memory of " + name_of(memory.owner);
  finding.details.push_back("The segmentation fault is at byte " + std::to_string(address - allocation->base) +
                            " of an allocation of " + std::to_string(allocation->size) + ".");
  finding.hint = is_from_pytorch(finding.stack) ? "Give the native code a tensor on the CPU: pass tensor.cpu()."
                                                : "Copy the data to the host with cudaMemcpy, or allocate it with "
                                                  "cudaMallocManaged or cudaMallocHost.";
  report(mix_all(hash_text(kRule.id), stack.native, stack.python), finding);
}

}  // namespace devguard
