#include "tools/cli/job.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <optional>
#include <utility>

#include "tools/cli/console.h"
#include "tools/cli/gpu_openings.h"
#include "tools/cli/log_folder.h"
#include "tools/cli/node_launcher.h"
#include "tools/cli/process_tree.h"
#include "tools/cli/signal_witness.h"
#include "tools/cli/signals.h"
#include "tools/dryrun/files/system/paths.h"
#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/schema/numbers.h"
#include "tools/schema/secrets.h"
#include "tools/schema/variables.h"

namespace devguard::cli {
namespace {

using report::concat;

constexpr double kFirstScanS = 0.01;
constexpr double kLongestScanGapS = 2;
constexpr double kPollS = 0.05;
constexpr double kHangPollS = 0.25;
constexpr double kStragglerWaitS = 2;
constexpr double kTerminateWaitS = 5;
constexpr double kStacksQuietS = 1;
constexpr double kStacksWaitS = 20;
constexpr std::size_t kMaxEscapes = 100;

int stack_signal() { return SIGRTMIN + 7; }

double now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

std::string mount_namespace() { return dryrun::link_target("/proc/self/ns/mnt"); }

std::string exec_failure(const std::string& program) {
  const int error = errno;
  if (error == ENOENT && report::exists(program) && !report::contains(program, "/")) {
    return concat(program, ": command not found. Did you mean ", program.ends_with(".py") ? "python " : "./", program,
                  '?');
  }
  if (error == ENOENT && report::exists(program)) return program + ": its interpreter or loader was not found";
  if (error == ENOENT) return program + ": command not found";
  return concat("cannot run ", program, ": ", std::strerror(report::is_folder(program) ? EISDIR : error));
}

class Supervisor {
 public:
  explicit Supervisor(const JobSettings& settings) : settings_(settings) {
    sigfillset(&handled_);
    sigprocmask(SIG_BLOCK, &handled_, nullptr);
    // If SIGCHLD is ignored, the kernel throws exit statuses away.
    inherited_child_action_ = std::signal(SIGCHLD, SIG_DFL);
    // Workers whose launcher has died stay in sight.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    witness_.emplace();
  }

  JobOutcome run() {
    // One that cannot be seen from the start is in another container.
    const bool has_owner = is_alive(settings_.ends_with);
    start();
    const double deadline = settings_.timeout_s > 0 ? now() + settings_.timeout_s : 1e18;
    double gap = kFirstScanS;
    const auto next_look = [&] { return settings_.has_hung ? std::min(now() + kHangPollS, deadline) : deadline; };
    // NOLINTNEXTLINE(bugprone-float-loop-counter): a time, not a counter.
    for (double next_scan = now(); !status_ && now() < deadline; wait_until(std::min(next_scan, next_look()))) {
      if (outcome_.hung = settings_.has_hung && settings_.has_hung(); outcome_.hung) break;
      // A context takes a while to make, so quick looks from now on see even a process that is soon gone.
      if (gpu_openings_.take()) next_scan = std::min(next_scan, now() + (gap = kFirstScanS));
      if (settings_.leaves_nothing_running && outcome_.was_interrupted) end_members();
      if (now() < next_scan) continue;
      if (settings_.has_shim && outcome_.started) look_for_escapes();
      if (settings_.now_and_then) settings_.now_and_then();
      if (has_owner && !is_alive(settings_.ends_with)) end_members();
      gap = std::min(gap * 1.3, kLongestScanGapS);
      next_scan = now() + gap;
    }
    outcome_.timed_out = !status_ && !outcome_.hung;
    if (!status_) stop_job();
    outcome_.status = outcome_.hung ? kFailedStatus : outcome_.timed_out ? kTimeoutStatus : *status_;
    say_if_verbose(concat("the command ended with status ", outcome_.status));
    const auto left = wait_for_members(kStragglerWaitS);
    if (settings_.leaves_nothing_running && !left.empty()) end_members();
    outcome_.still_running = {left.begin(), left.end()};
    wait_until(now());  // Reaps what has just ended.
    if (outcome_.timed_out || outcome_.hung) outcome_.signal = 0;
    return outcome_;
  }

 private:
  void start() {
    for (const auto& [name, value] : settings_.environment)
      say_if_verbose(masked_text(concat("set ", name, '=', value)));
    say_if_verbose("starting " + report::shell_words(masked_command(settings_.words)));
    int failure[2];
    if (pipe2(failure, O_CLOEXEC) != 0 || (job_ = fork()) < 0) report::throw_errno("cannot start the job");
    if (job_ == 0) {
      const auto [status, problem] = exec(failure[1]);
      report::write_all(failure[1], problem);
      _exit(status);
    }
    close(failure[1]);
    const std::string problem = report::read_descriptor(failure[0], 65536).value_or("");
    close(failure[0]);
    outcome_.started = problem.empty();
    if (!outcome_.started) say(problem);
  }

  // Returns only on failure.
  std::pair<int, std::string> exec(int failures) const {
    const std::string outer_mounts = mount_namespace();
    for (const auto& [name, value] : settings_.environment) setenv(name.c_str(), value.c_str(), 1);
    if (settings_.timeout_s > 0) setenv(env::kStackSignal.name, std::to_string(stack_signal()).c_str(), 1);
    if (std::string problem = settings_.before_exec ? settings_.before_exec() : ""; !problem.empty())
      return {kTroubleStatus, problem};
    if (!settings_.tasks.empty()) {
      // A tracer that protects files would not see a node's own mounts.
      const bool may_mount = settings_.may_hide_tmp && mount_namespace() != outer_mounts;
      if (std::string problem = become_tasks(settings_.tasks, may_mount, failures); !problem.empty())
        return {kTroubleStatus, problem};
    }
    // SIGKILL cannot be passed on, and whoever sends it to devguard means the job.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::signal(SIGCHLD, inherited_child_action_);
    sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
    exec_words(settings_.words);
    const int status = errno == ENOENT ? 127 : 126;
    return {status, exec_failure(masked_command(settings_.words)[0])};
  }

