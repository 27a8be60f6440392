#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <csignal>
#include <deque>

#include "tools/dryrun/files/plan/protection.h"
#include "tools/dryrun/files/system/file_locks.h"
#include "tools/dryrun/files/system/helper_process.h"
#include "tools/dryrun/files/system/registers.h"
#include "tools/dryrun/files/trace/path_calls.h"

namespace devguard::dryrun {
namespace {

volatile sig_atomic_t pause_is_over = 0;

// The timer repeats, in case it first goes off just before waitpid.
void set_pause_timer(int milliseconds) {
  struct sigaction action {};
  action.sa_handler = [](int) { pause_is_over = 1; };
  sigaction(SIGALRM, &action, nullptr);
  const itimerval timer{{0, milliseconds * 1000}, {0, milliseconds * 1000}};
  setitimer(ITIMER_REAL, &timer, nullptr);
  pause_is_over = 0;
}

class Tracer {
 public:
  Tracer(ShadowTree& tree, NetworkGate* network) : tree_(tree), network_(network) {}

  // Serves the job's processes until `last` ends.
  void run(pid_t last) {
    while (true) {
      if (pause_is_over != 0) resume_paused();
      int status = 0;
      const pid_t process = waitpid(-1, &status, __WALL);
      if (process < 0 && errno == EINTR) continue;
      if (process < 0 || process == last) return;
      if (!WIFSTOPPED(status)) {
        altered_.erase(process);
      } else if (process == running_alone_) {
        stops_.emplace_front(process, status);
      } else {
        stops_.emplace_back(process, status);
      }
      if (process == running_alone_) running_alone_ = 0;
      for (; running_alone_ == 0 && !stops_.empty(); stops_.pop_front()) {
        const auto [stopped, how] = stops_.front();
        on_stop(stopped, WSTOPSIG(how), how >> 16);
      }
    }
  }

 private:
  struct AlteredCall {
    Registers registers;
    bool repeat;
    bool retries;
    bool awaits_entry = false;
    bool runs_alone = false;
  };

  void on_stop(pid_t process, int signal, int event) {
    if (event == PTRACE_EVENT_SECCOMP) {
      ptrace(!stops_again_on_entry_.has_value() || begin_call(process) ? PTRACE_SYSCALL : PTRACE_CONT, process, 0, 0);
    } else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
      ptrace(PTRACE_LISTEN, process, 0, 0);  // Job control: it stays stopped until SIGCONT.
    } else if (signal == (SIGTRAP | 0x80)) {
      on_call_stop(process);
    } else {
      if (event == PTRACE_EVENT_EXEC) altered_.erase(process);
      ptrace(PTRACE_CONT, process, 0, event == 0 ? signal : 0);
    }
  }

  void on_call_stop(pid_t process) {
    const auto altered = altered_.find(process);
    if (!stops_again_on_entry_.has_value()) {
      stops_again_on_entry_ = static_cast<long>(registers_of(process).value().result()) != -EBADF;
    } else if (altered != altered_.end() && std::exchange(altered->second.awaits_entry, false)) {
      if (altered->second.runs_alone) running_alone_ = process;
      ptrace(PTRACE_SYSCALL, process, 0, 0);
      return;
    }
    if (end_call(process)) ptrace(PTRACE_CONT, process, 0, 0);
  }

  // The interrupt leads each through the kernel's signal handling, which is what restarts a call.
  void resume_paused() {
    set_pause_timer(0);
    for (const pid_t process : std::exchange(paused_, {})) {
      ptrace(PTRACE_INTERRUPT, process, 0, 0);
      ptrace(PTRACE_CONT, process, 0, 0);
    }
  }

  void judge_socket(SystemCall& call) {
    const auto locate = [&](const std::string& name) -> SocketFile {
      const std::string folder = tree_.name_of_open(link_target(descriptor_link(call.process, AT_FDCWD)));
      const Place place = tree_.find(call.process, name.starts_with('/') ? name : join(folder, name), true);
      return {place.path, place.status.has_value()};
    };
    try {
      if (const auto error = network_->judge({call.process, call.number, call.arguments, locate}))
        call.result = -*error;
    } catch (const CallFails& failure) {
      call.result = -failure.error;
    }
  }

  // Returns whether the call must be seen again when it ends.
  bool begin_call(pid_t process) {
    const std::optional<Registers> original = registers_of(process);
    if (!original) return false;
    Registers registers = *original;
    SystemCall call{process, static_cast<long>(registers.running_call()), {}};
    for (std::size_t index = 0; index < call.arguments.size(); ++index)
      call.arguments[index] = registers.argument(index);
    if (network_ != nullptr && NetworkGate::judges(call.number)) judge_socket(call);
    if (!call.result) redirect(call, tree_);

    if (call.result) {
      registers.running_call() = processor::kNoCall;
      registers.result() = *call.result;
      set_registers(process, registers);
      if (call.retries) altered_[process] = {*original, false, true};
      return call.retries;
    }
    if (call.buffers.empty() && !call.runs_alone) return false;
    if (call.runs_alone) running_alone_ = process;

    bool written = true;
    std::uint64_t address = registers.stack() - kRedZone;
    for (const auto& [index, bytes] : call.buffers) {
      address = (address - bytes.size()) & ~std::uint64_t{7};
      written = write_memory(process, address, bytes.data(), bytes.size()) && written;
      call.arguments[index] = address;
    }
    if (!written) {
      // Only the process itself can grow its stack: have it write there, then make its call again.
      call.number = SYS_rt_sigpending;
      call.arguments = {address, sizeof(std::uint64_t)};
    }
    registers.running_call() = call.number;
    for (std::size_t index = 0; index < call.arguments.size(); ++index)
      registers.argument(index) = call.arguments[index];
    set_registers(process, registers);
    altered_[process] = {*original, !written, call.retries, stops_again_on_entry_ == true, call.runs_alone};
    return true;
  }

