#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <csignal>

#include "tools/dryrun/files/overlay/call_service.h"
#include "tools/dryrun/files/overlay/overlay_tree.h"
#include "tools/dryrun/files/plan/protection.h"
#include "tools/dryrun/files/system/helper_process.h"

namespace devguard::dryrun {
namespace {

// Failures arrive as plain text, which never starts with a slash.
constexpr const char* kUserNamespace = "/user";
constexpr const char* kMountNamespace = "/mnt";
constexpr const char* kJobsRoot = "/root";
constexpr const char* kRenamesFolders = "/renames-folders";
constexpr std::string_view kLayer = "/layer";

// The helper renames with the job's own rights, but must still mount, and read the job's memory under Yama.
void drop_capabilities() {
  constexpr std::uint32_t kKept = 1U << CAP_SYS_ADMIN | 1U << CAP_SYS_PTRACE;
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct rest[2]{{kKept, kKept, 0}, {}};
  require(syscall(SYS_capset, &header, rest) == 0, "dropping capabilities");
}

// A helper builds the tree, because a process that failed halfway could never leave its user namespace.
void build_and_serve(const Plan& plan, pid_t devguard, int socket) {
  // In a user namespace of its own, the helper always may.
  require(!plan.network || geteuid() != 0 || can_read_memory_of(devguard), "reading the job's memory");
  const Descriptor real_root(open("/", O_PATH));
  const OverlayTree tree = enter_overlay_tree(plan);
  for (const std::string& path : tree.covered) send_message(socket, std::string(kLayer) + path);
  if (tree.renames_folders) send_message(socket, kRenamesFolders);
  send_message(socket, kJobsRoot, Descriptor(open("/", O_PATH)).get());
  const auto send_namespace = [&](const char* name) {
    const Descriptor handle(open((std::string("/proc/self/ns") + name).c_str(), O_RDONLY));
    require(static_cast<bool>(handle), "opening the namespace");
    send_message(socket, name, handle.get());
  };
  if (geteuid() != 0) {
    send_namespace(kUserNamespace);
    drop_capabilities();
  }
  send_namespace(kMountNamespace);
  const auto request = receive_message(socket);
  signal(SIGCHLD, SIG_IGN);
  if (request && request->attached)
    serve_calls(plan, request->attached.get(), "/proc/self/fd/" + std::to_string(real_root.get()));
}

bool replaces_real_folder(const std::string& upper) {
  for (const char* name : {"trusted.overlay.opaque", "trusted.overlay.redirect", "user.overlay.opaque"}) {
    if (lgetxattr(upper.c_str(), name, nullptr, 0) > 0) return true;
  }
  return false;
}

void list_folder(const std::string& upper, const std::string& folder, std::vector<Diversion>& found) {
  for (const std::string& name : names_in(upper)) {
    const std::string stored = join(upper, name), path = join(folder, name);
    const auto now = status_of(stored), before = status_of(path);
    if (!now) continue;
    const bool was_folder = before && S_ISDIR(before->st_mode);
    if (S_ISCHR(now->st_mode) && now->st_rdev == 0) {
      found.push_back({Diversion::Kind::deleted, was_folder ? path + '/' : path});
    } else if (S_ISDIR(now->st_mode) && was_folder && !replaces_real_folder(stored)) {
      list_folder(stored, path, found);
    } else {
      const auto kind = before ? Diversion::Kind::changed : Diversion::Kind::created;
      found.push_back({kind, S_ISDIR(now->st_mode) ? path + '/' : path});
    }
  }
}

class Overlay final : public Protection {
 public:
  explicit Overlay(const Plan& plan)
      : plan_(plan), helper_(start_helper(plan.scratch_area.lock(), [&, devguard = getpid()](int socket) {
          build_and_serve(plan, devguard, socket);
        })) {
    while (!mount_namespace_) {
      auto message = receive_message(helper_.get());
      if (!message) throw std::runtime_error("the process that mounts was killed");
      if (message->text == kUserNamespace) {
        user_namespace_ = std::move(message->attached);
      } else if (message->text == kMountNamespace) {
        mount_namespace_ = std::move(message->attached);
      } else if (message->text == kJobsRoot) {
        jobs_root_ = std::move(message->attached);
      } else if (message->text == kRenamesFolders) {
        renames_folders_ = true;
      } else if (message->text.starts_with(kLayer)) {
        covered_.push_back(message->text.substr(kLayer.size()));
      } else {
        throw std::runtime_error(message->text);
      }
    }
  }

  void enter() const override {
    require(!user_namespace_ || setns(user_namespace_.get(), CLONE_NEWUSER) == 0, "entering the user namespace");
    require(setns(mount_namespace_.get(), CLONE_NEWNS) == 0, "entering the mount namespace");
    require(chdir(plan_.working_folder.c_str()) == 0, "entering " + plan_.working_folder);
    hand_over_calls(plan_, renames_folders_, helper_.get());
  }

  std::vector<Diversion> finish() override {
    for (const std::string& folder : plan_.allowed) {
      if (!status_of(as_job_sees(folder))) rmdir(folder.c_str());
    }
    std::vector<Diversion> found;
    for (std::size_t index = 0; index < covered_.size(); ++index) {
      const std::string &path = covered_[index], upper = upper_layer(plan_, index);
      if (path.empty()) continue;
      if (is_folder(upper)) {
        list_folder(upper, path, found);
      } else if (read_file(upper) != read_file(path)) {
        found.push_back({Diversion::Kind::changed, path});
      }
    }
    return found;
  }

  // A renamed folder's files are still in the lower layer, and only the overlay knows where.
  [[nodiscard]] std::string source_of(const std::string& path) const override {
    // Inner mounts come later.
    for (std::size_t index = covered_.size(); index-- > 0;) {
      const std::string& folder = covered_[index];
      if (folder.empty() || !is_within(path, folder)) continue;
      std::string upper = upper_layer(plan_, index) + path.substr(folder == "/" ? 0 : folder.size());
      const auto status = status_of(upper);
      const bool lacks_contents = lgetxattr(upper.c_str(), "trusted.overlay.metacopy", nullptr, 0) >= 0;
      return status && S_ISREG(status->st_mode) && !lacks_contents ? upper : as_job_sees(path);
    }
    return as_job_sees(path);
  }

 private:
  [[nodiscard]] std::string as_job_sees(const std::string& path) const {
    return "/proc/self/fd/" + std::to_string(jobs_root_.get()) + path;
  }

  const Plan& plan_;
  Descriptor helper_, user_namespace_, mount_namespace_, jobs_root_;
  std::vector<std::string> covered_;
  bool renames_folders_ = false;
};

}  // namespace

std::unique_ptr<Protection> protect_with_overlay(const Plan& plan) {
  if (plan.network) require_call_service();
  return std::make_unique<Overlay>(plan);
}

}  // namespace devguard::dryrun
