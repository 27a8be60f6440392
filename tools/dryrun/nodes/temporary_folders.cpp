#include "tools/dryrun/nodes/temporary_folders.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include <cstdlib>
#include <filesystem>

#include "tools/dryrun/files/system/paths.h"
#include "tools/dryrun/nodes/cluster.h"

namespace devguard::dryrun {
namespace {

constexpr const char* kTmp = "/tmp";
// Each takes a mount in each task.
constexpr std::size_t kMaxShared = 5000;

// Gives whether something has to be mounted on it.
bool make_stand_in(const std::string& original, const std::string& path) {
  const auto status = status_of(original);
  if (!status) return false;
  if (S_ISDIR(status->st_mode)) return mkdir(path.c_str(), 0700) == 0;
  if (S_ISLNK(status->st_mode)) {
    [[maybe_unused]] const int failed = symlink(link_target(original).c_str(), path.c_str());
    return false;
  }
  return static_cast<bool>(Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600)));
}

}  // namespace

TemporaryFolders::TemporaryFolders(const std::set<int>& nodes, bool may_mount) {
  std::vector<std::string> names = may_mount && real_path(kTmp) == kTmp ? names_in(kTmp) : std::vector<std::string>();
  const bool is_tmp_usable = is_writable(kTmp) || variable("TMPDIR").empty();
  root_ = join(is_tmp_usable ? kTmp : real_path(variable("TMPDIR")), "devguard-nodes-XXXXXX");
  require(mkdtemp(root_.data()) != nullptr, "making " + root_);
  may_mount = may_mount && parent_of(real_path(root_)) == kTmp && names.size() <= kMaxShared;
  // The root comes first, while nothing is mounted under it.
  names.emplace(names.begin(), report::base_name(root_));
  for (const int node : nodes) {
    const std::string folder = join(root_, node_name(node));
    require(mkdir(folder.c_str(), 0700) == 0, "making " + folder);
    for (const std::string& name : names) {
      if (may_mount && make_stand_in(join(kTmp, name), join(folder, name)) && node == *nodes.begin())
        shared_.push_back(name);
    }
  }
}

bool TemporaryFolders::mount_over_tmp(const std::string& folder) const {
  // No mount may reach the namespace from which the folders are removed.
  if (shared_.empty() || unshare(CLONE_NEWNS) != 0 || mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0)
    return false;
  const auto bind = [](const std::string& from, const std::string& to) {
    return mount(from.c_str(), to.c_str(), nullptr, MS_BIND | MS_REC, nullptr) == 0;
  };
  for (const std::string& name : shared_) {
    // Other programs' files come and go.
    if (!bind(join(kTmp, name), join(folder, name)) && errno != ENOENT && errno != EACCES) return false;
  }
  const std::string working_folder = report::current_folder();
  return bind(folder, kTmp) && chdir(working_folder.c_str()) == 0;
}

void TemporaryFolders::enter(int node) const {
  const std::string folder = join(root_, node_name(node));
  setenv("TMPDIR", mount_over_tmp(folder) ? kTmp : folder.c_str(), 1);
  setenv("DEVGUARD_NODE_FOLDERS", root_.c_str(), 1);
}

void TemporaryFolders::remove() const {
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

}  // namespace devguard::dryrun
