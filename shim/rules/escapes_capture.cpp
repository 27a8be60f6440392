// escapes-capture: work that belongs to a graph capture goes to the default stream, which is never captured.
#include <algorithm>

#include "shim/inspect/accesses.h"
#include "shim/inspect/advice.h"
#include "shim/state/current.h"
#include "shim/state/current_stream.h"
#include "shim/tensors/tensor_blocks.h"

namespace devguard {
namespace {

// Other work may well run beside a capture, such as a library's set-up of its own tables.
bool belongs_to_capture(const Access& access, const OpenCapture& capture) {
  if (capture.written.contains(access.argument.address)) return true;
  return pytorch::find_tensor_block(access.argument.address) &&
         pytorchs_current_stream(capture.owner) == capture.stream;
}

void check_work(Inspection& inspection) {
  const Call& call = inspection.call();
  auto& capture = call.thread.capture;
  if (!capture || current_owner(call.thread) != capture->owner) return;
  const Word stream =
      call.has(Role::kHandle) && !call.has(Role::kStream)
          ? ledger().handles.find(call.word(Role::kHandle)).value_or(LibraryHandle{.stream = capture->stream}).stream
          : call.stream();
  const Accesses accesses = accesses_of(call);
  if (stream == capture->stream) {
    for (const Access& access : accesses.list) {
      if (access.writes) capture->written.insert(access.argument.address);
    }
  }
  // In a per-thread variant of the call, stream 0 may be the one that is captured.
  if (stream >= cuda::kPerThreadStream || capture->stream <= cuda::kPerThreadStream) return;
  const auto used =
      std::ranges::find_if(accesses.list, [&](const Access& each) { return belongs_to_capture(each, *capture); });
  if (used == accesses.list.end()) return;
  inspection.report({capture->owner, capture->owner, used->argument.position, accesses.kernel}, [&](Finding& finding) {
    blame(finding, "the capture", capture->owner, capture->begun);
    finding.message = runner_of(call, accesses.kernel) +
                      " goes to the default stream, while its thread captures a graph that uses the same memory";
    finding.details.emplace_back("It is not in the graph. It runs once, before the captured work, and in no replay.");
    finding.hint = dialect_of(finding.stack) >= Dialect::kPyTorch ? how_to_use_current_stream(finding.stack)
                                                                  : "Give it the stream that is being captured.";
  });
}

DEVGUARD_CHECK("escapes-capture", kBefore, check_work, Action::kLaunch, Action::kCompute, Action::kCopy, Action::kFill);

}  // namespace
}  // namespace devguard
