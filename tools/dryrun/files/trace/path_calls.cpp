#include "tools/dryrun/files/trace/path_calls.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

#include "tools/dryrun/files/system/file_locks.h"
#include "tools/dryrun/files/system/helper_process.h"
#include "tools/schema/processor/processor.h"

namespace devguard::dryrun {
namespace {

using processor::kOldCalls;

enum class Use { read, read_link, change, truncate, open, create, remove, rename, link, socket, working_folder, lock };
enum class Links { followed, kept };
constexpr int kNone = -1;

struct PathArgument {
  int folder = kNone;  // The descriptor that a relative path starts from.
  int path = kNone;    // None where the call works on the descriptor itself.
};

struct Row {
  long number;
  Use use;
  PathArgument first;
  Links links = Links::followed;
  int flags = kNone;
  PathArgument second{};
  long by_path = 0;  // The call that does the same to a path.
};

constexpr PathArgument kPlain{kNone, 0}, kAt{0, 1}, kDescriptor{0, kNone};
constexpr Row kRows[] = {
    {SYS_openat, Use::open, kAt, Links::followed, 2},
    {kOldCalls.open, Use::open, kPlain, Links::followed, 1},
    {kOldCalls.creat, Use::open, kPlain},
    {SYS_newfstatat, Use::read, kAt, Links::followed, 3},
    {SYS_statx, Use::read, kAt, Links::followed, 2},
    {kOldCalls.stat, Use::read, kPlain},
    {kOldCalls.lstat, Use::read, kPlain, Links::kept},
    {SYS_statfs, Use::read, kPlain},
    {kOldCalls.access, Use::read, kPlain},
    {SYS_faccessat, Use::read, kAt},
    {439 /* faccessat2 */, Use::read, kAt, Links::followed, 3},
    {SYS_getxattr, Use::read, kPlain},
    {SYS_lgetxattr, Use::read, kPlain, Links::kept},
    {SYS_listxattr, Use::read, kPlain},
    {SYS_llistxattr, Use::read, kPlain, Links::kept},
    {SYS_inotify_add_watch, Use::read, {kNone, 1}},
    {SYS_chdir, Use::read, kPlain},
    {SYS_execve, Use::read, kPlain},
    {SYS_execveat, Use::read, kAt, Links::followed, 4},
    {kOldCalls.readlink, Use::read_link, kPlain, Links::kept},
    {SYS_readlinkat, Use::read_link, kAt, Links::kept},
    {SYS_getcwd, Use::working_folder, {}},
    {SYS_truncate, Use::truncate, kPlain},
    {kOldCalls.chmod, Use::change, kPlain},
    {SYS_fchmodat, Use::change, kAt},
    {SYS_fchmod, Use::change, kDescriptor, Links::followed, kNone, {}, SYS_fchmodat},
    {kOldCalls.chown, Use::change, kPlain},
    {kOldCalls.lchown, Use::change, kPlain, Links::kept},
    {SYS_fchownat, Use::change, kAt, Links::followed, 4},
    {SYS_fchown, Use::change, kDescriptor, Links::followed, kNone, {}, SYS_fchownat},
    {kOldCalls.utime, Use::change, kPlain},
    {kOldCalls.utimes, Use::change, kPlain},
    {kOldCalls.futimesat, Use::change, kAt},
    {SYS_utimensat, Use::change, kAt, Links::followed, 3},
    {SYS_setxattr, Use::change, kPlain},
    {SYS_lsetxattr, Use::change, kPlain, Links::kept},
    {SYS_fsetxattr, Use::change, kDescriptor, Links::followed, kNone, {}, SYS_setxattr},
    {SYS_removexattr, Use::change, kPlain},
    {SYS_lremovexattr, Use::change, kPlain, Links::kept},
    {SYS_fremovexattr, Use::change, kDescriptor, Links::followed, kNone, {}, SYS_removexattr},
    {kOldCalls.mkdir, Use::create, kPlain, Links::kept},
    {SYS_mkdirat, Use::create, kAt, Links::kept},
    {kOldCalls.mknod, Use::create, kPlain, Links::kept},
    {SYS_mknodat, Use::create, kAt, Links::kept},
    {kOldCalls.symlink, Use::create, {kNone, 1}, Links::kept},
    {SYS_symlinkat, Use::create, {1, 2}, Links::kept},
    {kOldCalls.unlink, Use::remove, kPlain, Links::kept},
    {kOldCalls.rmdir, Use::remove, kPlain, Links::kept},
    {SYS_unlinkat, Use::remove, kAt, Links::kept, 2},
    {kOldCalls.rename, Use::rename, kPlain, Links::kept, kNone, {kNone, 1}},
    {SYS_renameat, Use::rename, kAt, Links::kept, kNone, {2, 3}},
    {SYS_renameat2, Use::rename, kAt, Links::kept, 4, {2, 3}},
    {kOldCalls.link, Use::link, kPlain, Links::kept, kNone, {kNone, 1}},
    {SYS_linkat, Use::link, kAt, Links::kept, 4, {2, 3}},
    {SYS_bind, Use::socket, {}, Links::kept},
    {SYS_connect, Use::socket, {}},
    {SYS_flock, Use::lock, kDescriptor},
    {SYS_fcntl, Use::lock, kDescriptor},
};

class Redirection {
 public:
  Redirection(SystemCall& call, const Row& row, ShadowTree& tree) : call_(call), row_(row), tree_(tree) {
    if (row.flags != kNone) flags_ = static_cast<int>(call.arguments[row.flags]);
    if (call.number == kOldCalls.creat) flags_ = O_CREAT | O_WRONLY | O_TRUNC;
  }