  // Compiled code counts on a system call leaving its argument registers alone. Returns whether the process goes on.
  bool end_call(pid_t process) {
    auto altered = altered_.extract(process);
    std::optional<Registers> now = altered ? registers_of(process) : std::nullopt;
    if (!now) return true;
    const auto result = static_cast<long>(now->result());
    Registers& registers = altered.mapped().registers;
    if (altered.mapped().repeat && result >= 0) {
      registers.next_call() = registers.running_call();
      registers.instruction() -= processor::kSystemCallInstruction.size();
    } else {
      registers.result() = result;
    }
    const bool pauses = altered.mapped().retries && result == -EAGAIN;
    if (pauses) {
      registers.result() = -kRestartCall;
      if (paused_.empty()) set_pause_timer(kLockRetryMs);
      paused_.push_back(process);
    }
    set_registers(process, registers);
    return !pauses;
  }

  ShadowTree& tree_;
  NetworkGate* network_;
  // Whether a call stops once more before it runs, as in gVisor. Taking that for its end would undo the redirection.
  // The job's first call shows it: see `enter`.
  std::optional<bool> stops_again_on_entry_;
  pid_t running_alone_ = 0;
  std::deque<std::pair<pid_t, int>> stops_;  // Those that wait for it.
  std::vector<pid_t> paused_;
  std::unordered_map<pid_t, AlteredCall> altered_;
};

void attach(pid_t job) {
  // Without its tracer a process could not even open a file, so none outlives it.
  constexpr long kOptions = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                            PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL;
  require(ptrace(PTRACE_SEIZE, job, 0, kOptions) == 0, "ptrace");
}

void trace(const Plan& plan, int socket) {
  umask(0);
  ShadowTree tree(plan);
  send_message(socket, std::to_string(getpid()));
  const auto request = receive_message(socket);
  if (!request || request->text.empty()) return;
  attach(std::stoi(request->text));

  // A child waits for the word to stop, so that one waitpid hears of everything.
  const pid_t listener = fork();
  require(listener >= 0, "fork");
  if (listener == 0) {
    receive_message(socket);
    _exit(0);
  }
  send_message(socket, "");
  Tracer(tree, plan.network.get()).run(listener);
  for (const Diversion& diversion : tree.diversions()) {
    send_message(socket, static_cast<char>('0' + static_cast<int>(diversion.kind)) + diversion.path);
  }
  for (const auto& [path, origin] : tree.renamed_originals()) send_message(socket, (path + '\0').append(origin));
}

class Traced final : public Protection {
 public:
  explicit Traced(const Plan& plan)
      : plan_(plan),
        root_(ShadowTree::root_in(plan)),
        helper_(start_helper(plan.scratch_area.lock(), [&](int socket) { trace(plan, socket); })) {
    const std::string greeting = answer();
    tracer_ = std::atoi(greeting.c_str());
    if (tracer_ == 0) throw std::runtime_error(greeting);
  }

  void enter() const override {
    prctl(PR_SET_PTRACER, tracer_, 0, 0, 0);  // Yama lets only ancestors trace, unless told otherwise.
    send_message(helper_.get(), std::to_string(getpid()));
    if (const std::string failure = answer(); !failure.empty()) throw std::runtime_error(failure);
    CallFilter filter = plan_.is_open("/") ? CallFilter(SECCOMP_RET_ALLOW) : path_call_filter();
    if (plan_.network) NetworkGate::stop_at_calls(filter, SECCOMP_RET_TRACE);
    require(filter.install(0) == 0, "installing a seccomp filter");
    // Both end with EBADF. Another protected run around this one answers the first before the tracer sees it.
    syscall(SYS_bind, -1, nullptr, 0);
    syscall(SYS_openat, -1, "probe", O_RDONLY);
  }

  std::vector<Diversion> finish() override {
    std::vector<Diversion> found;
    send_message(helper_.get(), "");
    while (const auto message = receive_message(helper_.get())) {
      const std::string& text = message->text;
      if (const std::size_t end = text.find('\0'); end != std::string::npos) {
        originals_[text.substr(0, end)] = text.substr(end + 1);
      } else if (text.find('/') == 1) {
        found.push_back({static_cast<Diversion::Kind>(text[0] - '0'), text.substr(1)});
      }
    }
    return found;
  }

  [[nodiscard]] std::string source_of(const std::string& path) const override {
    const auto original = originals_.find(path);
    return original != originals_.end() ? original->second : root_ + path;
  }

 private:
  [[nodiscard]] std::string answer() const {
    const auto message = receive_message(helper_.get());
    return message ? message->text : "the tracer was killed";
  }

  const Plan& plan_;
  std::string root_;
  std::unordered_map<std::string, std::string> originals_;
  Descriptor helper_;
  pid_t tracer_ = 0;
};

}  // namespace

std::unique_ptr<Protection> protect_with_tracer(const Plan& plan) { return std::make_unique<Traced>(plan); }

}  // namespace devguard::dryrun
