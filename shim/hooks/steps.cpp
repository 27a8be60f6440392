#include "shim/hooks/steps.h"

#include "shim/base/options.h"
#include "shim/hooks/tracking.h"
#include "shim/hooks/work.h"
#include "shim/inspect/inspection.h"
#include "shim/report/memory_use.h"
#include "shim/report/usage.h"
#include "shim/rules/unfinished_copy.h"
#include "shim/state/descriptors.h"
#include "shim/state/device_choices.h"
#include "shim/state/kernels.h"
#include "shim/state/order.h"
#include "shim/state/process_state.h"
#include "shim/state/thread_state.h"

namespace devguard {
namespace {

void retire_memory(const Call& call) {
  const Word address = call.word(Role::kPointer);
  const bool is_range = call.entry.action == Action::kUnmap;
  if (const auto freed = ledger().memory.find(address)) {
    if (freed->is_pinned != 0) {
      forget_unfinished_copies();
      forget_host_writes(freed->base);
    }
    count_release(*freed, is_range ? call.word(Role::kSize) : freed->size);
  }
  writable_ledger().memory.erase_overlapping(address, is_range ? call.word(Role::kSize) : 1);
}

void retire(const Call& call) {
  Ledger& all = writable_ledger();
  switch (call.entry.action) {
    case Action::kFree:
    case Action::kUnmap: retire_memory(call); break;
    case Action::kDestroyStream: all.streams.erase(call.word(Role::kStream)); break;
    case Action::kDestroyEvent:
      all.events.erase(call.word(Role::kEvent));
      order::forget_event(call.word(Role::kEvent));
      break;
    case Action::kDestroyHandle: all.handles.erase(call.word(Role::kHandle)); break;
    case Action::kDestroyDescriptor: erase_descriptor(call.word(Role::kDescriptor)); break;
    case Action::kDestroyCommunicator: retire_communicator(call); break;
    case Action::kDestroyContext:
    case Action::kResetDevice:
      forget_unfinished_copies();
      retire_context(call);
      break;
    case Action::kReleaseDevice: forget_samples(); break;
    case Action::kUnload: forget_kernels(); break;
    default: break;
  }
}

void record(Call& call) {
  switch (call.entry.action) {
    case Action::kSetDevice:
    case Action::kSetContext: record_device_choice(call); break;
    case Action::kSetValidDevices: writable_ledger().default_device_changed.store(true); break;
    case Action::kUseDevice: record_device_use(call); break;
    case Action::kCreateContext: record_context(call); break;
    case Action::kReleaseDevice: record_device_release(call); break;
    case Action::kEnablePeer:
    case Action::kDisablePeer: record_peer_access(call); break;
    case Action::kSynchronizeDevice:
      if (call.word(Role::kContext) == 0) owner_of_new_object(call);
      break;
    case Action::kAllocate:
    case Action::kAllocatePitched:
    case Action::kAllocateShared:
    case Action::kAllocateFromPool:
    case Action::kRegisterHost:
    case Action::kOpenIpc:
    case Action::kGetSymbol:
    case Action::kMap: record_allocation(call); break;
    case Action::kSetAccess: record_access(call); break;
    case Action::kChangePool: writable_ledger().memory.touch(); break;
    case Action::kCreateStream:
    case Action::kCreateContextStream:
    case Action::kCreateEvent: record_stream_or_event(call); break;
    case Action::kGetFunction:
    case Action::kGetKernel: record_function(call); break;
    case Action::kUnload: forget_kernels(); break;
    case Action::kLaunch: after_launch(call); break;
    case Action::kCopy:
      if (!process_state.has_copied.exchange(true)) log_usage();
      break;
    case Action::kBeginCapture: begin_capture(call); break;
    case Action::kCreateHandle: record_handle(call); break;
    case Action::kCreatePlan:
    case Action::kMakePlan: record_plan(call); break;
    case Action::kSetArrays: record_arrays(call); break;
    case Action::kSetStream:
    case Action::kSetWorkspace:
    case Action::kSetPointerMode: record_handle_setting(call); break;
    case Action::kResetDescriptor:
    case Action::kSetAttribute: record_descriptor(call); break;
    case Action::kRecordEvent:
    case Action::kStreamWait:
    case Action::kDestroyEvent:
    case Action::kDestroyStream: record_stream_order(call); break;
    case Action::kCreateCommunicator:
    case Action::kCreateCommunicators: record_communicators(call); break;
    default: break;
  }
}

void inspect_failure(Call& call, Moment moment) {
  if (!call.is_from_program()) return;
  Inspection::run(moment, call);
  if (call.reported) call.thread.failure_reported_at = call.thread.counters->calls.value();
}

void after_failure(Call& call) {
  const Action action = call.entry.action;
  if (action == Action::kEnablePeer && call.status == cuda::kPeerAccessAlreadyEnabled) return record_peer_access(call);
  if (action == Action::kCreateCommunicator) abandon_communicator();
  if (call.is_cuda() && call.status == cuda::kOutOfMemory) process_state.ran_out_of_memory = true;
  if (action == Action::kEndCapture) order::follow(call);
  inspect_failure(call, Moment::kFailed);
}

void after_success(Call& call) {
  if (!process_state.initializing.load(std::memory_order_relaxed)) record_initialization(call);
  call.thread.may_take_shortcuts =
      process_state.initializing.load(std::memory_order_relaxed) && !options().no_shortcuts && !options().races;
  if (!call.is_settled) record(call);
  after_ordered_call(call);
  if (!call.is_from_program()) return;
  follow_choices(call);
  Inspection::run(Moment::kSucceeded, call);
  Inspection::run(Moment::kDone, call);
}

bool succeeded(const Call& call) {
  return call.status == cuda::kSuccess ||
         (call.entry.library == Library::kNccl && call.status == cuda::kNcclInProgress);
}

}  // namespace

void before_call(Call& call) {
  // The driver is no longer usable there, not even for questions.
  if (process_state.forked_after_initializing) return;
  forget_ended_capture(call.thread);
  before_ordered_call(call);
  if (call.entry.library == Library::kNccl) before_nccl_call(call);
  switch (call.entry.action) {
    case Action::kLaunch: return before_launch(call);
    case Action::kLaunchGraph: return before_graph_launch(call);
    case Action::kCompute: return before_compute(call);
    case Action::kCollective: return before_collective(call);
    case Action::kCreateCommunicator: return before_creating_communicator(call);
    case Action::kSetUpFunction:
      if (call.has(Role::kFunction)) call.outermost().launched = call.word(Role::kFunction);
      break;
    case Action::kStartGroup:
      if (call.thread.open_groups++ == 0) call.thread.grouped_across_devices.reset();
      break;
    case Action::kEndGroup:
      if (call.thread.open_groups > 0) --call.thread.open_groups;
      break;
    default: break;
  }
  if (call.is_from_program()) Inspection::run(Moment::kBefore, call);
  retire(call);
}

void after_call(Call& call) {
  if (process_state.forked_after_initializing) {
    if (!succeeded(call)) inspect_failure(call, Moment::kFailedAfterFork);
    return;
  }
  if (call.entry.library == Library::kNccl) after_nccl_call(call, succeeded(call));
  succeeded(call) ? after_success(call) : after_failure(call);
  if (call.entry.action == Action::kEndCapture) end_capture(call);
}

}  // namespace devguard
