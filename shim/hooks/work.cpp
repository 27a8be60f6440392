#include "shim/hooks/work.h"

#include "shim/hooks/tracking.h"
#include "shim/inspect/inspection.h"
#include "shim/output/notices.h"
#include "shim/report/usage.h"
#include "shim/state/current.h"
#include "shim/state/ledger.h"
#include "shim/state/process_state.h"
#include "shim/state/thread_state.h"

namespace devguard {
namespace {

void note_work(Call& call, Owner executor) {
  if (!executor.known()) return;
  if (call.thread.counters->work[executor.device].increment() == 1) {
    note_gpu_opened(call, executor.device);
    log_usage();
  }
  Inspection::run(Moment::kGpuUsed, call, executor);
  auto& capture = call.thread.capture;
  if (capture && !capture->worked_on.known() && capture->owner.device != executor.device) {
    capture->worked_on = executor;
    capture->work = PastCall::of(call);
  }
}

// If such a launch fails, the stream or the function is the fault, and the arguments are beside the point.
bool may_be_refused(const Call& call, Owner executor, Owner current) {
  if (executor != current) return true;
  if (process_state.opened.load(std::memory_order_relaxed) == device_bit(executor.device) &&
      !ledger().has_created_contexts.load(std::memory_order_relaxed)) {
    return false;
  }
  const auto function = ledger().functions.find(call.word(Role::kFunction));
  return function && function->owner.differs_from(executor);
}

}  // namespace

void before_launch(Call& call) {
  if (call.is_from_program()) call.thread.counters->launches.increment();
  if (call.entry.library != Library::kDriver) return;
  call.outermost().launched = call.word(Role::kFunction);
  if (call.outer != nullptr && call.outer->entry.action == Action::kLaunch) call.outer->is_settled = true;
  const Owner current = current_owner(call.thread);
  const Word stream = call.stream();
  // A launch that runs at all runs on its stream's device.
  const Owner executor = stream <= cuda::kPerThreadStream ? current : stream_owner(call.thread, stream);
  if (!call.inside_library && !may_be_refused(call, executor, current)) {
    call.is_settled = true;
    Inspection::run(Moment::kBefore, call, executor);
  }
  note_work(call, executor.known() ? executor : current);
}

void after_launch(Call& call) {
  if (call.inside_library) return;
  if (call.entry.library == Library::kDriver) return Inspection::run(Moment::kBefore, call);
  note_work(call, stream_owner(call.thread, call.stream()));
  notice("this CUDA runtime launches kernels by a route that devguard cannot see, so their arguments are not checked");
}

void before_graph_launch(Call& call) {
  if (call.outer == nullptr) note_work(call, stream_owner(call.thread, call.stream()));
}

void before_compute(Call& call) {
  if (!call.is_from_program()) return;
  call.thread.counters->launches.increment();
  Inspection::run(Moment::kBefore, call);
  const Owner current = current_owner(call.thread);
  if (ledger().handles.find(call.word(Role::kHandle)).value_or(LibraryHandle{}).owner == current)
    note_work(call, current);
}

void before_collective(Call& call) {
  if (!call.is_from_program()) return;
  call.thread.counters->launches.increment();
  const Owner owner = owner_of_communicator(call);
  Inspection::run(Moment::kBefore, call, owner);
  if (!call.reported && ledger().streams.find(call.stream()).value_or(Object{}).owner.differs_from(owner))
    call.thread.grouped_across_devices = GroupedCollective{PastCall::of(call), call.stream(), owner};
  note_work(call, owner);
}

void begin_capture(const Call& call) {
  const Owner owner = call.is_from_program() ? stream_owner(call.thread, call.stream()) : Owner{};
  if (!owner.known()) return;
  call.thread.capture = OpenCapture{call.stream(), owner, call.stack()};
  writable_ledger().capturers.set(call.stream(), reinterpret_cast<Word>(&call.thread));
}

void end_capture(const Call& call) {
  if (call.outer != nullptr) return;
  const auto& capture = call.thread.capture;
  if (call.stream() > cuda::kPerThreadStream) {
    writable_ledger().capturers.erase(call.stream());
  } else if (capture && capture->stream <= cuda::kPerThreadStream) {
    call.thread.capture.reset();
  }
}

void forget_ended_capture(ThreadState& thread) {
  const Word stream = thread.capture ? thread.capture->stream : 0;
  if (stream > cuda::kPerThreadStream && ledger().capturers.find(stream) != reinterpret_cast<Word>(&thread))
    thread.capture.reset();
}

}  // namespace devguard
