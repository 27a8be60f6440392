#include "tools/report/merge/log_endings.h"

#include <algorithm>

#include "tools/report/base/text.h"

namespace devguard::report {
namespace {

// The latest log of each host and process id.
using LatestLogs = std::map<std::pair<std::string_view, int>, const Process*>;

// What became of a worker is for the process that started it to judge.
bool has_crashed(const Process& process, const LatestLogs& latest, const LogEndings& endings) {
  if (!process.starter.empty())
    return endings.unfinished_starters.contains(process.starter) &&
           !endings.succeeded_starters.contains(process.starter);
  const auto parent = latest.find({process.host, process.parent});
  const bool has_logged_parent = parent != latest.end() && parent->second->pid >= 0;
  if (has_logged_parent && (process.rank < 0 || process.rank == parent->second->rank)) return false;
  // As when a script counts the GPUs and calls `exec`. A container gives each of its runs the same ids.
  const bool was_replaced =
      !process.exited && !process.did_work && latest.at({process.host, process.pid})->started > process.started;
  return !process.succeeded && !was_replaced;
}

}  // namespace

void add_gap_for_outliving(const Process& process, JobReport& report) {
  if (!process.gpus.empty())
    report.add_gap(concat("Process ", process.pid, " outlived the command, and still uses a GPU."));
}

void judge_endings(const LogEndings& endings, JobReport& report, FindingTable& table) {
  LatestLogs latest;
  for (const Process& process : report.processes) {
    const Process*& known = latest[{process.host, process.pid}];
    if (known == nullptr || known->started < process.started) known = &process;
  }
  std::map<std::string_view, std::int64_t> records;
  for (const Process& process : report.processes) {
    records[process.run] += process.records;
    if (const auto run = endings.runs.find(process.run); run != endings.runs.end()) {
      if (!process.exited && run->second.still_running.contains(process.pid)) add_gap_for_outliving(process, report);
    } else if (has_crashed(process, latest, endings)) {
      report.crashed = true;
      table.add_failure(table.job_of(process.run));
    } else if (!process.starter.empty() && !endings.succeeded_starters.contains(process.starter)) {
      report.add_gap(concat("These logs do not show that process ", process.starter,
                            ", which started workers, has succeeded. Give the whole log folder."));
    }
  }
  if (std::ranges::any_of(endings.runs, [&](const auto& run) { return records[run.first] < run.second.records; }))
    report.add_gap("Some logs that a run wrote are missing or cut, so findings may be missing.");
}

}  // namespace devguard::report
