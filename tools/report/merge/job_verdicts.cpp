#include "tools/report/merge/job_verdicts.h"

#include <algorithm>

#include "tools/report/base/text.h"
#include "tools/report/merge/stray_contexts.h"

namespace devguard::report {
namespace {

void decide_unhandled(JobEvidence& evidence) {
  for (const auto& [error, time] : evidence.unhandled) {
    const std::string& test = std::get<1>(error);
    const auto& entries = evidence.notes_by_key[std::get<0>(error)];
    // Another test may have caught an error of the same line.
    const auto is_of_test = [&](const FindingTable::Entry* entry) { return entry->reached.has(test); };
    const bool test_has_one = std::ranges::any_of(entries, is_of_test);
    for (FindingTable::Entry* entry : entries) {
      if (test_has_one && !is_of_test(entry)) continue;
      entry->severity = Severity::kError;
      entry->from_pytorch = true;
      if (test_has_one || !test.empty()) entry->reached.add(std::get<JobId>(error), test, Severity::kError, time);
    }
  }
}

void decide_stray_contexts(JobEvidence& evidence, const JobReport& report, FindingTable& table) {
  const StrayContexts strays(report.processes);
  for (auto& context : evidence.contexts) {
    const Process& owner = report.processes[context.process];
    // Provoking opens cuda:0 and leaves it idle.
    if (evidence.provoked_runs.contains(owner.run)) continue;
    const auto stray = strays.judge(owner, context.uuid);
    if (!stray) continue;
    FindingTable::Entry& entry = *context.entry;
    if (!entry.worded || stray->severity > entry.severity) entry.from_merge = true;
    if (entry.wants_words(stray->severity, context.time)) {
      Finding finding = *context.body;
      finding.severity = stray->severity;
      finding.message = stray->message.empty() ? context.message : stray->message;
      finding.details = std::move(context.details);
      finding.details.push_back(stray->evidence);
      table.set_words(entry, std::move(finding), context.time, owner.folder);
    }
    entry.reached.add(table.job_of(owner.run), context.test, stray->severity, context.time);
    entry.add(stray->severity, context.logged ? 0 : 1, context.time, owner.rank);
  }
}

// A program that cannot have CUDA often falls back to the CPU without a word.
void decide_refusals(const JobEvidence& evidence, JobReport& report) {
  for (const auto& [pid, module] : evidence.refused) {
    if (std::ranges::none_of(report.processes, [id = pid](const Process& p) { return p.pid == id && p.did_work; }))
      report.add_gap(
          concat("CUDA was refused to ", module, ", and its process did no GPU work, so its GPU code is unchecked."));
  }
  // These processes may never have wanted a GPU, like the loaders of a job that works on one elsewhere.
  if (std::ranges::any_of(report.processes, &Process::did_work)) return;
  for (const std::string& reason : evidence.reasons_for_no_gpu)
    report.add_gap(concat(reason, ", and the job did no GPU work, so its GPU code is unchecked."));
}

}  // namespace

void decide_job_verdicts(JobEvidence& evidence, JobReport& report, FindingTable& table) {
  decide_unhandled(evidence);
  decide_stray_contexts(evidence, report, table);
  if (!std::ranges::includes(evidence.runs_that_reached_a_gpu, evidence.provoked_runs))
    report.add_gap("No call from the tests or the script into a library could be provoked.");
  if (report.shim) decide_refusals(evidence, report);
}

}  // namespace devguard::report
