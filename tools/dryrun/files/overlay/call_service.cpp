#include "tools/dryrun/files/overlay/call_service.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>

#include "tools/dryrun/files/overlay/allowed_folders.h"
#include "tools/dryrun/files/overlay/working_folders.h"
#include "tools/dryrun/files/system/file_locks.h"
#include "tools/dryrun/files/system/helper_process.h"
#include "tools/schema/processor/processor.h"

namespace devguard::dryrun {
namespace {

using processor::kOldCalls;

// Linux 5.7's interface, spelled out because releases are built with older headers.
struct Request {
  std::uint64_t id;
  std::uint32_t pid, flags;
  seccomp_data call;
};
struct Response {
  std::uint64_t id;
  std::int64_t value;
  std::int32_t error;
  std::uint32_t flags;
};
constexpr unsigned long kReceive = _IOWR('!', 0, Request), kSend = _IOWR('!', 1, Response);
constexpr std::uint32_t kNotify = 0x7fc00000, kLetKernelDoIt = 1;
constexpr unsigned kKeepSpeculation = 1U << 2, kNewListener = 1U << 3, kHoldSignals = 1U << 5;
constexpr unsigned kRefusedByOlderKernels = 1U << 4;  // Those would never let a call go on.

// Not so for the /tmp of a simulated node, which has a mount namespace of its own.
bool is_same_for(pid_t process, const std::string& folder) {
  struct stat ours {
  }, theirs{};
  if (stat(("/proc/" + std::to_string(process) + "/root" + folder).c_str(), &theirs) != 0) return true;
  return stat(folder.c_str(), &ours) != 0 || (ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino);
}

// The call's first or second path with its folder resolved, or an empty string if that is best left to the kernel.
std::string path_argument(const Request& request, int index) {
  const auto process = static_cast<pid_t>(request.pid);
  const auto& [number, architecture, place, words] = request.call;
  const bool plain =
      number == kOldCalls.rename || number == kOldCalls.link || number == kOldCalls.mkdir || number == kOldCalls.rmdir;
  std::string path = read_string(process, words[plain ? index : 2 * index + 1]).value_or("");
  if (path.empty() || is_within(path, "/proc")) return "";
  const int folder = plain ? AT_FDCWD : static_cast<int>(words[2 * index]);
  if (!path.starts_with('/')) path = join(descriptor_link(process, folder), path);
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  const std::string parent = real_path(parent_of(path));
  if (parent == "/tmp" && !is_same_for(process, parent)) return "";
  return parent.empty() ? "" : join(parent, path.substr(path.rfind('/') + 1));
}

SocketFile socket_file(pid_t process, std::string name) {
  constexpr std::string_view kSelf = "/proc/self";
  if (is_within(name, kSelf)) name.replace(0, kSelf.size(), "/proc/" + std::to_string(process));
  if (!name.starts_with('/')) name = join(descriptor_link(process, AT_FDCWD), name);
  return {real_path_so_far(name), access(name.c_str(), F_OK) == 0};
}

Descriptor listener_for(const CallFilter& filter) {
  constexpr unsigned kFlags = kNewListener | kKeepSpeculation | kRefusedByOlderKernels;
  const int listener = filter.install(kFlags | kHoldSignals);
  return Descriptor(listener >= 0 ? listener : filter.install(kFlags));
}

void stop_at_file_calls(CallFilter& filter, const Plan& plan, bool kernel_renames_folders) {
  stop_at_lock_calls(filter, kNotify);
  if (!kernel_renames_folders || !plan.allowed.empty()) {
    for (const long call : std::initializer_list<long>{kOldCalls.rename, SYS_renameat, SYS_renameat2})
      filter.on(call, kNotify);
  }
  if (!plan.allowed.empty()) {
    for (const long call :
         std::initializer_list<long>{kOldCalls.mkdir, SYS_mkdirat, kOldCalls.rmdir, kOldCalls.link, SYS_linkat})
      filter.on(call, kNotify);
    filter.on_command(SYS_unlinkat, AT_REMOVEDIR, kNotify, 2);
  }
}

bool may_be_refused(const std::string& from, const std::string& to) {
  const auto source = status_of(parent_of(from)), target = status_of(parent_of(to));
  return source && target && (source->st_dev != target->st_dev || is_folder(from));
}

bool has_signal_to_handle(pid_t thread) {
  const std::string status = "/proc/" + std::to_string(thread) + "/status";
  const std::uint64_t shared = process_of(thread) == thread ? number_in(status, "ShdPnd:", 16) : 0;
  return ((number_in(status, "SigPnd:", 16) | shared) & ~number_in(status, "SigBlk:", 16)) != 0;
}

class Service {
 public:
  Service(const Plan& plan, int listener, std::string real_root)
      : plan_(plan), listener_(listener), real_root_(std::move(real_root)), allowed_(plan) {}

