// An --allow-writes folder is a mount in the job's tree, so the kernel would refuse to remove or rename it.
#pragma once

#include <map>
#include <string>

#include "tools/dryrun/files/plan/plan.h"

namespace devguard::dryrun {

// Each method does what the job asked, in the job's tree, and returns 0 or an error number.
class AllowedFolders {
 public:
  explicit AllowedFolders(const Plan& plan) : plan_(plan) {}

  int remove(const std::string& folder);
  int make(const std::string& folder);
  // Moves a folder's contents one by one where it is, holds or replaces an allowed folder, whose mount has to stay.
  int rename(const std::string& from, const std::string& to, unsigned flags);

  [[nodiscard]] bool would_move_mount(const std::string& from, const std::string& to) const;

 private:
  const Plan& plan_;
  std::map<std::string, Descriptor> detached_;
};

}  // namespace devguard::dryrun