  void run() {
    switch (row_.use) {
      case Use::read: return read();
      case Use::read_link: return read_link();
      case Use::change:
      case Use::truncate: return change();
      case Use::open: return open();
      case Use::create: return replace(row_.first, tree_.for_creating(find(row_.first, false)));
      case Use::remove: return remove();
      case Use::rename: return rename();
      case Use::link: return link();
      case Use::socket: return socket();
      case Use::working_folder: return working_folder();
      case Use::lock: return lock();
    }
  }

 private:
  [[nodiscard]] std::string text_of(PathArgument argument) const {
    if (argument.path == kNone || call_.arguments[argument.path] == 0) return "";
    const auto text = read_string(call_.process, call_.arguments[argument.path]);
    if (!text) throw CallFails{errno};
    return *text;
  }

  [[nodiscard]] std::string start_of(PathArgument argument) const {
    const int folder = argument.folder == kNone ? AT_FDCWD : static_cast<int>(call_.arguments[argument.folder]);
    return descriptor_link(call_.process, folder);
  }

  Place find(PathArgument argument, const std::string& text, bool follow) {
    if (text.empty()) throw CallFails{ENOENT};
    const bool must_be_folder = text.ends_with('/');
    const bool alters_entry = row_.use == Use::create || row_.use == Use::remove || row_.use == Use::rename;
    std::string path = text;
    if (!text.starts_with('/')) {
      const std::string start = tree_.name_of_open(link_target(start_of(argument)));
      if (!start.starts_with('/')) throw CallFails{start.empty() ? EBADF : ENOTDIR};
      path = join(start, text);
    }
    Place place = tree_.find(call_.process, path, follow || (must_be_folder && !alters_entry));
    if (must_be_folder && place.status && !S_ISDIR(place.status->st_mode)) {
      throw CallFails{row_.use == Use::create ? EEXIST : ENOTDIR};
    }
    return place;
  }

  Place find(PathArgument argument, bool follow) { return find(argument, text_of(argument), follow); }

  [[nodiscard]] bool follows() const { return row_.links == Links::followed && (flags_ & AT_SYMLINK_NOFOLLOW) == 0; }

  void replace(PathArgument argument, const std::string& host) {
    call_.buffers.emplace_back(argument.path, host + '\0');
  }

  // Leaves the call alone where it gets there anyway: that is quicker, and a program keeps the name it was run by.
  void point_at(const Place& place, const std::string& text, bool follow) {
    if (!place.status) throw CallFails{ENOENT};
    if (text == place.host) return;
    const std::string given = text.starts_with('/') ? text : join(start_of(row_.first), text);
    struct stat reached {};
    const bool same = fstatat(AT_FDCWD, given.c_str(), &reached, follow ? 0 : AT_SYMLINK_NOFOLLOW) == 0 &&
                      reached.st_dev == place.status->st_dev && reached.st_ino == place.status->st_ino;
    if (!same) replace(row_.first, place.host);
  }

  void read() {
    const std::string text = text_of(row_.first);
    if (!text.empty()) point_at(find(row_.first, text, follows()), text, follows());
  }

  void answer_with(const std::string& bytes, int buffer) {
    if (!write_memory(call_.process, call_.arguments[buffer], bytes.data(), bytes.size())) throw CallFails{EFAULT};
    call_.result = bytes.size();
  }

