#include "tools/report/merge/collective_standstill.h"

#include <algorithm>

#include "tools/report/base/text.h"
#include "tools/report/merge/collective_text.h"
#include "tools/schema/rules.h"

namespace devguard::report {
namespace {

constexpr std::size_t kMaxPlacesShown = 8;

struct Waiter {
  const RankHistory* history;
  const RecordedCall* call;  // Null while it waits for the unique id.

  bool is_starting() const { return call == nullptr || call->kind == CallKind::kJoin; }
  const Trace& place() const { return call != nullptr ? place_of(*call) : history->place(history->awaited_place); }
  std::string text() const {
    return call == nullptr ? "for a group's first rank to start its communicator"
           : is_starting() ? "for other ranks to join " + name_of(*call->seat->communicator)
                           : concat("in ", call_text(*call), ", ", position_text(*call));
  }
};

std::vector<Waiter> waiters_of(const Collectives& collectives, const std::vector<Wait>& waits) {
  std::set<std::string> given_keys;
  for (const RankHistory& history : collectives.histories()) {
    for (const auto& [index, member] : history.members) given_keys.insert(member.key);
  }
  std::map<const RankHistory*, const RecordedCall*> unmet;
  for (const Wait& wait : waits) {
    if (wait.counterpart == nullptr) unmet.emplace(wait.call->seat->history, wait.call);
  }
  std::vector<Waiter> waiters;
  for (const RankHistory& history : collectives.histories()) {
    if (!history.is_paused || history.has_several_callers || history.is_partial || history.process.succeeded) continue;
    if (!history.awaited_key.empty()) {
      if (!given_keys.contains(history.awaited_key)) waiters.push_back({&history, nullptr});
      continue;
    }
    if (history.calls.empty()) continue;
    const RecordedCall& last = history.calls.back();
    const Communicator& communicator = *last.seat->communicator;
    const bool awaits_members = last.kind == CallKind::kJoin && std::ssize(communicator.seats) < communicator.size;
    const RecordedCall* call = awaits_members ? &last : unmet[&history];
    if (call != nullptr && call->seat->member->is_blocked) waiters.push_back({&history, call});
  }
  return waiters;
}

CollectiveFinding describe(const std::vector<Waiter>& waiters, const std::vector<int>& ended) {
  const Waiter& first = *std::ranges::find_if(waiters, &Waiter::is_starting);
  const std::string_view rule =
      (ended.empty() ? rule_named("collective-deadlock") : rule_named("collective-mismatch")).id;
  CollectiveFinding found{finding_at(rule, CallKind::kJoin, first.place()), {}};
  Finding& finding = found.finding;
  std::vector<std::pair<const Waiter*, std::vector<int>>> parties;
  std::map<std::pair<std::string, const Trace*>, std::size_t> party_of;
  std::vector<int> ranks;
  for (const Waiter& waiter : waiters) {
    waiter.call != nullptr ? found.calls.push_back(waiter.call) : found.awaiting_ids.push_back(waiter.history);
    const auto [party, is_new] = party_of.try_emplace({waiter.text(), &waiter.place()}, parties.size());
    if (is_new) parties.emplace_back(&waiter, std::vector<int>());
    add_rank(parties[party->second].second, waiter.history->process.rank);
    add_rank(ranks, waiter.history->process.rank);
  }
  for (const auto& [waiter, its_ranks] : parties) {
    if (finding.related.size() == kMaxPlacesShown) break;
    finding.related.push_back(
        {capitalized(ranks_that(its_ranks, "waits ", "wait ") + waiter->text()), waiter->place()});
  }
  finding.details.emplace_back("A communicator starts only once all its ranks have come to it.");
  if (ended.empty()) {
    finding.message = ranks_label(ranks) + " wait for each other, and not at the start of the same communicator";
    finding.hint =
        "Have all ranks use their groups in the same order. Where each rank sends to one and receives from another, "
        "post the two together, or let every second rank receive first.";
  } else {
    finding.message = concat(ranks_that(ranks, "waits", "wait"), " for a communicator to start, but ",
                             ranks_that(ended, "ends", "end"), " without joining it");
    finding.hint = "Have every rank of the group make this call, or none. Look for a condition on the rank around it.";
  }
  return found;
}

}  // namespace

std::optional<CollectiveFinding> find_standstill(const Collectives& collectives, const std::vector<Wait>& waits,
                                                 const std::vector<Process>& processes, const Endings& endings) {
  std::vector<Waiter> waiters = waiters_of(collectives, waits);
  const auto starter = std::ranges::find_if(waiters, &Waiter::is_starting);
  if (starter == waiters.end()) return std::nullopt;
  const Process& sample = starter->history->process;
  std::map<std::pair<std::string, int>, const RankHistory*> histories;
  for (const RankHistory& history : collectives.histories())
    histories[{history.process.host, history.process.pid}] = &history;
  std::set<int> waiting;
  for (const Waiter& waiter : waiters) {
    const Process& process = waiter.history->process;
    if (process.rank < 0 || process.world_size != sample.world_size || !waiting.insert(process.rank).second)
      return std::nullopt;
  }
  std::vector<int> ended;
  for (const Process& process : processes) {
    // One that ended before this job began belongs to an earlier one.
    if (process.rank < 0 || waiting.contains(process.rank) || process.gpus.empty() ||
        (process.exited && process.ended < sample.started && process.parent != sample.parent)) {
      continue;
    }
    const RankHistory* history = histories[{process.host, process.pid}];
    const bool is_recorded = history != nullptr ? history->is_final && !history->is_partial
                                                : std::ranges::none_of(process.gpus, &GpuUse::communicator);
    if (process.world_size != sample.world_size || !endings.was_chosen(process) || !is_recorded) return std::nullopt;
    add_rank(ended, process.rank);
  }
  if (std::ssize(waiting) + std::ssize(ended) != sample.world_size) return std::nullopt;
  return describe(waiters, ended);
}

}  // namespace devguard::report
