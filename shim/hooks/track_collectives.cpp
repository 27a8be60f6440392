#include "shim/hooks/tracking.h"
#include "shim/report/collective_log.h"
#include "shim/state/collective_history.h"
#include "shim/state/current.h"
#include "shim/state/stream_marks.h"

namespace devguard {

void before_nccl_call(const Call& call) {
  if (call.outer != nullptr) return;
  switch (call.entry.action) {
    case Action::kCollective: return collectives::add_operation(call, owner_of_communicator(call).device);
    case Action::kSplitCommunicator: return collectives::add_split(call);
    case Action::kFinishCommunicator:
    case Action::kDestroyCommunicator: return collectives::add_leave(call);
    case Action::kCreateCommunicator:
      if (call.number(Role::kRankCount) < 2) return;
      collectives::add_join(call, current_owner(call.thread).device);
      return watch_collectives();
    case Action::kCreateCommunicators: collectives::add_joins(call); return watch_collectives();
    default: return;
  }
}

void after_nccl_call(const Call& call, bool has_succeeded) {
  const Action action = call.entry.action;
  if (call.outer != nullptr || (action == Action::kCollective && has_succeeded)) return;
  if (action == Action::kDestroyCommunicator) {
    collectives::add_end(call);
    if (!collectives::progress().has_live_member) log_collectives();
    return;
  }
  has_succeeded ? collectives::take_handles() : collectives::withdraw(call);
  if (action == Action::kEndGroup) collectives::add_end(call);
}

void record_stream_order(const Call& call) {
  if (!collectives::follows_streams.load(std::memory_order_relaxed) || !call.is_from_program()) return;
  const bool is_default = call.has(Role::kStream) && call.stream() <= cuda::kPerThreadStream;
  collectives::follow_marks(call, is_default ? current_owner(call.thread).device : 0);
}

}  // namespace devguard
