#include "shim/output/workers.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "shim/base/no_cancellation.h"
#include "shim/base/options.h"
#include "shim/output/json.h"
#include "tools/schema/gaps.h"
#include "tools/schema/numbers.h"

namespace devguard {
namespace {

// As they were when the program was loaded, so a forked child has its parent's. 0 if no mark is wanted.
constinit pid_t first_id = 0;
constinit pid_t first_parent = 0;

struct ProcessFile {
  ProcessFile(pid_t process, const char* name) noexcept {
    std::snprintf(text, sizeof text, "/proc/%d/%s", process, name);
    const int file = open(text, O_RDONLY | O_CLOEXEC);
    size = file < 0 ? 0 : std::max<ssize_t>(read(file, text, sizeof text - 1), 0);
    text[size] = '\0';
    if (file >= 0) close(file);
  }

  char text[1024] = {};
  std::size_t size = 0;
};

// The fields of /proc/PID/stat, by their numbers in proc(5).
class Status {
 public:
  explicit Status(pid_t process) noexcept : file_(process, "stat") {}

  [[nodiscard]] bool is_alive() const { return std::strchr("ZX", *field(3)) == nullptr; }
  [[nodiscard]] pid_t parent() const { return static_cast<pid_t>(number(4)); }
  [[nodiscard]] bool is_forked_without_exec() const { return (number(9) & 0x40) != 0; }
  [[nodiscard]] long long start() const { return number(22); }

 private:
  [[nodiscard]] const char* field(int wanted) const {
    const char* place = std::strrchr(file_.text, ')');
    for (int at = 2; at < wanted && place != nullptr; ++at) place = std::strchr(place + 1, ' ');
    return place == nullptr ? "" : place + 1;
  }
  [[nodiscard]] long long number(int wanted) const { return std::strtoll(field(wanted), nullptr, 10); }

  ProcessFile file_;
};

struct Mark {
  // With the start time, because a container gives each of its runs the same ids.
  explicit Mark(pid_t process) noexcept {
    utsname names{};
    uname(&names);
    std::ranges::replace(names.nodename, '/', '_');
    std::snprintf(name, sizeof name, "%s-%d-%lld", names.nodename, process, Status(process).start());
    std::snprintf(unfinished, sizeof unfinished, "%s%s", name, kUnfinishedSuffix);
    std::snprintf(succeeded, sizeof succeeded, "%s.starter.jsonl", name);
  }
  ~Mark() {
    if (folder >= 0) close(folder);
  }
  Mark(const Mark&) = delete;
  Mark& operator=(const Mark&) = delete;

  // Whole paths would be too much for a signal handler's stack.
  int folder = open(options().log_dir, O_PATH | O_CLOEXEC);
  char name[128];
  char unfinished[160];
  char succeeded[160];
};

// That is how Python starts a worker, or the server that forks them.
bool is_started_by_multiprocessing(pid_t process) {
  using namespace std::string_view_literals;
  const ProcessFile command(process, "cmdline");
  return std::string_view(command.text, command.size).find("\0from multiprocessing."sv) != std::string_view::npos;
}

// The inode of its executable.
ino_t program_of(pid_t process) {
  struct stat program {};
  stat(("/proc/" + std::to_string(process) + "/exe").c_str(), &program);
  return program.st_ino;
}

// A worker may have workers of its own, and be killed along with them.
pid_t outermost_starter(pid_t process) {
  const Status status(process);
  const bool is_worker = (status.is_forked_without_exec() || is_started_by_multiprocessing(process)) &&
                         program_of(process) == program_of(status.parent());
  return is_worker ? outermost_starter(status.parent()) : process;
}

}  // namespace

void remember_ancestry() {
  if (options().log_dir[0] == '\0' || options().under_cli) return;
  first_id = getpid();
  first_parent = getppid();
  on_exit([](int status, void*) { mark_finished(status); }, nullptr);
}

std::string mark_starter() {
  if (first_id == 0) return "";
  const NoCancellation uninterrupted;
  const pid_t nearest = is_started_by_multiprocessing(getpid()) ? first_parent : first_id;
  // A daemon outlives the process that forked it.
  if (nearest == getpid() || !Status(nearest).is_alive()) return "";
  const Mark mark(outermost_starter(nearest));
  // All its workers write the same bytes to the same place.
  const std::string record =
      JsonObject().string("type", "succeeded").number("schema", kSchema).string("starter", mark.name).text() + "\n";
  const int file = openat(mark.folder, mark.unfinished, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return "";
  const bool is_written = write(file, record.data(), record.size()) == std::ssize(record);
  close(file);
  return is_written ? mark.name : "";
}

void mark_finished(int status) noexcept {
  if (first_id == 0 || status != 0) return;
  const NoCancellation uninterrupted;
  const Mark mark(getpid());
  renameat(mark.folder, mark.unfinished, mark.folder, mark.succeeded);
}

}  // namespace devguard
