#include "tools/dryrun/files/system/paths.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace devguard::dryrun {
namespace {

std::uint64_t mount_at(const std::string& path) {
  return mount_of(Descriptor(open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)).get());
}

bool stays_on_mount(const std::string& path, std::uint64_t mount) {
  if (mount_at(path) != mount) return false;
  if (!is_folder(path)) return true;
  const std::vector<std::string> names = names_in(path);
  return std::all_of(names.begin(), names.end(),
                     [&](const auto& name) { return stays_on_mount(join(path, name), mount); });
}

int move_folder(const std::string& from, const struct stat& status, const std::string& to) {
  if (rmdir(to.c_str()) != 0 && errno != ENOENT) return errno;
  if (mkdir(to.c_str(), S_IRWXU) != 0) return errno;
  for (const std::string& name : names_in(from)) {
    if (const int error = move_entry(join(from, name), join(to, name), 0)) return error;
  }
  copy_attributes(status, to);
  return rmdir(from.c_str()) == 0 ? 0 : errno;
}

}  // namespace

void require(bool succeeded, const std::string& action) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), action);
}

bool is_within(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || folder == "/" || path[folder.size()] == '/');
}

std::string join(const std::string& folder, std::string_view name) {
  return std::string(folder).append(folder.ends_with('/') ? "" : "/").append(name);
}

std::string parent_of(const std::string& path) { return path.substr(0, std::max<std::size_t>(path.rfind('/'), 1)); }

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    if (end > start) parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::string link_target(const std::string& path) {
  char target[PATH_MAX];
  const ssize_t size = readlink(path.c_str(), target, sizeof target);
  return size > 0 ? std::string(target, size) : "";
}

std::string real_path_so_far(const std::string& path) {
  std::string resolved = real_path(path.starts_with('/') ? "/" : ".");
  for (const std::string& name : split(path, '/')) {
    if (name == ".") continue;
    const std::string next = name == ".." ? parent_of(resolved) : join(resolved, name);
    resolved = real_path(next);
    if (resolved.empty()) resolved = next;
  }
  return resolved;
}

std::optional<struct stat> status_of(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return std::nullopt;
  return status;
}

bool is_folder(const std::string& path) {
  const auto status = status_of(path);
  return status && S_ISDIR(status->st_mode);
}

bool is_regular_file(const std::string& path) {
  const auto status = status_of(path);
  return status && S_ISREG(status->st_mode);
}

bool is_writable(const std::string& path) { return access(path.c_str(), W_OK) == 0; }

bool make_folders(const std::string& path) {
  return is_folder(path) || (make_folders(parent_of(path)) && (mkdir(path.c_str(), 0777) == 0 || is_folder(path)));
}

std::uint64_t number_in(const std::string& path, const std::string& key, int base) {
  const std::string text = '\n' + read_file(path);
  const std::size_t at = text.find('\n' + key);
  return at == std::string::npos ? 0 : std::strtoull(&text[at + 1 + key.size()], nullptr, base);
}

std::uint64_t mount_of(int descriptor) {
  return number_in("/proc/self/fdinfo/" + std::to_string(descriptor), "mnt_id:");
}

void copy_attributes(const struct stat& original, const std::string& path) {
  const bool same_owner = lchown(path.c_str(), original.st_uid, original.st_gid) == 0;
  if (!S_ISLNK(original.st_mode)) chmod(path.c_str(), original.st_mode & (same_owner ? 07777 : 01777));
  const timespec times[] = {original.st_atim, original.st_mtim};
  utimensat(AT_FDCWD, path.c_str(), times, AT_SYMLINK_NOFOLLOW);
}

int copy_contents(const std::string& from, const std::string& to) {
  const Descriptor source(open(from.c_str(), O_RDONLY | O_CLOEXEC));
  if (!source) return errno;
  const Descriptor target(open(to.c_str(), O_WRONLY | O_TRUNC | O_NOFOLLOW | O_CLOEXEC));
  if (!target) return errno;
  if (ioctl(target.get(), FICLONE, source.get()) == 0) return 0;
  while (true) {
    const ssize_t size = TEMP_FAILURE_RETRY(sendfile(target.get(), source.get(), nullptr, 1 << 30));
    if (size <= 0) return size == 0 ? 0 : errno;
  }
}

int copy_file(const std::string& from, const struct stat& status, const std::string& to) {
  const std::string partial = join(parent_of(to), ".devguard-moving-" + std::to_string(getpid()));
  const int made = S_ISLNK(status.st_mode) ? symlink(link_target(from).c_str(), partial.c_str())
                                           : mknod(partial.c_str(), (status.st_mode & S_IFMT) | 0600, status.st_rdev);
  if (made != 0) return errno;
  int error = S_ISREG(status.st_mode) ? copy_contents(from, partial) : 0;
  copy_attributes(status, partial);
  if (error == 0 && rename(partial.c_str(), to.c_str()) != 0) error = errno;
  if (error != 0) unlink(partial.c_str());
  return error;
}

int move_entry(const std::string& from, const std::string& to, unsigned flags) {
  if (syscall(SYS_renameat2, AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), flags) == 0) return 0;
  if (errno != EXDEV || (flags & ~RENAME_NOREPLACE) != 0) return errno;
  const auto status = status_of(from);
  if (!status) return errno;
  if (flags != 0 && status_of(to)) return EEXIST;
  // A mount inside may be a real folder, which the move would empty.
  if (!stays_on_mount(from, mount_at(parent_of(from) + "/."))) return EBUSY;
  if (!is_writable(parent_of(from))) return errno;
  if (S_ISDIR(status->st_mode)) return move_folder(from, *status, to);
  if (const int error = copy_file(from, *status, to)) return error;
  return unlink(from.c_str()) == 0 ? 0 : errno;
}

int link_file(const std::string& from, const std::string& to) {
  if (link(from.c_str(), to.c_str()) == 0) return 0;
  if (errno != EXDEV) return errno;
  const auto status = status_of(from);
  if (!status) return errno;
  return status_of(to) ? EEXIST : copy_file(from, *status, to);
}

}  // namespace devguard::dryrun
