// foreign-stream: a stream of one context used with another. Where the documents leave that open, a failure decides.
#include "shim/inspect/advice.h"
#include "shim/state/current.h"

namespace devguard {
namespace {

// The stream's record, if it is known to belong to a context other than `user`.
std::optional<Object> foreign_stream(Word stream, Owner user) {
  const auto record = ledger().streams.find(stream);
  return record && record->owner.differs_from(user) ? record : std::nullopt;
}

void blame_stream(Finding& finding, const Object& stream) {
  if (finding.argument.empty()) finding.argument = "the stream";
  blame(finding, "the stream", stream.owner, stream.origin);
}

std::string advice_for(Finding& finding, const Call& call, Owner owner, Owner current) {
  const Home home = choose_home(call, current, owner);
  const std::string here = name_or_role(current, "the current device");
  const std::string select = how_to_select(finding, call, owner, current);
  if (home.device == owner) {
    return select + and_gather(finding, call, home) + " If the work belongs on " + here +
           ", it needs a stream and memory of that device.";
  }
  return "Use a stream that was made on " + here + and_gather(finding, call, home) +
         " A stream stays with the device that was current when it was made. If the work belongs on " +
         name_or_role(owner, "the stream's device") + ": " + select + ".";
}

void check_against_current(Inspection& inspection) {
  const Call& call = inspection.call();
  const Owner current = current_owner(call.thread);
  const auto stream = foreign_stream(call.stream(), current);
  if (!stream) return;
  const Word function = call.outermost().launched;
  const Kernel* kernel = function != 0 ? &kernel_of(function) : nullptr;
  inspection.report({stream->owner, current, call.position(Role::kStream), kernel}, [&](Finding& finding) {
    blame_stream(finding, *stream);
    finding.message = (kernel != nullptr ? runner_of(call, kernel) : finding.call) + " was given a stream of " +
                      name_of(stream->owner) + " while " + name_of(current) + " is current";
    if (call.status == cuda::kSuccess)
      finding.details.push_back("CUDA accepted the launch and ran it on " + name_of(stream->owner) +
                                ", but it has no data there. Before CUDA 13 it fails.");
    finding.hint = how_to_mend_its_thread(finding, call, stream->owner, current);
    if (finding.hint.empty()) finding.hint = advice_for(finding, call, stream->owner, current);
    add_device_choice(finding, call);
  });
}

void check_refused_call(Inspection& inspection) {
  if (cuda::blames_an_object(inspection.call().status)) check_against_current(inspection);
}

// The Programming Guide forbids a runtime launch into another device's stream, but CUDA 13 is said to run it there.
// That is taken as meant, unless the kernel's data is all the current device's, or it takes no addresses and so works
// on the other device's copy of its variables.
void check_accepted_launch(Inspection& inspection) {
  const Call& call = inspection.call();
  if (call.outer == nullptr || call.stream() <= cuda::kPerThreadStream) return;
  const Owner current = current_owner(call.thread);
  if (inspection.executor().device == current.device) return;
  const Addresses& all = inspection.addresses();
  if (all.kernel == nullptr || all.has_local_data) return;
  const AddressArgument& data = all.unreachable ? all.unreachable : all.unreachable_if_used;
  if (data ? whereabouts_of(data.address).owner == current : all.kernel->has_offsets && all.kernel->parameters.empty())
    check_against_current(inspection);
}

void check_pair(Inspection& inspection, Word stream_handle, Owner holder, const PastCall* past_call = nullptr) {
  const auto stream = foreign_stream(stream_handle, holder);
  if (!stream) return;
  const Entry& entry = past_call != nullptr ? *past_call->entry : inspection.call().entry;
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): it is a number, and may be -1.
  const int position = entry.positions[static_cast<int>(Role::kStream)];
  inspection.report({.owner = stream->owner, .executor = holder, .position = position, .past_call = past_call},
                    [&](Finding& finding) {
                      const std::string kind = entry.library == Library::kNccl ? "communicator" : "handle";
                      blame_stream(finding, *stream);
                      finding.message = finding.call + " has a " + kind + " of " + name_of(holder) +
                                        ", but a stream of " + name_of(stream->owner);
                      finding.hint =
                          "Make the stream and the " + kind + " with the same device current, one pair per device.";
                    });
}

// cuDNN documents the error. For cuBLAS the outcome of the next compute call decides.
void check_setting(Inspection& inspection) {
  const Call& call = inspection.call();
  if (call.entry.library == Library::kCudnn) check_pair(inspection, call.stream(), inspection.executor());
}

void check_library_call(Inspection& inspection) {
  const Call& call = inspection.call();
  const Word stream = call.has(Role::kStream)
                          ? call.stream()
                          : ledger().handles.find(call.word(Role::kHandle)).value_or(LibraryHandle{}).stream;
  check_pair(inspection, stream, inspection.executor());
}

// NCCL gives the result of grouped operations at the group's end.
void check_group(Inspection& inspection) {
  if (const auto& grouped = inspection.call().thread.grouped_across_devices)
    check_pair(inspection, grouped->stream, grouped->owner, &grouped->call);
}

DEVGUARD_CHECK("foreign-stream", kBefore, check_setting, Action::kSetStream);
DEVGUARD_CHECK("foreign-stream", kBefore, check_accepted_launch, Action::kLaunch);
DEVGUARD_CHECK("foreign-stream", kFailed, check_refused_call, Action::kLaunch, Action::kFill);
DEVGUARD_CHECK("foreign-stream", kFailed, check_library_call, Action::kCompute, Action::kCollective);
DEVGUARD_CHECK("foreign-stream", kFailed, check_group, Action::kEndGroup);

}  // namespace
}  // namespace devguard
