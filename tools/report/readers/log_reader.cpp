#include "tools/report/readers/log_reader.h"

#include <algorithm>

#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/report/finding/finding_text.h"
#include "tools/report/finding/privacy.h"
#include "tools/report/merge/collective_verdict.h"
#include "tools/report/readers/collectives_reader.h"
#include "tools/schema/rules.h"
#include "tools/schema/secrets.h"

namespace devguard::report {
namespace {

// Bounds on lists that only a runaway job, or a file made to be large, would fill.
constexpr std::size_t kMaxNames = 1000;
constexpr std::size_t kMaxHolders = 10;
constexpr std::size_t kMaxDiverted = 100000;
constexpr std::size_t kMaxOpenSightings = 100000;
constexpr std::size_t kMaxOpenNotesWithWords = 200;

void add_folded_site(const Record& record, const std::string& fingerprint, FindingTable::Entry& entry) {
  const Frame site = record.finding().trace.site;
  const auto is_there = [&](const Trace& trace) {
    return trace.site.line == site.line && trace.site.file == site.file;
  };
  // A line may use the tensor twice, and each use has edits of its own.
  const std::vector<Fix> fixes = record.fixes();
  const auto at_use = std::ranges::find_if(fixes, [&](const Fix& fix) { return fix.at_use && !fix.edits.empty(); });
  const bool is_new =
      entry.add_fixes(concat(fingerprint, ' ', at_use == fixes.end() ? 0 : at_use->edits[0].column), fixes);
  if (is_new && !is_there(entry.finding.trace) &&
      std::ranges::none_of(entry.other_sites, is_there, &RelatedPlace::trace))
    entry.other_sites.push_back({"The same cause made a call fail", {.stack = {}, .site = site}});
}

void add_provoked(const Record& record, JobReport& report, JobEvidence& evidence) {
  if (record.boolean("reached_gpu") == true) evidence.runs_that_reached_a_gpu.emplace(record.text("run"));
  if (const auto gap = record.text("gap"); !gap.empty()) report.add_gap(gap);
  if (const auto notice = record.text("notice"); !notice.empty()) report.add_notice(notice);
  report.provoked.tests += record.boolean("is_test") == true;
  report.provoked.reached_gpu += record.boolean("reached_gpu") == true;
  report.provoked.failed += record.boolean("failed") == true;
}

}  // namespace

std::string fingerprint_of(const Record& record) {
  if (const auto given = record.text("fingerprint"); !given.empty()) return std::string(given);
  // The shim logs this way when it cannot start the symbolizer.
  const auto file = record.text("site.file");
  const auto place = file.empty() ? std::string(record.text("message")) : concat(file, ':', record.index("site.line"));
  return hex(stable_hash(concat(record.text("rule"), '\n', place)), 16);
}

void check_schema(const Record& record) {
  if (const auto schema = record.number("schema").value_or(kSchema); schema > kSchema) {
    const auto version = record.text("version");
    throw InputError(concat("this log has schema ", schema, version.empty() ? "" : ", from devguard ",
                            shortened(version, 40), "; devguard " DEVGUARD_VERSION " reads schema ", kSchema,
                            ". Upgrade devguard to read it"));
  }
}

StuckThreads& stuck_at(Stack stack, JobReport& report) {
  mask_secrets(stack);
  StuckThreads& threads = report.stuck[folded_stack(stack, {}, {})];
  threads.stack = std::move(stack);
  return threads;
}

Process process_of(const Record& record) {
  Process process;
  process.host = record.text("host");
  process.pid = record.index("pid");
  process.parent = record.index("parent");
  process.starter = record.text("starter");
  process.rank = record.index("rank");
  process.local_rank = record.index("local_rank");
  process.world_size = record.index("world_size");
  process.folder = record.text("cwd");
  process.run = record.text("run");
  process.started = record.number("time").value_or(0);
  return process;
}

MemoryUse memory_use_of(const Record& record) {
  MemoryUse use;
  use.device = record.text("device");
  use.rank = record.index("rank");
  use.host = record.text("host");
  use.peak_bytes = record.number("peak_bytes").value_or(0);
  use.reserved_bytes = record.number("reserved_bytes").value_or(-1);
  use.capacity_bytes = record.number("capacity_bytes").value_or(-1);
  use.ran_out = record.boolean("out_of_memory") == true;
  return use;
}

MemoryParts memory_parts_of(const Record& record, const std::string& prefix) {
  const auto bytes = [&](const char* key) {
    return std::max<std::int64_t>(record.number(prefix + key).value_or(0), 0);
  };
  return {bytes("weights"), bytes("gradients"), bytes("optimizer")};
}

void read_cluster(const Record& record, const std::string& prefix, Simulation& simulation) {
  simulation.nodes = record.index(prefix + "nodes");
  simulation.tasks_per_node = record.index(prefix + "tasks_per_node");
  simulation.only_rank = record.index(prefix + "only_rank");
}

std::optional<std::string> LogReader::add(const Record& record) {
  auto problem = add_by_type(record);
  if (in_process_) ++process().records;
  return problem;
}

std::optional<std::string> LogReader::add_by_type(const Record& record) {
  const auto type = record.text("type");
  // Most records are of these kinds.
  if (type == "update") {
    add_update(record);
    return std::nullopt;
  }
  if (type == "repeat") {
    add_repeat(record);
    return std::nullopt;
  }
  if (type == "finding") return ignoring_ ? std::nullopt : add_finding(record);
  check_schema(record);
  if (type.empty()) return "not a log record, because it has no type";
  const auto run = record.text("run");
  const bool other_run = !run_.id.empty() && !run.empty() && run != run_.id;
  if (type == "process" || type == "run" || type == "collectives") {
    end_file();
    // The same log may be given twice, say beside its gzipped copy.
    const auto identity =
        concat(type, record.text("host"), ' ', record.index("pid"), ' ', record.number("time").value_or(0));
    ignoring_ = other_run || (record.number("time") && !seen_processes_.insert(identity).second);
  }
  if (type == "simulator") {
    if (!other_run) add_simulator_event(record);
    return std::nullopt;
  }
  if (type == "succeeded") endings_.succeeded_starters.emplace(record.text("starter"));
  if (type == "provoked" && !other_run) add_provoked(record, report_, evidence_);
  if (type == "accepted" && !other_run) table_.accept(table_.job_of(run), record.text("test"), record.texts("rules"));
  if (ignoring_) return std::nullopt;
  if (type == "process") {
    process() = process_of(record);
    job_ = table_.job_of(run);
  } else if (type == "usage") {
    add_usage(record);
  } else if (type == "memory") {
    add_memory(record);
  } else if (type == "collectives") {
    history_ = &read_history(record, collectives_);
  } else if (type == "places" && history_ != nullptr) {
    read_places(record, *history_, collectives_);
  } else if (type == "resumed" && history_ != nullptr) {
    history_->is_paused = false;
  } else if (type == "context") {
    add_context(record);
  } else if (type == "unhandled") {
    evidence_.unhandled.try_emplace({std::string(record.text("key")), std::string(record.text("test")), job_},
                                    record.number("time").value_or(0));
  } else if (type == "notice") {
    report_.add_notice(record.text("text"));
  } else if (type == "gap") {
    report_.add_gap(record.text("text"));
  } else if (type == "exit") {
    if (!in_process_) return std::nullopt;
    process().exited = true;
    process().ended = record.number("time").value_or(0);
    process().succeeded = record.number("status").value_or(0) == 0;
  } else if (type == "stack") {
    add_stack(record);
  } else if (type == "run") {
    add_run(record);
  } else if (type == "escaped" && report_.escaped.size() < kMaxNames) {
    report_.escaped.push_back(
        {shortened(shell_words(masked_command(record.texts("command"))), 200), std::string(record.text("reason"))});
  } else if (type == "diverted" && report_.diverted.size() < kMaxDiverted) {
    report_.diverted.emplace_back(record.text("change"), record.text("path"));
  } else if (type == "kept") {
    report_.kept_in = record.text("path");
  } else if (type == "end") {
    add_end(record);
  }
  return std::nullopt;
}

// A log whose first line is damaged still counts as a process.
Process& LogReader::process() {
  if (!in_process_) {
    report_.processes.emplace_back();
    job_ = table_.job_of("");
  }
  in_process_ = true;
  return report_.processes.back();
}

std::optional<std::string> LogReader::add_finding(const Record& record) {
  const auto severity = parse_severity(record.text("severity"));
  if (record.text("rule").empty() || !severity) return "a finding without a rule or a known severity";
  const std::string& folder = process().folder;
  Sighting sighting;
  const std::string fingerprint = fingerprint_of(record), suppression = table_.suppression_of(record);
  const auto first = sightings_.find(record.number("folded_into").value_or(-1));
  sighting.is_folded = first != sightings_.end() && first->second.entry->finding.suppressed == suppression;
  sighting.entry = sighting.is_folded ? first->second.entry : table_.entry(fingerprint, suppression, *severity);
  if (!sighting.entry) return std::nullopt;
  if (sighting.is_folded) {
    add_folded_site(record, fingerprint, *sighting.entry);
  } else {
    sighting.entry->add_fixes(fingerprint, record.fixes());
  }
  sighting.entry->add_suppression_line(record);
  sighting.severity = sighting.first_severity = *severity;
  sighting.count = std::max<std::int64_t>(record.number("count").value_or(1), 1);
  sighting.time = sighting.test_time = record.number("time").value_or(0);
  sighting.test = record.text("test");
  sighting.entry->reached.add(job_, sighting.test, *severity, sighting.time);
  sighting.pending = record.boolean("pending").value_or(false);
  sighting.key = record.text("key");
  if (sighting.is_folded) {
    // The first site has the words.
  } else if (sighting.entry->wants_words(*severity, sighting.time)) {
    table_.set_words(*sighting.entry, record.finding(), sighting.time, folder);
    sighting.entry->printed_to = record.number("stderr");
  } else if (*severity == Severity::kNote && sightings_.size() < kMaxOpenNotesWithWords &&
             sighting.entry->wants_words(Severity::kError, sighting.time)) {
    sighting.words = std::make_unique<Finding>(record.finding());
  }
  const auto id = record.number("id");
  if (!id) {
    settle(sighting);
    return std::nullopt;
  }
  Sighting& slot = sightings_[*id];
  if (slot.entry) settle(slot);
  slot = std::move(sighting);
  return std::nullopt;
}

void LogReader::add_update(const Record& record) {
  const auto found = sightings_.find(record.number("id").value_or(-1));
  if (found == sightings_.end()) return;
  Sighting& sighting = found->second;
  if (const auto severity = parse_severity(record.text("severity"))) {
    if (sighting.severity == Severity::kNote && severity == Severity::kError) sighting.entry->from_pytorch = true;
    sighting.severity = *severity;
    // An update that comes after its test only confirms an `unhandled` record.
    if (record.text("test") == sighting.test)
      sighting.entry->reached.add(job_, sighting.test, *severity, sighting.test_time);
    take_words(sighting);
  }
  sighting.count = std::max(sighting.count, record.number("count").value_or(0));
  sighting.pending = record.boolean("pending").value_or(sighting.pending);
}

void LogReader::add_repeat(const Record& record) {
  const auto found = sightings_.find(record.number("id").value_or(-1));
  if (found == sightings_.end()) return;
  Sighting& sighting = found->second;
  sighting.test = record.text("test");
  sighting.test_time = record.number("time").value_or(sighting.time);
  sighting.entry->reached.add(job_, sighting.test, sighting.first_severity, sighting.test_time);
}

void LogReader::add_usage(const Record& record) {
  Process& user = process();
  user.calls = record.number("calls").value_or(0);
  user.launches = record.number("launches").value_or(0);
  user.gpus = record.gpus();
  report_.ran_out_of_memory |= record.boolean("out_of_memory").value_or(false);
  // A launch with no GPU has failed. Release 0.1.0 did not log copies, so any of its calls may have been one.
  user.did_work = record.boolean("copied").value_or(user.calls > 0) || (user.launches > 0 && !user.gpus.empty()) ||
                  std::ranges::any_of(user.gpus, [](const GpuUse& gpu) { return gpu.work > 0; });
  // The first communicator may be that of a few ranks, whose numbers there are not those in the job.
  if (const int rank = record.index("rank");
      rank >= 0 && (user.rank < 0 || record.index("world_size") >= user.world_size)) {
    user.rank = rank;
    user.local_rank = std::max(user.local_rank, record.index("local_rank"));
    user.world_size = std::max(user.world_size, record.index("world_size"));
  }
}

void LogReader::add_memory(const Record& record) {
  if (report_.memory.size() >= kMaxOpenSightings) return;
  MemoryUse use = memory_use_of(record);
  use.rank = process().rank;
  use.host = process().host;
  use.pid = process().pid;
  for (const Operand& holder : record.finding().operands) {
    const Frame& site = holder.origin.site;
    if (site.file.empty()) continue;
    const auto is_same = [&](const auto& other) {
      return other.first.line == site.line && other.first.file == site.file;
    };
    const auto known = std::ranges::find_if(use.holders, is_same);
    add_count((known != use.holders.end() ? *known : use.holders.emplace_back(site, 0)).second,
              parse_count(holder.name).value_or(0));
  }
  std::ranges::stable_sort(use.holders, std::greater(), &std::pair<Frame, std::int64_t>::second);
  use.holders.resize(std::min(use.holders.size(), kMaxHolders));
  report_.memory.push_back(std::move(use));
}

void LogReader::add_context(const Record& record) {
  process();
  const std::string fingerprint = fingerprint_of(record);
  FindingTable::Entry* entry = table_.entry(fingerprint, table_.suppression_of(record), Severity::kNote);
  if (!entry || evidence_.contexts.size() >= kMaxOpenSightings) return;
  // Ranks share the stacks, and keep only the words that name them.
  const std::string key = concat(fingerprint, ' ', context_bodies_.size() < kMaxNames ? record.index("device") : -1);
  const auto [body, added] = context_bodies_.try_emplace(key);
  if (added) {
    body->second = record.finding();
    body->second.rule = rule_named("stray-context").id;
    if (context_bodies_.size() > kMaxNames) body->second.trace.stack = {};
  }
  evidence_.contexts.push_back({report_.processes.size() - 1, std::string(record.text("uuid")),
                                std::string(record.text("test")), entry, record.number("time").value_or(0),
                                std::string(record.text("message")), record.texts("details"), &body->second});
}

void LogReader::add_stack(const Record& record) {
  if (report_.stuck.size() >= kMaxNames) return;
  StuckThreads& threads = stuck_at(record.finding().trace.stack, report_);
  ++threads.threads;
  add_rank(threads.ranks, process().rank);
}

void LogReader::add_run(const Record& record) {
  ++report_.runs;
  in_run_ = true;
  run_host_ = record.text("host");
  run_id_ = record.text("run");
  endings_.runs.try_emplace(run_id_);
  report_.command = masked_command(record.texts("command"));
  report_.kept_going |= record.boolean("keep_going").value_or(false);
  if (const auto mode = record.text("provoke"); !mode.empty()) {
    report_.provoked.mode = shortened(mode, 20);
    evidence_.provoked_runs.insert(run_id_);
  }
  report_.shim = record.boolean("shim").value_or(true);
  if (const int devices = record.index("simulated.devices"); devices >= 0) {
    if (!report_.simulated) report_.simulated.emplace();
    report_.simulated->devices = devices;
    report_.simulated->values = record.text("simulated.values");
    read_cluster(record, "simulated.", *report_.simulated);
  }
}

void LogReader::add_end(const Record& record) {
  in_run_ = false;
  report_.hung |= record.boolean("hung") == true;
  if (const auto time = record.number("stop_time"))
    report_.stop_time = std::min(*time, report_.stop_time.value_or(*time));
  const int status = std::max(record.index("exit_code"), 0);
  const std::vector<int> running = record.indices("still_running");
  endings_.runs[run_id_] = {record.number("records").value_or(0), {running.begin(), running.end()}};
  if (record.boolean("timed_out") == true) return report_.add_timeout(status);
  report_.add_command_status(status, run_host_);
  if (status != 0) table_.add_failure(table_.job_of(run_id_));
}

void LogReader::add_simulator_event(const Record& record) {
  if (!report_.simulated) report_.simulated.emplace();
  Simulation& simulation = *report_.simulated;
  const auto event = record.text("event");
  const auto name = record.text("name");
  if (event == "notice") return report_.add_notice(name);
  if (event == "gap") return report_.add_gap(name);
  if (event == "static-runtime" && record.index("pid") > 0 && evidence_.refused.size() < kMaxNames)
    evidence_.refused.emplace(record.index("pid"), base_name(name));
  if (event == "no-gpu" && evidence_.reasons_for_no_gpu.size() < kMaxNames) evidence_.reasons_for_no_gpu.emplace(name);
  if (event == "memory-parts" && memory_parts_.size() < kMaxOpenSightings)
    memory_parts_[{std::string(record.text("host")), record.index("pid"), std::string(name)}] = memory_parts_of(record);
  if (event == "cut") return report_.add_cut(name);
  values_off_ |= event == "values-off";
  simulation.inconclusive |= event == "read-uncomputed";
  if (event == "read-uncomputed" && record.number("time").value_or(INT64_MAX) < simulation.first_read_time) {
    simulation.first_read_time = record.number("time").value_or(0);
    simulation.first_read_stack = record.finding().trace.stack;
  }
  if (event == "read-uncomputed" && !record.text("test").empty())
    simulation.inconclusive_tests.emplace(record.text("test"));
  const std::pair<std::string_view, std::set<std::string>*> lists[] = {{"unmodelled", &simulation.unmodelled},
                                                                       {"static-runtime", &simulation.static_runtimes},
                                                                       {"uncomputed", &simulation.uncomputed},
                                                                       {"read-uncomputed", &simulation.read_uncomputed},
                                                                       {"reached", &simulation.reached}};
  for (const auto& [listed_event, names] : lists) {
    if (event == listed_event && !name.empty() && names->size() < kMaxNames) names->insert(shortened(name, 1000));
  }
}

void LogReader::take_words(Sighting& sighting) {
  FindingTable::Entry& entry = *sighting.entry;
  if (sighting.words && entry.wants_words(sighting.severity, sighting.time)) {
    sighting.words->severity = sighting.severity;
    table_.set_words(entry, std::move(*sighting.words), sighting.time, process().folder);
    sighting.words.reset();
  } else if (entry.worded_time == sighting.time) {
    entry.worded_severity = std::max(entry.worded_severity, sighting.severity);
  }
}

void LogReader::settle(Sighting& sighting) {
  FindingTable::Entry& entry = *sighting.entry;
  take_words(sighting);
  entry.add(sighting.severity, sighting.count, sighting.time, process().rank);
  if (sighting.first_severity == Severity::kNote && !sighting.key.empty() &&
      evidence_.notes_by_key.size() < kMaxOpenSightings)
    evidence_.notes_by_key[sighting.key].insert(&entry);
  const std::size_t index = report_.processes.size() - 1;
  for (auto context = evidence_.contexts.rbegin(); context != evidence_.contexts.rend() && context->process == index;
       ++context) {
    context->logged |= context->entry == &entry;
  }
}

void LogReader::end_file() {
  if (in_process_) {
    const bool running = !process().exited && run_.still_running.contains(process().pid);
    const bool killed = !process().exited && !running;
    if (running) add_gap_for_outliving(process(), report_);
    for (auto& [id, sighting] : sightings_) {
      if (killed && sighting.pending && sighting.severity == Severity::kNote) {
        sighting.severity = Severity::kError;
        sighting.entry->from_pytorch = true;
        sighting.entry->reached.add(job_, sighting.test, Severity::kError, sighting.test_time);
      }
      settle(sighting);
    }
  }
  if (in_run_)
    report_.add_gap("The log of a run has no end: devguard was killed or is still running, or the log is cut.");
  sightings_.clear();
  history_ = nullptr;
  in_process_ = in_run_ = ignoring_ = false;
}

void LogReader::finish() {
  end_file();
  decide_job_verdicts(evidence_, report_, table_);
  if (values_off_) report_.simulated->values = "none";
  // --steps and --batches log in the simulator's format on real GPUs too.
  if (report_.runs > 0 && report_.simulated && report_.simulated->devices < 0) report_.simulated.reset();
  if (report_.processes.empty() && report_.runs == 0) return;
  report_.checked = {.processes = static_cast<std::int64_t>(report_.processes.size()), .known = true};
  if (run_.id.empty()) judge_endings(endings_, report_, table_);
  for (const auto& logged : report_.processes) {
    report_.did_work |= logged.did_work;
    add_count(report_.checked.calls, logged.calls);
    add_count(report_.checked.launches, logged.launches);
  }
  std::stable_sort(report_.processes.begin(), report_.processes.end(),
                   [](const Process& a, const Process& b) { return a.rank < b.rank; });
  judge_collectives(collectives_, report_, table_);
  for (MemoryUse& use : report_.memory) {
    if (const auto parts = memory_parts_.find({use.host, use.pid, use.device}); parts != memory_parts_.end())
      use.parts = parts->second;
  }
}

}  // namespace devguard::report
