#include "tools/report/merge/collective_deadlock.h"

#include <algorithm>
#include <span>

#include "tools/report/base/text.h"
#include "tools/report/merge/collective_text.h"
#include "tools/schema/rules.h"

namespace devguard::report {
namespace {

constexpr std::size_t kMaxWaitsShown = 8;

// How much a real NCCL buffers varies, so a send counts as stuck only where a thread was seen to be.
bool has_hung(const std::vector<Wait>& circle, bool is_simulated) {
  bool has_send = false, has_blocked_thread = false;
  for (const Wait& wait : circle) {
    const Seat& seat = *wait.call->seat;
    if (!seat.history->is_paused || (seat.history->process.succeeded && !is_simulated)) return false;
    has_send |= wait.call->kind == CallKind::kSend;
    has_blocked_thread |= seat.member->is_blocked;
  }
  return is_simulated || has_blocked_thread || !has_send;
}

std::string advice_on(const std::vector<Wait>& circle) {
  const auto is_message = [](const Wait& wait) { return wait.call->is_point_to_point(); };
  if (std::ranges::none_of(circle, is_message))
    return "Make the collectives of different groups in the same order on every rank, and let no rank skip one.";
  if (!std::ranges::all_of(circle, is_message))
    return "Have each send and its receive on the same side of the collective in both ranks.";
  return concat("Post the sends and receives together, ",
                place_of(*circle.front().call).site.python ? "with torch.distributed.batch_isend_irecv"
                                                           : "between ncclGroupStart and ncclGroupEnd",
                ", or let one rank of each pair receive first and the other send first.");
}

}  // namespace

std::optional<CollectiveFinding> find_deadlock(const std::vector<Wait>& circle, bool is_simulated) {
  if (circle.empty() || !has_hung(circle, is_simulated)) return std::nullopt;
  std::vector<const RecordedCall*> calls;
  std::vector<int> ranks;
  for (const Wait& wait : circle) {
    calls.push_back(wait.call);
    add_rank(ranks, wait.call->seat->label);
  }
  CollectiveFinding found = finding_at(rule_named("collective-deadlock").id, calls);
  Finding& finding = found.finding;
  std::vector<std::string> steps;
  for (const Wait& wait : std::span(circle).first(std::min(circle.size(), kMaxWaitsShown))) {
    const RecordedCall& call = *wait.call;
    const int rank = call.seat->label;
    if (steps.size() < 2) {
      steps.push_back(
          concat("rank ", rank, " in ", name_of(call.kind), " on communicator ", call.seat->communicator->number));
    }
    finding.related.push_back({concat("Rank ", rank, " waits for rank ", wait.on->label, " in ", call_text(call), ", ",
                                      position_text(call), ','),
                               place_of(call)});
    const std::string line = wait.counterpart != nullptr ? line_text(*wait.counterpart) : "";
    if (!line.empty()) {
      finding.details.push_back(concat("Rank ", wait.on->label, " has made the matching ",
                                       name_of(wait.counterpart->kind), " at ", line,
                                       ", but it is queued behind that rank's own wait."));
    }
  }
  finding.message = concat(ranks_that(ranks, "waits for itself: ", "wait for each other: "), join(steps, ", "),
                           circle.size() > steps.size() ? ", and so on in a circle" : "");
  finding.hint = advice_on(circle);
  return found;
}

}  // namespace devguard::report
