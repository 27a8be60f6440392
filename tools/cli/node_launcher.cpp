#include "tools/cli/node_launcher.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>
#include <optional>
#include <utility>

#include "tools/cli/console.h"
#include "tools/cli/process_tree.h"
#include "tools/dryrun/nodes/temporary_folders.h"
#include "tools/report/base/text.h"

namespace devguard::cli {
namespace {

using namespace std::chrono_literals;
using report::concat;
using Clock = std::chrono::steady_clock;

// Nodes that have the same bug get the time to say so.
constexpr auto kBeforeTerminating = 2s;
constexpr auto kBeforeKilling = 7s;
constexpr timespec kPoll{0, 100'000'000};

// All else is blocked, as devguard left it. These stop the launcher with the job, so that a shell sees it stop.
void allow_stops() {
  sigset_t stops;
  sigemptyset(&stops);
  for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU}) sigaddset(&stops, signal);
  sigprocmask(SIG_UNBLOCK, &stops, nullptr);
}

class Launcher {
 public:
  explicit Launcher(std::map<pid_t, int> nodes) : nodes_(std::move(nodes)) {
    sigfillset(&handled_);
    for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU}) sigdelset(&handled_, signal);
  }

  // Gives the wait status of the first task to fail, or 0.
  int wait_for_tasks() {
    for (bool has_terminated = false; !nodes_.empty() || (failed_at_ && !descendants().empty()); reap()) {
      siginfo_t info{};
      // A signal from anyone but devguard went to the whole group.
      if (sigtimedwait(&handled_, &info, &kPoll) > 0 && info.si_signo != SIGCHLD) {
        was_signalled_ |= info.si_signo == SIGINT || info.si_signo == SIGTERM || info.si_signo == SIGHUP;
        const bool all_have_it = info.si_code == SI_QUEUE && info.si_value.sival_int == kSentToAll;
        for (const auto& [task, node] : nodes_) {
          if (info.si_pid == getppid() && !all_have_it) kill(task, info.si_signo);
        }
      }
      if (!failed_at_ || Clock::now() < *failed_at_ + kBeforeTerminating) continue;
      const bool is_overdue = Clock::now() > *failed_at_ + kBeforeKilling;
      if (!has_terminated && !nodes_.empty())
        say(concat("a task failed on ", dryrun::node_name(failed_node_), "; ending the others"));
      if (std::exchange(has_terminated, true) && !is_overdue) continue;
      for (const pid_t process : descendants()) kill(process, is_overdue ? SIGKILL : SIGTERM);
    }
    return failure_;
  }

 private:
  void reap() {
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto task = nodes_.extract(ended);
      if (!task || status == 0 || failure_ != 0) continue;
      failure_ = status;
      failed_node_ = task.mapped();
      // Tasks that were all asked to end may take their time, as to save a checkpoint.
      if (!was_signalled_) failed_at_ = Clock::now();
    }
  }

  std::map<pid_t, int> nodes_;  // Of the tasks that still run.
  sigset_t handled_{};
  bool was_signalled_ = false;
  int failure_ = 0;
  int failed_node_ = 0;
  std::optional<Clock::time_point> failed_at_;
};

[[noreturn]] void end_like(int status) {
  if (const int signal = WTERMSIG(status); WIFSIGNALED(status) && (signal == SIGINT || signal == SIGTERM)) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    raise(signal);
    sigprocmask(SIG_UNBLOCK, &only, nullptr);
  }
  _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

}  // namespace

std::string become_tasks(const std::vector<dryrun::Task>& tasks, bool may_mount, int failures) try {
  std::set<int> used;
  for (const dryrun::Task& task : tasks) used.insert(task.node);
  const dryrun::TemporaryFolders folders(used, may_mount);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::map<pid_t, int> nodes;
  for (const dryrun::Task& task : tasks) {
    const pid_t child = fork();
    // Those that have started die with this process.
    if (child < 0) return concat("cannot start a task on ", dryrun::node_name(task.node), ": ", std::strerror(errno));
    if (child > 0) {
      nodes[child] = task.node;
      continue;
    }
    for (const auto& [name, value] : task.variables) setenv(name.c_str(), value.c_str(), 1);
    folders.enter(task.node);
    // The first task has the terminal's input, and says it if the command cannot be run.
    if (!nodes.empty()) {
      const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
      dup2(nothing, STDIN_FILENO);
      dup3(nothing, failures, O_CLOEXEC);
    }
    return {};
  }
  close(failures);
  allow_stops();
  const int status = Launcher(std::move(nodes)).wait_for_tasks();
  folders.remove();
  end_like(status);
} catch (const std::exception& error) {
  return concat("cannot give the nodes their temporary folders: ", error.what());
}

}  // namespace devguard::cli
