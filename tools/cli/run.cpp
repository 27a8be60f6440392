#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/outputs.h"
#include "tools/cli/provoking.h"
#include "tools/cli/signals.h"
#include "tools/cli/symbolizing.h"
#include "tools/cli/trial_runs.h"
#include "tools/cli/watch.h"
#include "tools/report/base/files.h"
#include "tools/report/formats/summary.h"
#include "tools/trial/search.h"

namespace devguard::cli {
namespace {

std::int64_t console_inode() {
  struct stat status {};
  fstat(STDERR_FILENO, &status);
  return static_cast<std::int64_t>(status.st_ino);
}

bool asked_in_vain_for_a_gpu(const report::JobReport& job) {
  const auto used_a_gpu = [](const report::Process& process) { return !process.gpus.empty(); };
  return job.checked.calls > 0 && std::ranges::none_of(job.processes, used_a_gpu) && !has_nvidia_driver();
}

std::int64_t records_of(const report::JobReport& job) {
  std::int64_t records = 0;
  for (const report::Process& process : job.processes) records += process.run.empty() ? 0 : process.records;
  return records;
}

// The outcome has devguard's own exit status.
JobOutcome run_and_report(const Options& options) {
  const report::Suppressions suppressions = load_suppressions(options);
  LogFolder logs(options.log_dir);
  JobOutcome outcome = watch(options, suppressions, logs);

  report::JobReader reader(suppressions, say, say_if_verbose, {logs.run_id(), outcome.still_running});
  logs.read_into(reader);
  report::JobReport result = reader.finish();
  logs.close(records_of(result));
  locate_first_read(result);
  if (!options.simulate && outcome.status != 0 && asked_in_vain_for_a_gpu(result)) {
    result.add_notice(
        "No NVIDIA driver was found. To try the job on simulated GPUs, put --simulate 2 before its command.");
  }
  result.fail_on = options.fail_on;
  result.require_cuda = options.require_cuda;
  const bool halted = options.halt && result.count(Severity::kError) > 0;
  result.exit_code = outcome.status != 0 ? outcome.status : halted ? kFailedStatus : result.verdict();
  if (!options.provoke.empty() && outcome.started && !outcome.timed_out && !outcome.was_interrupted)
    result.exit_code = verdict_of_provoked_run(result, outcome.status);

  trial::HostValues values = take_values(logs);
  // Ctrl-C has asked for an end, and a trial would start the job again.
  if (tries_fixes(options) && outcome.started && !outcome.was_interrupted) {
    int interrupt = 0;
    const Options for_trials = with_failed_tests_chosen(options, result);
    const trial::Runner runner = trial_runner(for_trials, suppressions, result, interrupt);
    trial::try_fixes(result, std::move(values), source_root(options), runner, say);
    if (interrupt != 0) outcome.signal = interrupt;
  }

  const bool written = write_outputs(options, result, STDERR_FILENO);
  if (outcome.started) report::write_all(STDERR_FILENO, run_summary(result, style_for(STDERR_FILENO), console_inode()));
  outcome.status = result.exit_code == 0 && !written ? kTroubleStatus : result.exit_code;
  return outcome;
}

}  // namespace

int run_command(const Options& options) {
  if (options.words.empty())
    throw report::InputError("no command to run. Try `devguard python train.py`, or see devguard --help");
  if (options.halt && options.keep_going)
    throw report::InputError("--halt stops at the first error and --keep-going goes past it: give one of them");
  if (options.no_shim && (options.steps > 0 || options.batches > 0))
    throw report::InputError("the shim carries out --steps and --batches, so --no-shim cannot be given with them");
  const JobOutcome outcome = run_and_report(prepared_for_provoking(options));
  // Dying of the job's crash would pass for a crash of devguard's, so those stay a status of 128 + N.
  constexpr int kCrashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS, SIGKILL};
  if (outcome.signal != 0 && std::ranges::count(kCrashes, outcome.signal) == 0) suffer(outcome.signal);
  return outcome.status;
}

}  // namespace devguard::cli