  void read_link() {
    const std::string text = text_of(row_.first);
    if (text.empty()) return;
    const Place place = find(row_.first, text, false);
    const std::string target = link_target(place.host);
    const std::string seen = is_within(place.path, "/proc") ? tree_.name_of_open(target) : tree_.seen_as(target);
    if (seen == target) return point_at(place, text, false);
    answer_with(seen.substr(0, call_.arguments[row_.first.path + 2]), row_.first.path + 1);
  }

  void working_folder() {
    const std::string host = link_target(descriptor_link(call_.process, AT_FDCWD)), seen = tree_.name_of_open(host);
    if (seen == host || !status_of(host)) return;
    if (seen.size() >= call_.arguments[1]) throw CallFails{ERANGE};
    answer_with(seen + '\0', 0);
  }

  void change() {
    const std::string text = text_of(row_.first);
    const bool on_descriptor =
        text.empty() && row_.first.folder != kNone &&
        (row_.first.path == kNone || call_.arguments[row_.first.path] == 0 || (flags_ & AT_EMPTY_PATH) != 0);
    const Place place =
        on_descriptor ? tree_.find(call_.process, start_of(row_.first), true) : find(row_.first, text, follows());
    if (on_descriptor && !place.is_protected) return;
    if (row_.use == Use::truncate && !is_writable(place.host)) throw CallFails{errno};
    const mode_t mode = place.status ? place.status->st_mode : S_IFREG;
    const bool is_real_endpoint = tree_.seen_as(place.host) == place.host && place.is_protected && !S_ISREG(mode) &&
                                  !S_ISDIR(mode) && !S_ISLNK(mode);
    if (is_real_endpoint) {
      call_.result = 0;  // A copy of a pipe, socket or device would lead nowhere.
      return;
    }
    replace(row_.by_path != 0 ? turn_into_call_by_path() : row_.first, tree_.for_changing(place, true));
  }

  // Gives the place of the path.
  PathArgument turn_into_call_by_path() {
    call_.number = row_.by_path;
    if (call_.number != SYS_fchmodat && call_.number != SYS_fchownat) return kPlain;
    call_.arguments = {static_cast<std::uint64_t>(AT_FDCWD), 0, call_.arguments[1], call_.arguments[2]};
    return kAt;
  }

  void open() {
    const std::string text = text_of(row_.first);
    const bool path_only = (flags_ & O_PATH) != 0, creates = !path_only && (flags_ & O_CREAT) != 0;
    const bool exclusive = creates && (flags_ & O_EXCL) != 0, follow = (flags_ & O_NOFOLLOW) == 0 && !exclusive;
    const bool writes = !path_only && ((flags_ & O_ACCMODE) != O_RDONLY || (flags_ & O_TRUNC) != 0);
    // `rm -r` climbs back up this way, and checks that it meets the folder that it came through.
    if (text == ".." && !writes && !creates && row_.first.folder != kNone &&
        static_cast<int>(call_.arguments[0]) != AT_FDCWD) {
      return;
    }
    const Place place = find(row_.first, text, follow);
    if (!place.status && creates) {
      if (text.ends_with('/')) throw CallFails{EISDIR};
      return replace(row_.first, tree_.for_creating(place));
    }
    if (!place.status) throw CallFails{ENOENT};
    if (exclusive) throw CallFails{EEXIST};
    if (writes && (S_ISREG(place.status->st_mode) || (flags_ & O_TMPFILE) == O_TMPFILE)) {
      if (!is_writable(place.host)) throw CallFails{errno};
      return replace(row_.first, tree_.for_changing(place, (flags_ & O_TRUNC) == 0));
    }
    point_at(place, text, follow);
  }

  // The kernel refuses these names, which the shadow tree would resolve to the folder itself.
  Place find_entry(PathArgument argument) {
    const std::string text = text_of(argument);
    const std::vector<std::string> names = split(text, '/');
    if (!names.empty() && (names.back() == "." || names.back() == "..")) throw CallFails{EINVAL};
    return find(argument, text, false);
  }

  void remove() {
    tree_.remove(find_entry(row_.first), call_.number == kOldCalls.rmdir || (flags_ & AT_REMOVEDIR) != 0);
    call_.result = 0;
  }

  void rename() {
    const Place from = find_entry(row_.first);
    tree_.rename(from, find_entry(row_.second), flags_);
    call_.result = 0;
  }

