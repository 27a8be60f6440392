// docs/report.schema.json describes this format.
#include "tools/report/finding/finding_json.h"
#include "tools/report/finding/suppressions.h"
#include "tools/report/formats/fit.h"
#include "tools/report/formats/formats.h"

namespace devguard::report {
namespace {

Json merged_json(const MergedFinding& merged) {
  const std::vector<std::string> suppressions = suppressions_for(merged.finding);
  return object({{"count", merged.count},
                 {"suppression", suppressions.front()},
                 {"suppressions", suppressions.size() > 1 ? Json(suppressions) : Json()},
                 {"ranks", known_list(merged.ranks)},
                 {"tests", known_list(merged.tests)}},
                finding_json(merged.finding));
}

// `simulated` stays what the contract shows, so that scripts can compare it whole. The rest has a key of its own.
Json simulated_json(const Simulation& simulation) {
  return object({{"devices", known(simulation.devices)}, {"values", known(simulation.values)}});
}

Json diverted_json(const JobReport& report) {
  const auto diversion_json = [](const auto& row) { return object({{"path", row.second}, {"change", row.first}}); };
  return object(
      {{"kept_in", known(report.kept_in)}, {"diverted", or_empty(known_list(report.diverted, diversion_json))}});
}

Json fit_json(const JobReport& report) {
  const std::optional<Fit> fit = fit_of(report);
  return fit ? object({{"verdict", fit->verdict}, {"depends_on_missing_values", fit->depends_on_missing_values}})
             : Json();
}

Json dry_run_json(const JobReport& report) {
  const Simulation& simulation = *report.simulated;
  return object({{"reached_backward", simulation.reached.contains("backward")},
                 {"reached_optimizer_step", simulation.reached.contains("optimizer-step")},
                 {"failure_may_be_simulators", report.may_be_simulators_fault()},
                 {"nodes", known(simulation.nodes)},
                 {"tasks_per_node", known(simulation.tasks_per_node)},
                 {"only_rank", known(simulation.only_rank)},
                 {"fit", fit_json(report)},
                 {"uncomputed", known_list(simulation.uncomputed)},
                 {"read_uncomputed", known_list(simulation.read_uncomputed)},
                 {"first_read", simulation.first_read.file.empty() ? Json()
                                                                   : object({{"file", simulation.first_read.file},
                                                                             {"line", simulation.first_read.line}})},
                 {"inconclusive_tests", known_list(simulation.inconclusive_tests)},
                 {"unmodelled", known_list(simulation.unmodelled)},
                 {"static_runtimes", known_list(simulation.static_runtimes)}},
                diverted_json(report));
}

Json provoked_json(const Provoked& provoked) {
  const auto& [mode, tests, reached_gpu, failed] = provoked;
  return mode.empty() ? Json()
                      : object({{"mode", mode}, {"tests", tests}, {"reached_gpu", reached_gpu}, {"failed", failed}});
}

Json gpu_json(const GpuUse& gpu) {
  return object({{"device", known(gpu.device)},
                 {"uuid", known(gpu.uuid)},
                 {"work", gpu.work},
                 {"communicator", flag(gpu.communicator)}});
}

Json process_json(const Process& process) {
  return object({{"host", known(process.host)},
                 {"pid", known(process.pid)},
                 {"cwd", known(process.folder)},
                 {"rank", known(process.rank)},
                 {"local_rank", known(process.local_rank)},
                 {"world_size", known(process.world_size)},
                 {"calls", process.calls},
                 {"launches", process.launches},
                 {"exited", process.exited},
                 {"gpus", or_empty(known_list(process.gpus, gpu_json))}});
}

Json collectives_json(const CollectiveTable& table) {
  const auto column_json = [](const CollectiveColumn& column) {
    return object({{"ranks", column.ranks}, {"calls", column.calls}, {"lines", column.lines}});
  };
  return object({{"communicator", table.communicator},
                 {"first", table.first},
                 {"first_difference", known(table.first_difference)},
                 {"columns", or_empty(known_list(table.columns, column_json))}});
}

Json parts_json(const MemoryParts& parts) {
  return object({{"weights", parts.weights}, {"gradients", parts.gradients}, {"optimizer", parts.optimizer}});
}

Json memory_json(const MemoryUse& use) {
  const auto holder_json = [](const auto& holder) {
    return object({{"file", holder.first.file}, {"line", holder.first.line}, {"bytes", holder.second}});
  };
  return object({{"device", use.device},
                 {"rank", known(use.rank)},
                 {"host", use.reserved_bytes >= 0 ? known(use.host) : Json()},
                 {"peak_bytes", use.peak_bytes},
                 {"reserved_bytes", known(use.reserved_bytes)},
                 {"capacity_bytes", known(use.capacity_bytes)},
                 {"out_of_memory", flag(use.ran_out)},
                 {"parts", use.parts ? parts_json(*use.parts) : Json()},
                 {"holders", or_empty(known_list(use.holders, holder_json))}});
}

Json unused_json(const UnusedSuppression& unused) { return object({{"place", unused.place}, {"text", unused.text}}); }
Json failed_run_json(const FailedRun& run) { return object({{"host", known(run.host)}, {"exit_code", run.status}}); }
Json escape_json(const Escape& escape) { return object({{"command", escape.command}, {"reason", escape.reason}}); }

Json stuck_json(const std::pair<const std::string, StuckThreads>& group) {
  const auto& [stack, ranks, threads] = group.second;
  return object({{"threads", threads}, {"ranks", known_list(ranks)}, {"stack", or_empty(stack_json(stack))}});
}

}  // namespace

std::string json_report(const JobReport& report, const std::string& /*root*/) {
  const auto& simulated = report.simulated;
  const auto& checked = report.checked;
  const Json json =
      object({{"schema", kSchema},
              {"version", DEVGUARD_VERSION},
              {"exit_code", report.exit_code},
              {"read_back", flag(report.read_back)},
              {"gaps", known_list(report.gaps)},
              {"command", known_list(report.command)},
              {"command_exit_code", known(report.command_status.value_or(-1))},
              {"failed_runs", known_list(report.failed_runs, failed_run_json)},
              {"timed_out", flag(report.timed_out)},
              {"hung", flag(report.hung)},
              {"waits", known_list(report.waits)},
              {"collectives", known_list(report.collectives, collectives_json)},
              {"cut_short", known_list(report.cuts)},
              {"crashed", flag(report.crashed)},
              {"unexplained_failure", flag(report.has_unexplained_failure)},
              {"did_work", report.did_work},
              {"simulated", simulated ? simulated_json(*simulated) : Json()},
              {"inconclusive", simulated ? Json(simulated->inconclusive) : Json()},
              {"dry_run", simulated ? dry_run_json(report) : Json()},
              {"shortened_run", simulated || report.diverted.empty() ? Json() : diverted_json(report)},
              {"provoked", provoked_json(report.provoked)},
              {"checked",
               object({{"processes", checked.processes}, {"calls", checked.calls}, {"launches", checked.launches}})},
              {"findings", or_empty(known_list(report.findings, merged_json))},
              {"suppressed", known_list(report.suppressed, merged_json)},
              {"unused_suppressions", known_list(report.unused_suppressions, unused_json)},
              {"memory", known_list(report.memory, memory_json)},
              {"out_of_memory", flag(report.ran_out_of_memory)},
              {"escaped", known_list(report.escaped, escape_json)},
              {"stacks", known_list(report.stuck, stuck_json)},
              {"notices", known_list(report.notices)},
              {"skipped_lines", report.skipped_lines > 0 ? Json(report.skipped_lines) : Json()},
              {"processes", or_empty(known_list(report.processes, process_json))}});
  return json_text(json, 1);
}

}  // namespace devguard::report
