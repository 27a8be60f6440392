#include "tools/report/formats/summary.h"

#include <algorithm>
#include <iterator>

#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/report/formats/fit.h"
#include "tools/report/formats/memory_text.h"
#include "tools/report/formats/provoked_text.h"
#include "tools/report/merge/tests_reached.h"
#include "tools/schema/rules.h"
#include "tools/schema/runner_commands.h"
#include "tools/schema/signature.h"
#include "tools/schema/static_runtime.h"

namespace devguard::report {
namespace {

using Tone = Style::Tone;

constexpr std::size_t kMaxListed = 10;
constexpr std::size_t kMaxTableRows = 16;
constexpr std::size_t kMaxStacksShown = 8;
constexpr std::size_t kMaxExplainedAfterRun = 5;
constexpr std::size_t kMaxNotesAfterRun = 5;
constexpr std::size_t kMaxExplained = 100;

std::string listed(std::vector<std::string> names) {
  const std::size_t total = names.size();
  if (total > kMaxListed) names.resize(kMaxListed);
  return join(names, ", ") + (total > kMaxListed ? concat(" and ", grouped(total - kMaxListed), " more") : "");
}

std::string listed_names(const std::set<std::string>& names) {
  std::vector<std::string> brief;
  for (const auto& name : names) {
    std::string text = shortened(contains(name, "(") ? short_function(name) : name, 100);
    if (brief.empty() || brief.back() != text) brief.push_back(std::move(text));
  }
  return listed(std::move(brief));
}

std::string progress(const Simulation& simulation) {
  const bool backward = simulation.reached.contains("backward");
  const bool step = simulation.reached.contains("optimizer-step");
  if (backward && step) return " It reached backward and an optimizer step.";
  if (backward) return " It reached backward, but no optimizer step.";
  return step ? " It reached an optimizer step, but not backward."
              : " It reached neither backward nor an optimizer step.";
}

std::string nodes_text(const Simulation& simulation) {
  if (simulation.nodes < 0) return {};
  std::string text =
      simulation.nodes == 1 ? " of one node" : concat(" on each of ", grouped(simulation.nodes), " nodes");
  if (simulation.only_rank >= 0) append(text, ", as rank ", simulation.only_rank, " alone");
  return text;
}

void add_dry_run(const JobReport& report, const Style& style, std::vector<std::string>& lines) {
  const Simulation& simulation = *report.simulated;
  // Console output does not say how far the job got, and a program without Python has no backward to reach.
  const auto is_python = [](const std::string& word) {
    const auto name = base_name(word);
    return name.starts_with("python") || name.ends_with(".py") || name == "pytest";
  };
  const bool trains =
      !simulation.reached.empty() || std::any_of(report.command.begin(), report.command.end(), is_python);
  lines.push_back(concat("Dry run on ",
                         simulation.devices < 0 ? "simulated GPUs" : counted(simulation.devices, "simulated GPU"),
                         nodes_text(simulation), simulation.values == "none" ? ", with no values computed." : ".",
                         trains ? progress(simulation) : ""));
  // With no values, that would be every kernel.
  if (!simulation.uncomputed.empty() && simulation.values != "none")
    lines.push_back(concat("Left uncomputed: ", listed_names(simulation.uncomputed), '.'));
  if (simulation.inconclusive) lines.push_back(inconclusive_sentence(simulation, "the job"));
  if (simulation.first_read.known())
    lines.push_back(concat("The first such value was read at ", style.place(simulation.first_read), '.'));
  if (const auto& tests = simulation.inconclusive_tests; !tests.empty())
    lines.push_back(concat("Those values were read in ", listed({tests.begin(), tests.end()}), '.'));
  if (!simulation.unmodelled.empty()) {
    lines.push_back(
        concat("Not modelled by the simulator, so these calls failed: ", listed_names(simulation.unmodelled), '.'));
  }
  for (const std::string& module : simulation.static_runtimes) {
    if (const std::string sentence = static_runtime_sentence(module); std::ranges::count(lines, sentence) == 0)
      lines.push_back(sentence);
  }
  if (report.may_be_simulators_fault()) {
    lines.push_back(concat("This ", report.timed_out ? "hang" : "crash",
                           " may be the simulator's doing, not the job's.",
                           simulation.values == "none" && simulation.only_rank < 0 ? " Try --values cpu." : ""));
  }
}

void add_diverted(const JobReport& report, const Style& style, std::vector<std::string>& lines) {
  if (report.diverted.empty()) return;
  std::vector<std::string> changes;
  changes.reserve(report.diverted.size());
  for (const auto& [change, path] : report.diverted) {
    changes.push_back(concat(path_under(style.folder, path).value_or(path), " (", change, ')'));
  }
  const std::string fate = report.kept_in.empty() ? "discarded" : "kept under " + report.kept_in;
  lines.push_back(concat("Your files are as they were. Diverted and ", fate, ": ", listed(std::move(changes)),
                         ". --allow-writes DIR lets changes through."));
}

bool died_of_a_mismatch(const JobReport& report) {
  const auto is_fatal = [](const MergedFinding& merged) {
    return merged.from_pytorch && merged.finding.rule == rule_named("tensor-device-mismatch").id;
  };
  return report.command_status.value_or(0) != 0 && std::ranges::any_of(report.findings, is_fatal);
}

std::string gpu_table(const JobReport& report, const Style& style) {
  std::vector<const Process*> rows;
  for (const auto& process : report.processes) {
    if (!process.gpus.empty()) rows.push_back(&process);
  }
  if (rows.size() < 2) return {};
  const std::size_t total = rows.size();
  if (total > kMaxTableRows) {
    // Ranks with more than one GPU are the likelier to be at fault.
    std::stable_partition(rows.begin(), rows.end(), [](const Process* process) { return process->gpus.size() > 1; });
    rows.resize(kMaxTableRows);
    std::sort(rows.begin(), rows.end());
  }
  const bool several_hosts = std::any_of(report.processes.begin(), report.processes.end(),
                                         [&](const Process& process) { return process.host != rows[0]->host; });
  const auto name = [&](const Process& row) {
    return printable(process_label(row) + (several_hosts ? " on " + row.host : ""));
  };
  std::size_t name_width = 0;
  for (const Process* row : rows) name_width = std::max(name_width, width(name(*row)));
  auto labels = gpu_labels(report);
  std::string table = "  GPUs used, with the launches and library calls on each:\n";
  for (const Process* row : rows) {
    std::vector<std::string> cells;
    for (const auto& gpu : row->gpus) {
      const std::string label = gpu.uuid.empty() ? "" : " " + style.paint(Tone::kFaint, labels[gpu.uuid]);
      cells.push_back(concat("cuda:", gpu.device, label, " (", gpu.work > 0 ? grouped(gpu.work) : "idle", ')'));
    }
    append(table, "    ", name(*row), std::string(name_width - width(name(*row)) + 2, ' '), join(cells, "  "), '\n');
  }
  if (total > rows.size())
    append(table, "    and ", grouped(total - rows.size()), " more, which --html and --json list\n");
  return table;
}

std::string memory_table(const JobReport& report, const Style& style) {
  const std::vector<const MemoryUse*> rows = fullest_first(report);
  if (rows.empty() || (!report.provoked.mode.empty() && !report.ran_out_of_memory)) return {};
  const bool is_the_cause = report.ran_out_of_memory && report.command_status.value_or(0) != 0;
  std::string table = concat(is_the_cause ? "  A GPU ran out of memory. " : "  ",
                             "Memory at its peak, and the lines that held most:\n");
  for (std::size_t row = 0; row < std::min(rows.size(), kMaxTableRows); ++row)
    append(table, "    ", printable(memory_line(*rows[row], style)), '\n');
  for (const std::string& sentence : fit_sentences(report)) append(table, "  ", printable(sentence), '\n');
  return table;
}

std::string stuck_threads(const JobReport& report, const Style& style) {
  std::vector<const StuckThreads*> groups;
  groups.reserve(report.stuck.size());
  for (const auto& [text, threads] : report.stuck) groups.push_back(&threads);
  // Idle pools of the frameworks say nothing about a hang.
  const auto is_idle = [](const StuckThreads* threads) {
    return std::all_of(threads->stack.begin(), threads->stack.end(),
                       [](const Frame& frame) { return frame.framework; });
  };
  if (!std::all_of(groups.begin(), groups.end(), is_idle)) std::erase_if(groups, is_idle);
  std::stable_sort(groups.begin(), groups.end(), [](const auto* a, const auto* b) { return a->ranks < b->ranks; });
  if (groups.size() > kMaxStacksShown) groups.resize(kMaxStacksShown);
  std::string text;
  for (const StuckThreads* threads : groups) {
    append(text, "  ", threads_label(*threads), threads->threads == 1 ? " was" : " were", " here, innermost first:\n",
           folded_stack(threads->stack, {}, style));
  }
  return text;
}

std::string overview(const JobReport& report, const Style& style) {
  const Tone tone = report.count(Severity::kError) > 0 || report.lacks_required_cuda() || !report.gaps.empty()
                        ? Tone::kError
                    : report.count(Severity::kWarning) > 0 ? Tone::kWarning
                                                           : Tone::kStrong;
  std::string text =
      concat(style.paint(tone, concat("devguard: summary: ", tally(report), '.')), ' ', coverage(report), '\n');
  if (!report.provoked.mode.empty()) text += table_of_bugs(report, style);
  for (const auto& sentence : caveats(report, style)) append(text, "  ", printable(sentence), '\n');
  return concat(text, gpu_table(report, style), memory_table(report, style), stuck_threads(report, style));
}

std::string under_console_line(const MergedFinding& merged, const Style& style, std::string body) {
  const std::string seen = sightings(merged);
  // The site's source stays right under the first line.
  const std::size_t after_source = body.starts_with("    ") ? body.find('\n') + 1 : 0;
  if (!seen.empty()) body.insert(after_source, concat("  ", seen, '\n'));
  return concat(console_line(merged.finding, style), '\n', body);
}

// A run sums up its own node alone, and a rank that never uses CUDA has no log, so this fails nothing.
std::vector<int> ranks_without_logs(const JobReport& report) {
  constexpr int kMaxRanks = 1 << 20;
  if (!report.read_back || (report.simulated && report.simulated->only_rank >= 0)) return {};
  std::set<int> logged;
  int size = 0;
  for (const Process& process : report.processes) {
    logged.insert(process.rank);
    size = std::max(size, process.rank >= 0 ? process.world_size : 0);
  }
  std::vector<int> missing;
  for (int rank = 0; rank < std::min(size, kMaxRanks); ++rank) {
    if (!logged.contains(rank)) missing.push_back(rank);
  }
  return missing;
}

// The stack comes first, as in a traceback, so that the cause and the fix are the last lines on the screen.
std::string closing_report(const MergedFinding& merged, const Style& style) {
  return concat("\nFor the error below:\n", reference(merged.finding, style), '\n',
                under_console_line(merged, style, diagnosis(merged.finding, style)));
}

}  // namespace

std::string tally(const JobReport& report) {
  std::vector<std::string> parts;
  for (const auto severity : {Severity::kError, Severity::kWarning, Severity::kNote}) {
    if (const auto count = report.count(severity)) parts.push_back(counted(count, name_of(severity)));
  }
  const char* clean = report.timed_out || !report.cuts.empty() ? "no findings in the part that ran" : "no findings";
  if (parts.empty() && !report.waits.empty()) parts.emplace_back("the job ended while ranks waited for others");
  if (parts.empty() && report.hung) parts.emplace_back("the job hung");
  if (parts.empty()) parts.emplace_back(report.checked.calls > 0 ? clean : "nothing was checked");
  if (!report.suppressed.empty()) parts.push_back(grouped(report.suppressed.size()) + " suppressed");
  if (report.simulated && report.simulated->inconclusive) parts.emplace_back("inconclusive");
  if (!report.gaps.empty()) parts.emplace_back("incomplete");
  return join(parts, ", ");
}

std::string heading(const JobReport& report) {
  const int status = report.command_status.value_or(0);
  const bool is_told = !report.findings.empty() || !report.waits.empty() || report.hung;
  if (is_told || !(report.timed_out || report.crashed || report.has_unexplained_failure)) return tally(report);
  return concat("the job ",
                report.timed_out ? "ran out of time"
                : status > 128   ? "was killed"
                : status > 0     ? "failed"
                                 : "failed or was killed",
                report.gaps.empty() ? "" : ", incomplete");
}

std::string coverage(const JobReport& report) {
  const auto& checked = report.checked;
  if (!report.shim) return "The shim was off (--no-shim).";
  if (!checked.known) return "The input does not say how much was checked.";
  const char* consequence = report.require_cuda ? ", so --require-cuda fails the run." : ".";
  if (checked.calls == 0) return concat("No CUDA call was seen", consequence);
  return concat("Checked ", counted(checked.calls, "CUDA call"), " and ",
                counted(checked.launches, "launch", "launches"), " in ",
                counted(checked.processes, "process", "processes"), '.',
                report.did_work ? "" : concat(" None was a launch, a copy or a library call", consequence));
}

std::string inconclusive_sentence(const Simulation& simulation, std::string_view reader) {
  const std::string names = listed_names(simulation.read_uncomputed);
  return concat("Inconclusive: ", reader, " read values that ", names.empty() ? "were" : names,
                " left uncomputed, so on real GPUs it may take another path.");
}

std::vector<std::string> endings(const JobReport& report) {
  std::map<int, std::vector<std::string>> hosts_by_status;
  for (const auto& [host, status] : report.failed_runs) {
    auto& hosts = hosts_by_status[status];
    if (report.runs > 1 && !host.empty()) hosts.push_back(host);
  }
  std::vector<std::string> lines;
  lines.reserve(hosts_by_status.size());
  if (report.hung && hosts_by_status.erase(kFailedStatus) != 0)
    lines.emplace_back("The job would have hung, and was stopped.");
  for (const auto& [status, hosts] : hosts_by_status)
    lines.push_back(concat("The job ended with status ", status, hosts.empty() ? "" : " on ", listed(hosts), '.'));
  if (report.crashed) lines.emplace_back("A process of the job failed, was killed or is still running.");
  if (report.timed_out) lines.emplace_back("The job ran out of time and was stopped (--timeout).");
  return lines;
}

std::vector<std::string> caveats(const JobReport& report, const Style& style) {
  std::vector<std::string> lines;
  lines.reserve(report.gaps.size());
  for (const auto& gap : report.gaps) lines.push_back("Incomplete: " + gap);
  if (report.runs > 1)
    lines.push_back(concat("These are the logs of ", report.runs, " invocations of devguard, merged."));
  std::ranges::move(endings(report), std::back_inserter(lines));
  lines.insert(lines.end(), report.waits.begin(), report.waits.end());
  if (const auto ranks = ranks_without_logs(report); !ranks.empty())
    lines.push_back(concat("There is no log of ", ranks_label(ranks), ". Any GPU work there is not in this report."));
  const auto is_accepted = [](const MergedFinding& merged) { return is_marker(merged.finding.suppressed); };
  if (const auto accepted = std::ranges::count_if(report.suppressed, is_accepted); accepted > 0)
    lines.push_back(concat("The tests accept ", accepted, " of the suppressed findings."));
  if (died_of_a_mismatch(report) && !report.kept_going && !report.read_back)
    lines.emplace_back("--keep-going goes past a mismatch, so that one run shows them all.");
  if (!report.provoked.mode.empty()) lines.push_back(provoked_sentence(report.provoked));
  lines.insert(lines.end(), report.cuts.begin(), report.cuts.end());
  if (report.simulated) add_dry_run(report, style, lines);
  add_diverted(report, style, lines);
  if (!report.escaped.empty()) {
    std::vector<std::string> commands;
    commands.reserve(report.escaped.size());
    for (const auto& escape : report.escaped)
      commands.push_back(concat('`', shortened(escape.command, 80), "` (", escape.reason, ')'));
    lines.push_back(concat(counted(commands.size(), "process", "processes"),
                           " escaped the shim and went unchecked: ", listed(commands), '.'));
  }
  lines.insert(lines.end(), report.notices.begin(), report.notices.end());
  lines.insert(lines.end(), report.patch_notes.begin(), report.patch_notes.end());
  for (const auto& unused : report.unused_suppressions)
    lines.push_back(concat("Unused suppression at ", unused.place, ": ", unused.text));
  return lines;
}

std::string sightings(const MergedFinding& merged) {
  const std::string& test = merged.finding.test;
  if (merged.count == 1 && merged.ranks.empty() && test.empty()) return {};
  std::string text = merged.count == 1 ? "Seen once" : concat("Seen ", grouped(merged.count), " times");
  if (!merged.ranks.empty()) append(text, ", in ", ranks_label(merged.ranks));
  if (merged.tests.size() > 1) append(text, ", in ", counted(merged.tests.size(), "test"));
  if (!test.empty()) append(text, merged.count == 1 ? ", in " : ", first in ", printable(test));
  return text + '.';
}

std::map<std::string, std::string> gpu_labels(const JobReport& report) {
  std::map<std::string, std::string> labels;
  std::map<std::string, int> sharers;
  constexpr std::size_t kShort = 12;
  for (const auto& process : report.processes) {
    for (const auto& gpu : process.gpus) {
      if (labels.try_emplace(gpu.uuid, gpu.uuid.substr(0, kShort)).second) ++sharers[labels[gpu.uuid]];
    }
  }
  for (auto& [uuid, label] : labels) {
    if (sharers[label] > 1) label = uuid;
  }
  return labels;
}

std::string threads_label(const StuckThreads& threads) {
  return counted(threads.threads, "thread") + (threads.ranks.empty() ? "" : " of " + ranks_label(threads.ranks));
}

std::string process_label(const Process& process) {
  return process.rank >= 0  ? concat("rank ", process.rank)
         : process.pid >= 0 ? concat("pid ", process.pid)
                            : "a process";
}

std::string finding_text(const MergedFinding& merged, const Style& style, bool in_full) {
  if (in_full) return under_console_line(merged, style, explanation(merged.finding, style));
  if (merged.finding.severity == Severity::kNote) return under_console_line(merged, style, "");
  return under_console_line(merged, style, native_line(merged.finding, style) + fix_line(merged.finding, style));
}

std::string run_summary(const JobReport& report, const Style& style, std::int64_t console_inode) {
  std::string brief;
  std::string explained;
  std::string last;
  std::size_t notes = 0;
  std::size_t explained_count = 0;
  std::size_t unexplained = 0;
  bool first = true;
  for (const auto& merged : report.findings) {
    if (merged.finding.severity == Severity::kNote) {
      if (++notes <= kMaxNotesAfterRun) brief += finding_text(merged, style, false);
      continue;
    }
    // The shim has explained the first finding, but perhaps into a capture, or above a long traceback.
    const bool buried = report.command_status.value_or(0) != 0 && report.command_status != kFailedStatus &&
                        merged.finding.trace.site.python;
    const bool hidden = first && (buried || merged.printed_to.value_or(console_inode) != console_inode);
    const bool in_full =
        (merged.from_pytorch || merged.from_merge || hidden) && ++explained_count <= kMaxExplainedAfterRun;
    // What ended the job goes last, below the traceback and the launcher's own complaints.
    if (in_full && merged.from_pytorch) {
      last += closing_report(merged, style);
    } else {
      (in_full ? explained : brief) += (in_full ? "\n" : "") + finding_text(merged, style, in_full);
    }
    unexplained += !in_full && !first;
    first = false;
  }
  std::string text = overview(report, style);
  if (notes > kMaxNotesAfterRun || unexplained > 0) {
    text += "  To see every finding in full, add --html FILE, or add --log-dir DIR and run `devguard report DIR`.\n";
  }
  return without_runner_commands(concat(text, brief, explained, last));
}

std::string full_summary(const JobReport& report, const Style& style) {
  std::string text = overview(report, style);
  std::size_t shown = 0;
  for (const auto& merged : report.findings) {
    // Logs may come from another machine, where the job's folder is the one that paths make sense in.
    const bool here = path_under(style.folder, merged.finding.trace.site.file).has_value();
    text += '\n' + finding_text(merged, here ? style : Style{style.colour, merged.folder}, ++shown <= kMaxExplained);
  }
  return without_runner_commands(text);
}

}  // namespace devguard::report
