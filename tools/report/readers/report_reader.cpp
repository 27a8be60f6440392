#include "tools/report/readers/report_reader.h"

#include <algorithm>

#include "tools/report/base/text.h"
#include "tools/report/readers/log_reader.h"
#include "tools/schema/rules.h"
#include "tools/schema/secrets.h"

namespace devguard::report {
namespace {

// False if they were all there already.
bool add_processes(const Record& record, JobReport& report) {
  std::vector<Process> processes;
  record.for_each("processes", [&](const Record& row) {
    Process& process = processes.emplace_back(process_of(row));
    process.calls = row.number("calls").value_or(0);
    process.launches = row.number("launches").value_or(0);
    process.exited = row.boolean("exited").value_or(false);
    process.gpus = row.gpus();
  });
  const auto is_known = [&](const Process& process) {
    return std::ranges::any_of(report.processes, [&](const Process& other) {
      return other.pid == process.pid && other.calls == process.calls && other.host == process.host;
    });
  };
  if (!processes.empty() && std::ranges::all_of(processes, is_known)) return false;
  // Console output may repeat any of the other inputs, so its totals stand only where it is alone.
  if (report.processes.empty() && report.runs == 0) report.checked = {};
  report.processes.insert(report.processes.end(), processes.begin(), processes.end());
  return true;
}

void add_finding(const Record& row, bool is_new, const std::string& folder, JobId job, FindingTable& table) {
  Finding finding = row.finding();
  const std::vector<std::string> suggested = row.texts("suppressions");
  FindingTable::Entry* entry =
      table.entry(fingerprint_of(row), table.suppression_of(finding, suggested), finding.severity);
  if (!entry) return;
  // A report gives the order of its findings, but no times.
  const std::int64_t time = INT64_MAX / 2;
  const std::int64_t count =
      is_new || entry->count == 0 ? std::max<std::int64_t>(row.number("count").value_or(1), 1) : 0;
  entry->from_pytorch |=
      finding.severity == Severity::kError && finding.rule == rule_named("tensor-device-mismatch").id;
  entry->add(finding.severity, count, time, -1);
  entry->add_fixes(entry->finding.fingerprint, row.fixes());
  for (const int rank : row.indices("ranks")) add_rank(entry->ranks, rank);
  entry->add_suppression_line(row);
  entry->suppression_lines.insert(suggested.begin(), suggested.end());
  std::int64_t order = time;
  for (const auto& test : row.has_list("tests") ? row.texts("tests") : std::vector{finding.test})
    entry->reached.add(job, test, finding.severity, ++order);
  if (entry->wants_words(finding.severity, time)) table.set_words(*entry, std::move(finding), time, folder);
}

void add_simulation(const Record& record, Simulation& simulation) {
  simulation.devices = record.index("simulated.devices");
  simulation.values = record.text("simulated.values");
  read_cluster(record, "dry_run.", simulation);
  simulation.inconclusive |= record.boolean("inconclusive").value_or(false);
  if (record.boolean("dry_run.reached_backward") == true) simulation.reached.insert("backward");
  if (record.boolean("dry_run.reached_optimizer_step") == true) simulation.reached.insert("optimizer-step");
  if (!simulation.first_read.known()) {
    simulation.first_read.file = record.text("dry_run.first_read.file");
    simulation.first_read.line = std::max(record.index("dry_run.first_read.line"), 0);
  }
  for (const auto& [key, names] : {std::pair("dry_run.uncomputed", &simulation.uncomputed),
                                   {"dry_run.read_uncomputed", &simulation.read_uncomputed},
                                   {"dry_run.inconclusive_tests", &simulation.inconclusive_tests},
                                   {"dry_run.unmodelled", &simulation.unmodelled},
                                   {"dry_run.static_runtimes", &simulation.static_runtimes}}) {
    for (auto& name : record.texts(key)) names->insert(std::move(name));
  }
}

void add_run(const Record& record, JobReport& report) {
  ++report.runs;
  if (record.has_list("command")) report.command = masked_command(record.texts("command"));
  report.checked.known = true;
  add_count(report.checked.processes, record.number("checked.processes").value_or(0));
  add_count(report.checked.calls, record.number("checked.calls").value_or(0));
  add_count(report.checked.launches, record.number("checked.launches").value_or(0));
  report.did_work |= record.boolean("did_work").value_or(record.number("checked.calls") > 0);
  if (record.index("simulated.devices") >= 0)
    add_simulation(record, report.simulated ? *report.simulated : report.simulated.emplace());
  for (const std::string run : {"dry_run", "shortened_run"}) {
    if (const auto folder = record.text(run + ".kept_in"); !folder.empty()) report.kept_in = folder;
    record.for_each(run + ".diverted",
                    [&](const Record& row) { report.diverted.emplace_back(row.text("change"), row.text("path")); });
  }
  if (const auto mode = record.text("provoked.mode"); !mode.empty()) report.provoked.mode = shortened(mode, 20);
  add_count(report.provoked.tests, record.number("provoked.tests").value_or(0));
  add_count(report.provoked.reached_gpu, record.number("provoked.reached_gpu").value_or(0));
  add_count(report.provoked.failed, record.number("provoked.failed").value_or(0));
  report.ran_out_of_memory |= record.boolean("out_of_memory").value_or(false);
  record.for_each("memory", [&](const Record& row) {
    MemoryUse use = memory_use_of(row);
    if (row.number("parts.weights")) use.parts = memory_parts_of(row, "parts.");
    row.for_each("holders", [&](const Record& holder) {
      Frame site;
      site.file = holder.text("file");
      site.line = holder.index("line");
      use.holders.emplace_back(site, holder.number("bytes").value_or(0));
    });
    report.memory.push_back(std::move(use));
  });
  report.hung |= record.boolean("hung") == true;
  for (auto& wait : record.texts("waits")) report.waits.push_back(std::move(wait));
  record.for_each("collectives", [&](const Record& row) {
    CollectiveTable table{std::string(row.text("communicator")),
                          std::clamp<std::int64_t>(row.number("first").value_or(0), 0, INT64_MAX / 2),
                          row.number("first_difference").value_or(-1),
                          {}};
    row.for_each("columns", [&](const Record& column) {
      table.columns.push_back({{}, column.texts("calls"), column.texts("lines")});
      for (const int rank : column.indices("ranks")) add_rank(table.columns.back().ranks, rank);
    });
    report.collectives.push_back(std::move(table));
  });
  record.for_each("escaped", [&](const Record& row) {
    report.escaped.push_back({masked_text(row.text("command")), std::string(row.text("reason"))});
  });
  record.for_each("stacks", [&](const Record& row) {
    StuckThreads& threads = stuck_at(row.finding().trace.stack, report);
    add_count(threads.threads, row.number("threads").value_or(1));
    for (const int rank : row.indices("ranks")) add_rank(threads.ranks, rank);
  });
}

// Gives whether a command failed by itself.
bool add_ending(const Record& record, JobReport& report) {
  const int status = record.index("command_exit_code");
  const bool timed_out = record.boolean("timed_out").value_or(false);
  record.for_each("failed_runs", [&](const Record& row) {
    report.add_command_status(std::max(row.index("exit_code"), 0), row.text("host"));
  });
  // Release 0.1.0 has no `failed_runs`.
  const bool is_own_status = status >= 0 && !(timed_out && status == kTimeoutStatus);
  if (is_own_status && !record.has_list("failed_runs")) report.add_command_status(status);
  if (timed_out) report.add_timeout(kTimeoutStatus);
  if (status > 0 && report.runs == 1) report.command_status = status;
  return record.has_list("failed_runs") || (is_own_status && status > 0);
}

}  // namespace

bool is_report(const Record& record) {
  return record.has_list("findings") &&
         (record.number("checked.calls") || (record.number("schema") && record.number("exit_code")));
}

void add_report(const Record& record, JobReport& report, FindingTable& table) {
  const bool is_new = add_processes(record, report);
  if (is_new) add_run(record, report);
  std::string folder;
  record.for_each("processes", [&](const Record& row) {
    if (folder.empty()) folder = row.text("cwd");
  });
  const JobId job = table.new_job();
  for (const char* list : {"findings", "suppressed"})
    record.for_each(list, [&](const Record& row) { add_finding(row, is_new, folder, job, table); });
  const bool crashed = record.boolean("crashed") == true;
  if (add_ending(record, report) || crashed) table.add_failure(job);
  report.crashed |= crashed;
  // The report may itself be of several jobs.
  report.has_unexplained_failure |= record.boolean("unexplained_failure") == true;
  for (const auto& notice : record.texts("notices")) report.add_notice(notice);
  for (const auto& cut : record.texts("cut_short")) report.add_cut(cut);
  for (const auto& gap : record.texts("gaps")) report.add_gap(gap);
  // Release 0.1.0 has no `gaps`.
  if (record.number("skipped_lines") > 0 && !record.has_list("gaps"))
    report.add_gap("A report was made from damaged logs.");
}

}  // namespace devguard::report
