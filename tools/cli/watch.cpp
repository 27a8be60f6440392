#include "tools/cli/watch.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "tools/cli/console.h"
#include "tools/cli/gap_socket.h"
#include "tools/cli/hang_watch.h"
#include "tools/cli/installation.h"
#include "tools/cli/outputs.h"
#include "tools/cli/provoking.h"
#include "tools/cli/runner_outputs.h"
#include "tools/dryrun/files/protected_files.h"
#include "tools/dryrun/values/environment.h"
#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/report/finding/finding_json.h"
#include "tools/schema/secrets.h"
#include "tools/schema/variables.h"
#include "tools/simulator/launch/launch.h"

namespace devguard::cli {
namespace {

using report::concat;
using report::json_text;
using report::object;

std::string run_record(const Options& options, const LogFolder& logs) {
  const dryrun::Cluster& cluster = options.cluster;
  const auto simulated =
      object({{"devices", options.machine.devices},
              {"values", options.values},
              {"nodes", cluster.nodes > 0 ? report::Json(cluster.nodes) : report::Json()},
              {"tasks_per_node", cluster.tasks_per_node > 0 ? report::Json(cluster.tasks_per_node) : report::Json()},
              {"only_rank", report::known(cluster.only_rank)}});
  return json_text(object({{"type", "run"},
                           {"schema", kSchema},
                           {"version", DEVGUARD_VERSION},
                           {"run", logs.run_id()},
                           {"time", microseconds_now()},
                           {"host", host_name()},
                           {"pid", getpid()},
                           {"command", masked_command(options.words)},
                           {"keep_going", report::flag(options.keep_going)},
                           {"provoke", report::known(options.provoke)},
                           {"shim", options.no_shim ? report::Json(false) : report::Json()},
                           {"simulated", options.simulate ? simulated : report::Json()}}));
}

void log_outcome(const JobOutcome& outcome, const dryrun::FileChanges& changes, const GapSocket& gaps,
                 LogFolder& logs) {
  const auto log = [&](std::initializer_list<report::Member> members) { logs.append(json_text(object(members))); };
  for (const auto& [words, reason] : outcome.escaped)
    log({{"type", "escaped"}, {"command", masked_command(words)}, {"reason", reason}});
  for (const auto& program : outcome.unchecked_gpu_users)
    log({{"type", "gap"},
         {"text", concat("A process of ", program, " used a GPU without the shim, and is unchecked.")}});
  for (const auto& each : changes.diverted) log({{"type", "diverted"}, {"path", each.path}, {"change", each.change()}});
  if (!changes.kept_in.empty()) log({{"type", "kept"}, {"path", changes.kept_in}});
  for (const auto& text : changes.notices) log({{"type", "notice"}, {"text", text}});
  if (!outcome.still_running.empty()) {
    const std::string text =
        concat("The command left ", report::counted(outcome.still_running.size(), "process", "processes"),
               " running, whose later findings are not in this summary.");
    log({{"type", "notice"}, {"text", text}});
  }
  for (const auto& text : gaps.take()) log({{"type", "gap"}, {"text", text}});
  if (const auto text = logs.damage()) log({{"type", "gap"}, {"text", *text}});
  logs.end_with(object({{"type", "end"},
                        {"exit_code", outcome.status},
                        {"timed_out", report::flag(outcome.timed_out)},
                        {"hung", report::flag(outcome.hung)},
                        {"stop_time", report::known(outcome.stop_time)},
                        {"still_running", report::known_list(outcome.still_running)}}));
}

void log_those_that_left_the_simulator(const JobOutcome& outcome, LogFolder& logs) {
  for (const auto& program : outcome.unsimulated) {
    const std::string reason = concat("A process of ", program, " lost the simulated GPUs with its environment");
    logs.append(json_text(object({{"type", "simulator"}, {"event", "no-gpu"}, {"name", reason}})));
  }
}

// A pipe, as in --suppressions <(...), can be read only once, and every process of the job reads the file.
std::string path_for_job(const report::Suppressions& suppressions, const LogFolder& logs) {
  if (suppressions.path.empty()) return {};
  if (std::string real = report::real_path(suppressions.path); report::file_size(real)) return real;
  std::string copy = concat(logs.path(), '/', logs.run_id(), ".suppressions");
  const int descriptor = open(copy.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  for (const auto& line : suppressions.lines) {
    if (!report::write_all(descriptor, line.text + '\n')) report::throw_errno("cannot write " + copy);
  }
  close(descriptor);
  return copy;
}

void add_variables(JobSettings& job, const dryrun::Variables& variables) {
  job.environment.insert(job.environment.end(), variables.begin(), variables.end());
}

void check_simulator(const Options& options) {
  if (const auto problem = validate(options.cluster, options.machine.devices, options.words); !problem.empty())
    throw report::InputError(problem);
  if (const std::string problem = sim::validate(options.machine); !problem.empty()) throw report::InputError(problem);
  if (const std::string problem = sim::check_installation(private_dir()); !problem.empty())
    throw report::InputError(problem);
}

void simulate(const Options& options, const std::string& log_dir, JobSettings& job) {
  add_variables(job, sim::job_environment(options.machine, private_dir(), log_dir));
  add_variables(job, dryrun::dry_run_environment(options.values));
  job.environment.emplace_back("DEVGUARD_SIM_EXPECTS_SHIM", options.no_shim ? "0" : "1");
  say(concat("dry run on ", report::counted(options.machine.devices, "simulated GPU"),
             options.cluster.nodes > 1 ? concat(" on each of ", options.cluster.nodes, " nodes") : "",
             ": kernels do not run",
             options.values == "cpu" ? "; PyTorch's results are computed on the CPU" : ", and no values are computed"));
}

void spread_over_nodes(const Options& options, const dryrun::ProtectedFiles& protection, JobSettings& job) {
  job.tasks = tasks_of(options.cluster, options.machine.devices);
  job.may_hide_tmp = protection.diverts("/tmp") && report::current_folder() != "/tmp";
  const std::string shim = preloadable_shim();
  const std::string others = options.no_shim ? report::variable("LD_PRELOAD") : preload_list(shim);
  job.environment.emplace_back(
      "LD_PRELOAD", concat(others, others.empty() ? "" : ":", report::folder_of(shim), "/devguard/libnode-names.so"));
}

void protect(const Options& options, const dryrun::ProtectedFiles& protection, JobSettings& job) {
  job.environment.emplace_back("DEVGUARD_LOG_DIR", protection.log_dir());
  add_variables(job, protection.environment());
  add_variables(job, dryrun::startup_environment(private_dir(), options.steps, options.batches));
  add_variables(job, dryrun::offline_trackers());
  job.before_exec = [&protection] { return protection.enter(); };
  // A job that waits for a service would otherwise hang with no word of why.
  job.now_and_then = [&protection, said = std::size_t{0}]() mutable {
    for (const auto notices = protection.network_notices(); said < notices.size(); ++said) say(notices[said]);
  };
  if (options.simulate) {
    simulate(options, protection.log_dir(), job);
    if (options.cluster.nodes > 0) spread_over_nodes(options, protection, job);
  } else {
    const std::string shim = preloadable_shim();
    job.environment.emplace_back(
        "LD_PRELOAD", concat(preload_list(shim), ':', report::folder_of(shim), "/devguard/libpython-path.so"));
  }
  if (const std::string warning = protection.warning(); !warning.empty()) say(warning);
}

// --steps and --batches do nothing to a job that is short enough, or that trains without PyTorch's classes.
bool ran_in_full(const Options& options, const LogFolder& logs) {
  if (options.simulate) return false;
  const auto ignore = [](std::string_view) {};
  const report::Suppressions none;
  report::JobReader reader(none, ignore, ignore, {logs.run_id(), {}});
  logs.read_into(reader);
  return reader.finish().cuts.empty();
}

// Jupyter names itself in this variable so that its kernels can end with it. ipykernel only watches its own parent.
int jupyter_server(const Options& options) {
  const auto is_kernel = [](const std::string& word) { return word == "ipykernel_launcher" || word == "ipykernel"; };
  if (std::ranges::none_of(options.words, is_kernel)) return 0;
  return static_cast<int>(report::parse_count(report::variable("JPY_PARENT_PID")).value_or(0));
}

// Runs in the child, under protection, so that the writes are diverted.
std::string write_patched_files(const trial::Request& request, const dryrun::ProtectedFiles& protection) {
  for (const auto& [path, text] : request.files) {
    const int descriptor = protection.diverts(path) ? open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC) : -1;
    if (descriptor < 0 || !report::write_all(descriptor, text) || close(descriptor) != 0) return "cannot patch " + path;
  }
  return "";
}

void prepare_trial(const Trial& trial, const dryrun::ProtectedFiles& protection, JobSettings& job) {
  job.ends_with = trial.ends_with;
  job.leaves_nothing_running = true;
  if (!trial.request.has_gpus) job.environment.emplace_back("CUDA_VISIBLE_DEVICES", "");
  job.before_exec = [&] {
    const std::string problem = protection.enter();
    return problem.empty() ? write_patched_files(trial.request, protection) : problem;
  };
}

}  // namespace

bool tries_fixes(const Options& options) { return options.simulate && writes_patch(options); }

// The second is WSL's.
bool has_nvidia_driver() { return access("/dev/nvidiactl", F_OK) == 0 || access("/dev/dxg", F_OK) == 0; }

JobOutcome watch(const Options& options, const report::Suppressions& suppressions, LogFolder& logs,
                 const Trial* trial) {
  const std::string shim = options.no_shim ? "" : preloadable_shim();
  const GapSocket gaps;

  JobSettings job{.words = options.words,
                  .environment = {},
                  .before_exec = {},
                  .now_and_then = {},
                  .timeout_s = options.timeout_s,
                  .ends_with = jupyter_server(options),
                  .has_shim = !options.no_shim};
  job.environment = {{env::kLogDir.name, logs.path()}, {env::kRunId.name, logs.run_id()}, {env::kUnderCli.name, "1"}};
  job.environment.emplace_back(env::kGapKey.name, gaps.key());
  if (!options.no_shim) job.environment.emplace_back("LD_PRELOAD", preload_list(shim));
  if (options.verbose) job.environment.emplace_back(env::kVerbose.name, "1");
  if (options.halt) job.environment.emplace_back(env::kHalt.name, "1");
  if (options.races) job.environment.emplace_back(env::kRaces.name, "1");
  if (options.keep_going) job.environment.emplace_back(env::kKeepGoing.name, "1");
  if (tries_fixes(options)) job.environment.emplace_back(env::kTriesFixes.name, "1");
  if (!suppressions.path.empty())
    job.environment.emplace_back(env::kSuppressions.name, path_for_job(suppressions, logs));
  add_provoking_variables(options, job);
  if (options.simulate && !options.no_shim) {
    job.environment.emplace_back(env::kEndsHangs.name, "1");
    job.has_hung = [hangs = HangWatch(logs)]() mutable { return hangs.has_hung(); };
  }
  RunnerOutputs runner_outputs;
  if (options.simulate) check_simulator(options);
  std::optional<dryrun::ProtectedFiles> protection;
  if (options.is_protected()) {
    protection.emplace(dryrun::Settings{options.allow_writes, runner_outputs.keep_folder(options.keep_writes),
                                        logs.path(), options.words, options.allow_network, options.simulate});
    protect(options, *protection, job);
    if (trial) prepare_trial(*trial, *protection, job);
  }
  // Only now, because the reports may be meant for the log folder, or for one that --allow-writes has made.
  if (!trial) check_outputs(options);
  logs.append(run_record(options, logs));

  say_if_verbose(has_nvidia_driver() ? "found an NVIDIA driver" : "found no NVIDIA driver");
  JobOutcome outcome = run_job(job);
  dryrun::FileChanges changes;
  if (trial && protection) protection->discard();
  if (!trial && protection) changes = protection->finish(ran_in_full(options, logs));
  runner_outputs.write(changes);
  if (options.simulate) log_those_that_left_the_simulator(outcome, logs);
  log_outcome(outcome, changes, gaps, logs);
  return outcome;
}

}  // namespace devguard::cli