  // Returns early after any signal.
  void wait_until(double time) {
    const double left = std::clamp(time - now(), 0.0, 3600.0);
    const timespec patience{static_cast<time_t>(left),
                            static_cast<long>((left - static_cast<double>(static_cast<time_t>(left))) * 1e9)};
    siginfo_t info{};
    if (sigtimedwait(&handled_, &info, &patience) > 0 && !status_) pass_on(info);
    int status = 0;
    for (pid_t changed = 0; (changed = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
      if (changed != job_) continue;
      job_is_stopped_ = WIFSTOPPED(status);
      if (WIFSIGNALED(status)) status_ = 128 + (outcome_.signal = WTERMSIG(status));
      if (WIFEXITED(status)) status_ = WEXITSTATUS(status);
    }
    // Only with the job, which may handle the signal and go on.
    if (asked_to_stop_ != 0 && job_is_stopped_) suffer(std::exchange(asked_to_stop_, 0));
  }

  void pass_on(const siginfo_t& info) {
    const int signal = info.si_signo;
    // The kernel tells us of our own children and of our own failed writes.
    const bool is_ours = signal == SIGCHLD ? info.si_code > 0 : info.si_code == SI_USER && info.si_pid == getpid();
    if (is_ours) return;
    outcome_.was_interrupted |= signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
    if (outcome_.was_interrupted) note_stop();
    if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) asked_to_stop_ = signal;
    if (signal == SIGCONT) asked_to_stop_ = 0;
    if (witness_->saw(signal) && getpgid(job_) == getpgrp()) return;
    say_if_verbose(concat("passing signal ", signal, " on to the job"));
    info.si_code == SI_QUEUE ? sigqueue(job_, signal, info.si_value) : kill(job_, signal);
  }

  std::vector<pid_t> members() const {
    auto processes = descendants();
    std::erase(processes, witness_->pid());
    return processes;
  }

  std::vector<pid_t> wait_for_members(double patience) {
    const double deadline = now() + patience;
    auto left = members();
    for (; !left.empty() && now() < deadline; left = members()) wait_until(now() + kPollS);
    return left;
  }

  void look_for_escapes() {
    for (const pid_t process : members()) {
      auto reason = escape_reason(process);
      auto words = reason ? command_of(process) : std::vector<std::string>();
      if (words.empty()) continue;
      if (uses_real_gpu(process)) outcome_.unchecked_gpu_users.insert(program_of(process));
      if (has_nvidias_runtime(process)) outcome_.unsimulated.insert(program_of(process));
      if (outcome_.escaped.size() >= kMaxEscapes || !escaped_.insert(process).second) continue;
      outcome_.escaped.push_back({std::move(words), std::move(*reason)});
    }
  }

  // The shim answers by starting a symbolizer for each thread, so it is done when none has run for a while.
  void collect_stacks() {
    bool asked = false;
    for (const pid_t process : members()) {
      if (catches_signal(process, stack_signal())) asked |= kill(process, stack_signal()) == 0;
    }
    const double deadline = now() + kStacksWaitS;
    for (double quiet_at = now() + kStacksQuietS; asked && now() < std::min(quiet_at, deadline);
         wait_until(now() + kPollS / 5)) {
      const auto processes = members();
      if (std::any_of(processes.begin(), processes.end(), is_helper)) quiet_at = now() + kStacksQuietS;
    }
  }

  void stop_job() {
    say(outcome_.hung ? "the ranks' collectives can never end; stopping the job"
                      : "the time is up (--timeout); stopping the job");
    if (!outcome_.hung) collect_stacks();
    end_members();
  }

  void note_stop() {
    if (outcome_.stop_time < 0) outcome_.stop_time = microseconds_now();
  }

  void end_members() {
    note_stop();
    for (const pid_t process : members()) {
      // The nodes' launcher would pass it on, and a second one interrupts a task's clean-up.
      const bool is_launcher = process == job_ && !settings_.tasks.empty();
      is_launcher ? sigqueue(process, SIGTERM, {.sival_int = kSentToAll}) : kill(process, SIGTERM);
      kill(process, SIGCONT);
    }
    // Again and again, because a process may fork while the others are being killed.
    auto left = wait_for_members(kTerminateWaitS);
    for (const double deadline = now() + kTerminateWaitS; !left.empty() && now() < deadline;
         left = wait_for_members(kPollS)) {
      for (const pid_t process : left) kill(process, SIGKILL);
    }
  }

  const JobSettings& settings_;
  sigset_t handled_{};
  const sigset_t inherited_mask_ = inherited_signal_mask();
  sighandler_t inherited_child_action_;
  std::optional<SignalWitness> witness_;
  GpuOpenings gpu_openings_;
  pid_t job_ = -1;
  std::optional<int> status_;
  int asked_to_stop_ = 0;  // By this signal, such as Ctrl-Z's.
  bool job_is_stopped_ = false;
  std::set<pid_t> escaped_;
  JobOutcome outcome_;
};

}  // namespace

void exec_words(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const auto& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  execvp(pointers[0], pointers.data());
}

JobOutcome run_job(const JobSettings& settings) { return Supervisor(settings).run(); }

}  // namespace devguard::cli
