#include "shim/report/symbolizer.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <vector>

#include "shim/base/modules.h"
#include "shim/base/no_cancellation.h"
#include "shim/base/options.h"
#include "shim/output/console.h"
#include "shim/output/notices.h"

// The same as clone, which sanitizers would take for a fork.
extern "C" int __clone(int (*function)(void*), void* stack, int flags, void* argument, ...);

namespace devguard {
namespace {

constexpr timespec kTimeLimit{60, 0};
constexpr std::size_t kWaiterStackSize = std::size_t{256} * 1024;
constexpr long kCloseRange = 436;  // On every processor. The release's headers are older than the call.
constinit std::atomic<bool> has_hung{false};

// A file, not a pipe, so that neither side ever waits for the other.
class MemoryFile {
 public:
  MemoryFile() {
    const int first = static_cast<int>(syscall(SYS_memfd_create, "devguard", MFD_CLOEXEC));
    if (first < 0) return;
    descriptor_ = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(first);
  }
  ~MemoryFile() {
    if (descriptor_ >= 0) close(descriptor_);
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  [[nodiscard]] int descriptor() const { return descriptor_; }

  [[nodiscard]] std::string contents() const {
    std::string text;
    char block[4096];
    for (ssize_t size; (size = pread(descriptor_, block, sizeof block, static_cast<off_t>(text.size()))) > 0;) {
      text.append(block, size);
    }
    return text;
  }

 private:
  int descriptor_ = -1;
};

struct Launch {
  std::vector<const char*> words;
  std::vector<const char*> environment;
  posix_spawn_file_actions_t files{};
  const char* failure = "it could not be started";
};

int start_and_wait(void* argument) {
  auto& launch = *static_cast<Launch*>(argument);
  // Out of the job's process group, so that Ctrl-C does not cost the report.
  setpgid(0, 0);
  signal(SIGCHLD, SIG_DFL);
  pid_t child = 0;
  if (posix_spawn(&child, launch.words[0], &launch.files, nullptr, const_cast<char**>(launch.words.data()),
                  const_cast<char**>(launch.environment.data())) != 0) {
    return 0;
  }
  // The job goes on meanwhile, and a socket or a pipe that it closes must not stay open here.
  syscall(kCloseRange, 0, ~0U, 0);
  sigset_t ended;
  sigemptyset(&ended);
  sigaddset(&ended, SIGCHLD);
  if (sigtimedwait(&ended, nullptr, &kTimeLimit) < 0 && errno == EAGAIN) {
    kill(child, SIGKILL);
    has_hung.store(true);
  }
  int status = -1;
  waitpid(child, &status, 0);
  launch.failure = status == 0 ? nullptr : has_hung.load() ? "it hung" : "it failed";
  return 0;
}

// The symbolizer is the child of a go-between that has no exit signal. So the job gets no SIGCHLD, and its own wait
// calls never see a child that it did not start.
void run_unseen(Launch& launch) {
  std::vector<char> stack(kWaiterStackSize);
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const int waiter = __clone(start_and_wait, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK, &launch);
  if (waiter > 0) waitpid(waiter, nullptr, __WCLONE);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

std::string take_line(std::string& text) {
  const std::size_t end = text.find('\n');
  std::string line = text.substr(0, end);
  text.erase(0, end == std::string::npos ? end : end + 1);
  return line;
}

std::optional<Symbolized> parse(std::string answer) {
  const std::string verdict = take_line(answer);
  Symbolized parsed{.fingerprint = verdict.substr(0, verdict.rfind(' ')),
                    .suppressed = verdict.ends_with(" suppressed"),
                    .record = take_line(answer),
                    .line = take_line(answer),
                    .rest = answer};
  if (!parsed.record.starts_with('{') || !parsed.record.ends_with('}')) return std::nullopt;
  return parsed;
}

}  // namespace

SymbolizerSetup SymbolizerSetup::from_environment() {
  SymbolizerSetup setup{console_wants_colour(), {}};
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    // The job's preloads and library path are not for this program.
    if (std::strncmp(*entry, "LD_", 3) != 0) setup.environment.emplace_back(*entry);
  }
  return setup;
}

std::optional<Symbolized> symbolize(const std::string& raw_record, const SymbolizerSetup& setup) {
  if (has_hung.load()) return std::nullopt;
  const NoCancellation uninterrupted;
  const std::string program = private_file("devguard-symbolizer");
  Launch launch;
  launch.words = {program.c_str()};
  if (setup.wants_colour) launch.words.push_back("--colour");
  if (options().suppressions[0] != '\0')
    launch.words.insert(launch.words.end(), {"--suppressions", options().suppressions});
  launch.words.push_back(nullptr);
  for (const std::string& entry : setup.environment) launch.environment.push_back(entry.c_str());
  launch.environment.push_back(nullptr);

  const MemoryFile input;
  const MemoryFile output;
  const MemoryFile warnings;
  if (write_all(input.descriptor(), raw_record) && lseek(input.descriptor(), 0, SEEK_SET) == 0) {
    posix_spawn_file_actions_init(&launch.files);
    const bool redirected = posix_spawn_file_actions_adddup2(&launch.files, input.descriptor(), STDIN_FILENO) == 0 &&
                            posix_spawn_file_actions_adddup2(&launch.files, output.descriptor(), STDOUT_FILENO) == 0 &&
                            posix_spawn_file_actions_adddup2(&launch.files, warnings.descriptor(), STDERR_FILENO) == 0;
    if (redirected) run_unseen(launch);
    posix_spawn_file_actions_destroy(&launch.files);
  }

  constexpr std::string_view kPrefix = "devguard: ";
  for (std::string text = warnings.contents(); !text.empty();) {
    const std::string warning = take_line(text);
    if (warning.starts_with(kPrefix)) notice(warning.substr(kPrefix.size()));
  }
  auto answer = launch.failure == nullptr ? parse(output.contents()) : std::nullopt;
  if (!answer) {
    notice("findings are not symbolized or suppressed, because " + program +
           " gave no answer: " + (launch.failure != nullptr ? launch.failure : "its output was cut"));
  }
  return answer;
}

}  // namespace devguard
