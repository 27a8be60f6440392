#include "tools/cli/trial_runs.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <deque>
#include <utility>

#include "tools/cli/console.h"
#include "tools/cli/watch.h"
#include "tools/report/base/files.h"
#include "tools/report/base/text.h"

namespace devguard::cli {
namespace {

using report::concat;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kMaxValueBytes = 256 << 20;
constexpr auto kTimeToEnd = std::chrono::seconds(15);  // Longer than it gives its own job.
constexpr auto kTimeBetweenSigns = std::chrono::seconds(30);

// A trial writes nowhere and reaches nothing, and goes past each bug that it can.
Options for_a_trial(Options options, trial::Request& request) {
  // Under --provoke the second run is of the tests as they are, and those of other-gpu need their GPU.
  if (!request.has_gpus) request.has_gpus = std::exchange(options.provoke, "") == "other-gpu";
  options.allow_writes.clear();
  options.keep_writes.clear();
  options.allow_network = options.halt = false;
  options.keep_going = true;
  return options;
}

// The job inherits no terminal, input or open file. Those that close on exec are devguard's own.
void leave_the_users_streams() {
  setsid();
  const int nowhere = open("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere, stream);
  for (const std::string& name : report::names_in("/proc/self/fd").value_or(std::vector<std::string>())) {
    const int descriptor = static_cast<int>(report::parse_count(name).value_or(0));
    if (descriptor > STDERR_FILENO) fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  }
}

int cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

class TrialRun {
 public:
  TrialRun(const Options& options, const report::Suppressions& suppressions, trial::Request request)
      : suppressions_(suppressions), logs_("") {
    const pid_t parent = getpid();
    if ((process_ = fork()) < 0) throw trial::CannotTry("The trial could not be started.");
    if (process_ > 0) return;
    leave_the_users_streams();
    try {
      const Options changed = for_a_trial(options, request);
      const Trial trial{request, parent};
      const bool has_started = watch(changed, suppressions, logs_, &trial).started;
      logs_.close();
      _exit(has_started ? 0 : 1);
    } catch (const std::exception&) {
      _exit(1);
    }
  }
  TrialRun(const TrialRun&) = delete;

  // The first signal lets the process remove its scratch area.
  ~TrialRun() {
    if (!has_ended()) kill(process_, SIGTERM);
    for (const auto deadline = Clock::now() + kTimeToEnd; !has_ended(); usleep(10'000)) {
      if (Clock::now() > deadline) kill(process_, SIGKILL);
    }
  }

  bool has_ended() { return has_ended_ = has_ended_ || waitpid(process_, &status_, WNOHANG) != 0; }

  // One that has not ended counts as failed.
  trial::Run result() {
    if (!has_ended()) return {};
    if (status_ != 0) throw trial::CannotTry("The patched job could not be started with its files protected.");
    const auto ignore = [](std::string_view) {};
    report::JobReader reader(suppressions_, ignore, ignore, {logs_.run_id(), {}});
    reader.read_path(logs_.path());
    return {reader.finish(), take_values(logs_)};
  }

 private:
  const report::Suppressions& suppressions_;
  LogFolder logs_;
  pid_t process_ = -1;
  int status_ = 0;
  bool has_ended_ = false;
};

class Runner {
 public:
  Runner(const Options& options, const report::Suppressions& suppressions, bool is_one_process, int& interrupt)
      : options_(&options), suppressions_(&suppressions), interrupt_(&interrupt), is_one_process_(is_one_process) {}

  std::vector<trial::Run> operator()(const std::vector<trial::Request>& requests, bool may_overlap) {
    const bool overlaps = may_overlap && is_one_process_ && cores() >= std::ssize(requests);
    std::deque<TrialRun> started;
    std::vector<trial::Run> runs;
    for (std::size_t at = 0; at < requests.size(); ++at) {
      while (started.size() < (overlaps ? requests.size() : at + 1))
        started.emplace_back(*options_, *suppressions_, requests[started.size()]);
      wait_for(started[at], requests[at].has_gpus);
      runs.push_back(started[at].result());
    }
    return runs;
  }

 private:
  // A job may wait for ever for a GPU, so one without gets a few times what one with them has taken.
  void wait_for(TrialRun& run, bool has_gpus) {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) sigaddset(&signals, signal);
    const auto start = Clock::now();
    for (auto next_sign = start + kTimeBetweenSigns; !run.has_ended();) {
      const timespec patience{0, 20'000'000};
      if (const int signal = sigtimedwait(&signals, nullptr, &patience); signal > 0) {
        *interrupt_ = signal;
        throw trial::CannotTry("The trial was interrupted.");
      }
      const auto taken = Clock::now() - start;
      if (has_gpus) longest_ = std::max(longest_, taken);
      if (!has_gpus && taken > 3 * longest_ + std::chrono::minutes(1)) return;
      if (Clock::now() < next_sign) continue;
      say(concat("the trial has run for ", std::chrono::duration_cast<std::chrono::seconds>(taken).count(), " s"));
      next_sign += std::max<Clock::duration>(kTimeBetweenSigns, taken / 2);
    }
  }

  const Options* options_;
  const report::Suppressions* suppressions_;
  int* interrupt_;
  bool is_one_process_;  // Several would meet at the same port in both runs.
  Clock::duration longest_{};
};

}  // namespace

trial::HostValues take_values(const LogFolder& logs) {
  const std::string path = concat(logs.path(), '/', logs.run_id(), ".values");
  const trial::HostValues values(report::read_file(path, kMaxValueBytes).value_or(""));
  unlink(path.c_str());
  return values;
}

trial::Runner trial_runner(const Options& options, const report::Suppressions& suppressions,
                           const report::JobReport& first, int& interrupt) {
  const auto is_rank = [](const report::Process& process) { return process.rank >= 0; };
  return Runner(options, suppressions, first.processes.size() <= 1 && std::ranges::none_of(first.processes, is_rank),
                interrupt);
}

}  // namespace devguard::cli
