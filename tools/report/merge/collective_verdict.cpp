#include "tools/report/merge/collective_verdict.h"

#include <algorithm>

#include "tools/report/base/text.h"
#include "tools/report/merge/collective_deadlock.h"
#include "tools/report/merge/collective_mismatch.h"
#include "tools/report/merge/collective_standstill.h"
#include "tools/report/merge/collective_text.h"

namespace devguard::report {
namespace {

constexpr std::size_t kMaxWaits = 8;
constexpr std::size_t kMaxTables = 8;
constexpr std::size_t kMaxColumns = 16;
constexpr std::int64_t kRowsBefore = 5;
constexpr std::int64_t kRowsAfter = 2;

void add_to_table(const CollectiveFinding& found, FindingTable& table) {
  const Finding& finding = found.finding;
  FindingTable::Entry* entry = table.entry(finding.fingerprint, table.suppression_of(finding), finding.severity);
  if (entry == nullptr) return;
  const RankHistory& history = found.calls.empty() ? *found.awaiting_ids.front() : *found.calls.front()->seat->history;
  entry->from_merge = true;
  if (entry->wants_words(finding.severity, history.time))
    table.set_words(*entry, finding, history.time, history.process.folder);
  entry->reached.add(table.job_of(history.process.run), "", finding.severity, history.time);
  entry->add(finding.severity, 1, history.time, -1);
  for (const RecordedCall* call : found.calls) add_rank(entry->ranks, call->seat->label);
  for (const RankHistory* waiter : found.awaiting_ids) add_rank(entry->ranks, waiter->process.rank);
}

// Says who was waiting for whom, where nobody is to blame: the other rank may only have been slow, or have crashed.
void add_waits(const Collectives& collectives, const std::vector<Wait>& waits, JobReport& report) {
  struct Waiters {
    const RecordedCall* call;
    std::vector<int> ranks;
    std::set<int> awaited;
  };
  std::map<std::tuple<int, std::int64_t, int>, Waiters> by_call;
  const auto waiters_in = [&](const RecordedCall& call) -> Waiters& {
    const std::tuple key(call.seat->communicator->number, call.number, call.is_point_to_point() ? call.seat->rank : -1);
    Waiters& waiters = by_call.try_emplace(key, Waiters{&call, {}, {}}).first->second;
    add_rank(waiters.ranks, call.seat->label);
    return waiters;
  };
  for (const Wait& wait : waits) {
    const RankHistory &own = *wait.call->seat->history, &other = *wait.on->history;
    if (!own.is_paused || own.process.succeeded || wait.counterpart != nullptr || !other.is_current()) continue;
    waiters_in(*wait.call).awaited.insert(wait.on->label);
  }
  // Ranks that have not joined have no seat, and neither have those whose logs are elsewhere.
  for (const RankHistory& history : collectives.histories()) {
    if (history.calls.empty() || !history.is_paused || history.process.succeeded) continue;
    const RecordedCall& last = history.calls.back();
    const Communicator& communicator = *last.seat->communicator;
    if (last.kind == CallKind::kJoin && last.seat->member->is_blocked &&
        std::ssize(communicator.seats) < communicator.size)
      waiters_in(last);
  }
  for (const auto& [key, waiters] : by_call) {
    if (report.waits.size() == kMaxWaits) break;
    const std::string line = line_text(*waiters.call);
    const std::vector<int> awaited(waiters.awaited.begin(), waiters.awaited.end());
    report.waits.push_back(concat(capitalized(ranks_that(waiters.ranks, "was", "were")), " waiting in ",
                                  call_text(*waiters.call), line.empty() ? "" : " at ", line, ", ",
                                  position_text(*waiters.call), ", for ",
                                  awaited.empty() ? "ranks that are not seen to join" : ranks_label(awaited), '.'));
  }
}

// `marked` is the number of the first collective that differs or is missing, or -1.
CollectiveTable table_of(const Communicator& communicator, std::int64_t marked) {
  std::int64_t last = 0;
  for (const auto& [rank, seat] : communicator.seats) last = std::max(last, seat.member->made - 1);
  if (marked >= 0) last = std::min(last, marked + kRowsAfter);
  CollectiveTable table{
      name_of(communicator), std::max<std::int64_t>((marked >= 0 ? marked : last) - kRowsBefore, 0), marked, {}};
  for (const auto& [rank, seat] : communicator.seats) {
    CollectiveColumn column;
    for (std::int64_t number = table.first; number <= last; ++number) {
      const RecordedCall* call = numbered(seat.collectives, number);
      const bool is_missing = number >= seat.member->made && !seat.member->is_lost && seat.history->is_current();
      column.calls.push_back(call != nullptr ? call_text(*call) : is_missing ? "not made" : "not recorded");
      column.lines.push_back(call != nullptr ? line_text(*call) : "");
    }
    auto same = std::ranges::find_if(table.columns, [&](const CollectiveColumn& other) {
      return other.calls == column.calls && other.lines == column.lines;
    });
    if (same == table.columns.end() && table.columns.size() == kMaxColumns) continue;
    add_rank((same != table.columns.end() ? *same : table.columns.emplace_back(std::move(column))).ranks, seat.label);
  }
  return table;
}

void add_tables(const Collectives& collectives, const std::vector<const RecordedCall*>& suspects, JobReport& report) {
  std::map<const Communicator*, std::int64_t> marks;
  for (const RecordedCall* call : suspects) {
    if (call->is_point_to_point()) continue;
    std::int64_t& mark = marks.try_emplace(call->seat->communicator, call->number).first->second;
    mark = std::min(mark, call->number);
  }
  for (const bool wants_marked : {true, false}) {
    for (const Communicator& communicator : collectives.communicators()) {
      const auto mark = marks.find(&communicator);
      const bool is_used =
          std::ranges::any_of(communicator.seats, [](const auto& seat) { return seat.second.member->made > 1; });
      if (report.collectives.size() == kMaxTables) return;
      if (wants_marked ? mark != marks.end() : mark == marks.end() && is_used)
        report.collectives.push_back(table_of(communicator, wants_marked ? mark->second : -1));
    }
  }
}

}  // namespace

void judge_collectives(Collectives& collectives, JobReport& report, FindingTable& table) {
  if (collectives.histories().empty()) return;
  collectives.line_up(report.processes);
  const Endings endings(report);
  std::vector<CollectiveFinding> findings = find_mismatches(collectives, endings);
  std::vector<const RecordedCall*> suspects;
  if (findings.empty()) {
    const Replay played = replay(collectives);
    auto hang = find_deadlock(played.circle, report.simulated.has_value());
    if (!hang) hang = find_standstill(collectives, played.waits, report.processes, endings);
    if (hang) {
      findings.push_back(std::move(*hang));
    } else if (report.command_status.value_or(0) != 0 || report.crashed) {
      add_waits(collectives, played.waits, report);
      for (const Wait& wait : played.waits) {
        if (!report.waits.empty() && wait.counterpart == nullptr) suspects.push_back(wait.call);
      }
    }
  }
  for (const CollectiveFinding& found : findings) {
    add_to_table(found, table);
    for (const RecordedCall* call : found.calls) {
      suspects.push_back(call);
      const RankHistory& history = *call->seat->history;
      const bool is_stuck = call->seat->member->is_blocked || found.finding.rule != "collective-mismatch";
      if (is_stuck && history.is_paused && !history.process.exited) report.stuck_processes.insert(history.process.pid);
    }
    for (const RankHistory* waiter : found.awaiting_ids) report.stuck_processes.insert(waiter->process.pid);
  }
  add_tables(collectives, suspects, report);
}

}  // namespace devguard::report
