#include "shim/output/workers.h"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "shim/base/options.h"
#include "tools/schema/gaps.h"

namespace devguard {
namespace {

// As they were when the program was loaded, so a forked child has its parent's. 0 if no mark is wanted.
constinit pid_t first_id = 0;
constinit pid_t first_parent = 0;

struct Mark {
  explicit Mark(pid_t process) noexcept {
    utsname names{};
    uname(&names);
    std::snprintf(path, sizeof path, "%s/%s-%d%s", options().log_dir, names.nodename, process, kUnfinishedSuffix);
  }

  char path[PATH_MAX + NAME_MAX];
};

}  // namespace

void remember_ancestry() {
  if (options().log_dir[0] == '\0' || options().under_cli) return;
  first_id = getpid();
  first_parent = getppid();
  on_exit([](int status, void*) { mark_finished(status); }, nullptr);
}

std::optional<pid_t> mark_starter(const std::vector<std::string>& command) {
  // That is how Python starts a worker, or the server that forks them.
  const auto is_pythons = [](const std::string& word) { return word.starts_with("from multiprocessing."); };
  const pid_t starter = std::ranges::any_of(command, is_pythons) ? first_parent : first_id;
  // A daemon outlives the process that forked it.
  if (starter <= 0 || starter == getpid() || kill(starter, 0) != 0) return std::nullopt;
  if (mknod(Mark(starter).path, S_IFREG | S_IRUSR | S_IWUSR, 0) != 0 && errno != EEXIST) return std::nullopt;
  return starter;
}

void mark_finished(int status) noexcept {
  if (first_id != 0 && status == 0) unlink(Mark(getpid()).path);
}

}  // namespace devguard