  void link() {
    const std::string text = text_of(row_.first);
    const bool on_descriptor = text.empty() && (flags_ & AT_EMPTY_PATH) != 0;
    const Place source = on_descriptor ? tree_.find(call_.process, start_of(row_.first), true)
                                       : find(row_.first, text, (flags_ & AT_SYMLINK_FOLLOW) != 0);
    if (!source.status) throw CallFails{ENOENT};
    const Place destination = find(row_.second, false);
    if (tree_.link_across_protection(source, destination)) {
      call_.result = 0;
      return;
    }
    const std::string target = tree_.for_creating(destination);
    if (!on_descriptor || source.is_protected) replace(row_.first, tree_.for_changing(source, true));
    replace(row_.second, target);
  }

  // A call that waited in the kernel could get its lock while another process holds the counterpart's.
  void lock() {
    const std::string counterpart = tree_.counterpart_of(link_target(start_of(row_.first)));
    if (counterpart.empty()) return;
    const LockCall lock{call_.process, call_.number, call_.arguments};
    call_.result = lock.result_given(counterpart);
    call_.arguments[1] = lock.without_waiting();
    call_.runs_alone = true;
    call_.retries = lock.waits();
  }

  void socket() {
    constexpr std::size_t kHeader = offsetof(sockaddr_un, sun_path);
    sockaddr_un address{};
    const std::size_t size = std::min<std::size_t>(static_cast<socklen_t>(call_.arguments[2]), sizeof address);
    if (!read_memory(call_.process, call_.arguments[1], &address, size)) throw CallFails{errno};
    if (address.sun_family != AF_UNIX || address.sun_path[0] == '\0') return;
    const std::string text(address.sun_path, strnlen(address.sun_path, sizeof address.sun_path));
    const Place place = find({}, text, follows());
    if (call_.number == SYS_bind && place.status) throw CallFails{EADDRINUSE};
    std::string host = call_.number == SYS_bind ? tree_.for_creating(place) : place.host;
    if (host == text) return;
    if (host.size() >= sizeof address.sun_path) host = through_descriptor(host);
    if (host.size() >= sizeof address.sun_path) throw CallFails{ENAMETOOLONG};
    call_.buffers.emplace_back(1, std::string(reinterpret_cast<const char*>(&address), kHeader) + host);
    call_.arguments[2] = kHeader + host.size();
  }

  // A short path to the same place. The descriptor stays open, because the call runs later.
  static std::string through_descriptor(const std::string& host) {
    static std::unordered_map<std::string, Descriptor> folders;
    Descriptor& folder = folders[parent_of(host)];
    if (!folder) folder = Descriptor(::open(parent_of(host).c_str(), O_PATH | O_CLOEXEC));
    return descriptor_link(getpid(), folder.get()) + host.substr(host.rfind('/'));
  }

  SystemCall& call_;
  const Row& row_;
  ShadowTree& tree_;
  int flags_ = 0;
};

}  // namespace

CallFilter path_call_filter() {
  constexpr std::uint32_t kMissing = SECCOMP_RET_ERRNO | ENOSYS;
  constexpr long kIoUringSetup = 425, kOpenTree = 428, kMoveMount = 429, kOpenat2 = 437, kFirstUnknown = 452;
  CallFilter filter(kMissing);
  for (const Row& row : kRows) {
    if (row.use != Use::lock) filter.on(row.number, SECCOMP_RET_TRACE);
  }
  stop_at_lock_calls(filter, SECCOMP_RET_TRACE);
  // Programs take these for an older kernel, and use the calls above.
  for (const long call : {kIoUringSetup, kOpenTree, kMoveMount, kOpenat2}) filter.on(call, kMissing);
  filter.on_all_from(kFirstUnknown, kMissing);
  for (const long call : {SYS_mount, SYS_umount2, SYS_chroot, SYS_pivot_root, SYS_setns, SYS_open_by_handle_at}) {
    filter.on(call, SECCOMP_RET_ERRNO | EPERM);
  }
  return filter;
}

void redirect(SystemCall& call, ShadowTree& tree) {
  const Row* row =
      std::find_if(std::begin(kRows), std::end(kRows), [&](const Row& r) { return r.number == call.number; });
  if (row == std::end(kRows)) return;
  try {
    Redirection(call, *row, tree).run();
  } catch (const CallFails& failure) {
    call.result = -(failure.error != 0 ? failure.error : EIO);
  } catch (const std::exception&) {
    call.result = -EIO;
  }
}

}  // namespace devguard::dryrun