  void run() {
    pollfd ready{listener_, POLLIN, 0};
    while (TEMP_FAILURE_RETRY(poll(&ready, 1, awaiting_locks_.empty() ? -1 : kLockRetryMs)) >= 0) {
      for (const Request& request : std::exchange(awaiting_locks_, {})) lock(request);
      if (ready.revents == 0) continue;
      if ((ready.revents & POLLIN) == 0) return;
      if (Request request{}; ioctl(listener_, kReceive, &request) == 0) serve(request);
    }
  }

 private:
  // Without an error number, the kernel makes the call itself.
  void answer(const Request& request, std::optional<int> error = std::nullopt) const {
    Response response{request.id, 0, -error.value_or(0), error ? 0 : kLetKernelDoIt};
    ioctl(listener_, kSend, &response);
  }

  void serve(const Request& request) {
    const int number = request.call.nr;
    if (NetworkGate::judges(number)) return use_socket(request);
    if (number == SYS_flock || number == SYS_fcntl) return lock(request);
    if (number == kOldCalls.rename || number == SYS_renameat || number == SYS_renameat2) return rename(request);
    if (number == kOldCalls.link || number == SYS_linkat) return link(request);
    const std::string folder = path_argument(request, 0);
    if (!plan_.is_allowed_folder(folder)) return answer(request);
    answer(request,
           number == kOldCalls.mkdir || number == SYS_mkdirat ? allowed_.make(folder) : allowed_.remove(folder));
  }

  void use_socket(const Request& request) const {
    const auto process = static_cast<pid_t>(request.pid);
    SocketCall call{process, request.call.nr, {}, [&](const std::string& name) { return socket_file(process, name); }};
    std::ranges::copy(request.call.args, call.arguments.begin());
    answer(request, plan_.network->judge(call));
  }

  void rename(const Request& request) {
    const std::string from = path_argument(request, 0), to = path_argument(request, 1);
    if (from.empty() || to.empty() || !may_be_refused(from, to)) return answer(request);
    const unsigned flags = request.call.nr == SYS_renameat2 ? request.call.args[4] : 0;
    if (!allowed_.would_move_mount(from, to) &&
        syscall(SYS_renameat2, AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), flags) == 0) {
      return answer(request, 0);
    }
    plan_.note_move(from, to);
    const WorkingFolders followers = is_folder(from) ? working_folders_after(from, to) : WorkingFolders();
    const int error = allowed_.rename(from, to, flags);
    move_processes(error == 0 ? followers : WorkingFolders(), [&] { answer(request, error); });
  }

  void link(const Request& request) const {
    const std::string from = path_argument(request, 0), to = path_argument(request, 1);
    if (to.empty() || !is_regular_file(from) || !plan_.crosses_protection(from, to)) return answer(request);
    plan_.note_move(from, to);
    answer(request, link_file(from, to));
  }

  // The job's processes lock the overlay's file, and so see each other's locks. Other programs lock the real one.
  void lock(const Request& request) {
    LockCall call{static_cast<pid_t>(request.pid), request.call.nr, {}};
    std::ranges::copy(request.call.args, call.arguments.begin());
    const std::string path = link_target(descriptor_link(call.process, static_cast<int>(call.arguments[0])));
    const auto result = path.starts_with('/') ? call.result_given(real_root_ + path) : std::nullopt;
    if (!result) return answer(request);
    if (!call.waits()) return answer(request, -*result);
    if (has_signal_to_handle(call.process)) return answer(request, kRestartCall);
    awaiting_locks_.push_back(request);
  }

  const Plan& plan_;
  int listener_;
  std::string real_root_;
  AllowedFolders allowed_;
  std::vector<Request> awaiting_locks_;
};

}  // namespace

void require_call_service() {
  const Descriptor trial = start_helper(-1, [](int socket) {
    require(static_cast<bool>(listener_for(CallFilter(SECCOMP_RET_ALLOW))), "installing a seccomp listener");
    require(can_read_memory_of(getpid()), "reading a process's memory");
    send_message(socket, "");
  });
  const auto outcome = receive_message(trial.get());
  if (!outcome || !outcome->text.empty()) throw std::runtime_error(outcome ? outcome->text : "seccomp is forbidden");
}

void hand_over_calls(const Plan& plan, bool kernel_renames_folders, int service) {
  CallFilter filter(SECCOMP_RET_ALLOW);
  if (!plan.is_open("/")) stop_at_file_calls(filter, plan, kernel_renames_folders);
  if (plan.network) NetworkGate::stop_at_calls(filter, kNotify);
  const Descriptor listener = listener_for(filter);
  require(listener || !plan.network, "installing a seccomp listener");
  if (listener) send_message(service, "", listener.get());
}

void serve_calls(const Plan& plan, int listener, const std::string& real_root) {
  Service(plan, listener, real_root).run();
}

}  // namespace devguard::dryrun
