#include "tools/dryrun/files/overlay/allowed_folders.h"

#include <fcntl.h>
#include <sys/mount.h>

#include <cstdio>

namespace devguard::dryrun {
namespace {

// Spelled out because releases are built with older headers.
constexpr long kOpenTree = 428, kMoveMount = 429;
constexpr unsigned kCloneWithSubmounts = 0x8001, kFromDescriptor = 4;

int attach(const Descriptor& mount, const std::string& folder) {
  return syscall(kMoveMount, mount.get(), "", AT_FDCWD, folder.c_str(), kFromDescriptor) == 0 ? 0 : errno;
}

}  // namespace

// The real folder stays until the run ends, for the job may make it again.
int AllowedFolders::remove(const std::string& folder) {
  if (!is_folder(folder)) return rmdir(folder.c_str()) == 0 ? 0 : errno;
  if (!names_in(folder).empty()) return ENOTEMPTY;
  Descriptor mount(static_cast<int>(syscall(kOpenTree, AT_FDCWD, folder.c_str(), kCloneWithSubmounts | O_CLOEXEC)));
  if (!mount || umount2(folder.c_str(), MNT_DETACH) != 0) return EBUSY;
  if (rmdir(folder.c_str()) != 0) {
    const int error = errno;
    attach(mount, folder);
    return error;
  }
  detached_[folder] = std::move(mount);
  return 0;
}

int AllowedFolders::make(const std::string& folder) {
  if (mkdir(folder.c_str(), 0777) != 0) return errno;
  const auto mount = detached_.extract(folder);
  return mount ? attach(mount.mapped(), folder) : 0;
}

bool AllowedFolders::would_move_mount(const std::string& from, const std::string& to) const {
  return is_folder(from) && (plan_.holds_allowed(from) || plan_.holds_allowed(to));
}

int AllowedFolders::rename(const std::string& from, const std::string& to, unsigned flags) {
  if (!would_move_mount(from, to)) return move_entry(from, to, flags);
  if (from == to) return 0;
  if (is_within(to, from) || (flags & ~RENAME_NOREPLACE) != 0) return EINVAL;
  if (const int error = make(to); error != 0 && (error != EEXIST || flags != 0)) return error;
  if (!is_folder(to)) return ENOTDIR;
  if (!names_in(to).empty()) return ENOTEMPTY;
  for (const std::string& name : names_in(from)) {
    if (const int error = rename(join(from, name), join(to, name), 0)) return error;
  }
  return rmdir(from.c_str()) == 0 ? 0 : remove(from);
}

}  // namespace devguard::dryrun
