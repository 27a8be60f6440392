#include "tools/dryrun/files/plan/scratch.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <tuple>

namespace devguard::dryrun {
namespace {

constexpr std::string_view kPrefix = ".devguard-dry-";
constexpr const char* kLockName = "devguard-scratch.lock";

bool is_in_memory(const std::string& folder) {
  struct statfs system {};
  return statfs(folder.c_str(), &system) == 0 && system.f_type == TMPFS_MAGIC;
}

std::vector<std::string> possible_homes() {
  const std::string chosen = variable("DEVGUARD_SCRATCH_DIR");
  if (!chosen.empty()) return {chosen};
  std::vector<std::string> homes = {variable("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"};
  // Checkpoints are large, and the simulated GPUs need the memory.
  std::stable_partition(homes.begin(), homes.end(), [](const auto& home) { return !is_in_memory(home); });
  return homes;
}

// Every step goes through a descriptor that was checked, so a link swapped in meanwhile leads nowhere.
void remove_entry(int parent, const std::string& name, dev_t device, std::uint64_t mount) {
  if (unlinkat(parent, name.c_str(), 0) == 0) return;
  const Descriptor folder(openat(parent, name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  if (!folder || fstat(folder.get(), &status) != 0) return;
  if (status.st_dev != device || mount_of(folder.get()) != mount) return;
  const std::string handle = "/proc/self/fd/" + std::to_string(folder.get());
  if ((status.st_mode & S_IRWXU) != S_IRWXU) chmod(handle.c_str(), S_IRWXU);
  for (const std::string& child : names_in(handle)) remove_entry(folder.get(), child, device, mount);
  unlinkat(parent, name.c_str(), AT_REMOVEDIR);
}

// Never follows a link, and leaves whatever is mounted inside.
void remove_tree(const std::string& folder) {
  const Descriptor parent(open(parent_of(folder).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  struct stat status {};
  if (!parent || fstat(parent.get(), &status) != 0) return;
  remove_entry(parent.get(), folder.substr(folder.rfind('/') + 1), status.st_dev, mount_of(parent.get()));
}

void remove_abandoned(const std::string& home) {
  for (const std::string& name : names_in(home)) {
    if (!name.starts_with(kPrefix)) continue;
    const std::string folder = join(home, name);
    const auto status = status_of(folder);
    if (!status || !S_ISDIR(status->st_mode) || status->st_uid != geteuid()) continue;
    const Descriptor lock(open(join(folder, kLockName).c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
    // A lock says nothing about another machine that shares the folder.
    if (lock && flock(lock.get(), LOCK_EX | LOCK_NB) == 0 &&
        read_file(join(folder, kLockName)) == read_file("/proc/sys/kernel/random/boot_id")) {
      remove_tree(folder);
    }
  }
}

}  // namespace

Scratch::Scratch() {
  std::string failures;
  for (const std::string& home : possible_homes()) {
    if (home.empty()) continue;
    std::string folder = join(real_path_so_far(home), kPrefix) + "XXXXXX";
    if (mkdtemp(folder.data()) == nullptr) {
      failures += " " + home + ": " + std::strerror(errno) + ".";
      continue;
    }
    path_ = folder;
    // The lock gets its name once it is held, or another run could take this folder for abandoned.
    const std::string unnamed = join(path_, "lock");
    lock_ = Descriptor(open(unnamed.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (flock(lock_.get(), LOCK_EX) == 0 && write_all(lock_.get(), read_file("/proc/sys/kernel/random/boot_id"))) {
      rename(unnamed.c_str(), join(path_, kLockName).c_str());
    }
    return;
  }
  throw InputError("cannot protect your files: there is no place for the job's diverted writes." + failures +
                   " Set DEVGUARD_SCRATCH_DIR to a folder that you can write to.");
}

// By the descriptor, because a helper may be where the scratch area is hidden.
void Scratch::spare_from_other_runs() const { std::ignore = ftruncate(lock_.get(), 0); }

void Scratch::preserve() {
  spare_from_other_runs();
  preserved_ = true;
}

Scratch::~Scratch() {
  if (!preserved_) remove_tree(path_);
  remove_abandoned(parent_of(path_));
}

}  // namespace devguard::dryrun
