// A temporary folder for each node. Make them under protection, so that they are in the scratch area.
#pragma once

#include <set>
#include <string>
#include <vector>

namespace devguard::dryrun {

class TemporaryFolders {
 public:
  // With `may_mount`, each folder takes the place of /tmp. Throws std::system_error.
  TemporaryFolders(const std::set<int>& nodes, bool may_mount);

  // For a task's process. What /tmp held when the job began stays in sight, since the job itself may be there.
  void enter(int node) const;

  void remove() const;

 private:
  [[nodiscard]] bool mount_over_tmp(const std::string& folder) const;

  std::string root_;
  std::vector<std::string> shared_;  // Names in /tmp. Empty if nothing is to be mounted.
};

}  // namespace devguard::dryrun
