// A copy-on-write view of the file system, for where the kernel will not mount one.
//
// A folder that the job changes gets a twin in the scratch area, with an empty placeholder for each real entry, so the
// kernel itself lists, renames and deletes there. A lookup that meets a placeholder goes on in the real entry.
#pragma once

#include <sys/stat.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "tools/dryrun/files/plan/protection.h"

namespace devguard::dryrun {

// Thrown with the error that the job's call is to return.
struct CallFails {
  int error;
};

struct Place {
  std::string path;  // As the job knows it, without links.
  std::string host;  // What the kernel must be given to reach it.
  std::optional<struct stat> status;
  bool is_protected = true;
};

class ShadowTree {
 public:
  explicit ShadowTree(const Plan& plan);

  static std::string root_in(const Plan& plan);

  // Resolves an absolute path as `process` would. Only its last name may be missing.
  Place find(pid_t process, const std::string& path, bool follow);

  // The job's name for a path that the kernel reports.
  [[nodiscard]] std::string seen_as(const std::string& host) const;

  // The job's name for what a descriptor refers to. A real file keeps its own path when the job renames it.
  [[nodiscard]] std::string name_of_open(const std::string& host) const;

  // The job's copy of a protected real file, and the other way round. Empty if there can be none.
  [[nodiscard]] std::string counterpart_of(const std::string& host) const;

  // These return the path at which the kernel may safely change, or create, what the job meant.
  std::string for_changing(const Place& place, bool keep_contents);
  std::string for_creating(const Place& place);

  void remove(const Place& place, bool folder);
  void rename(const Place& from, const Place& to, unsigned flags);
  // False if the call is left to the kernel.
  bool link_across_protection(const Place& from, const Place& to);

  [[nodiscard]] std::vector<Diversion> diversions() const;

  // The real files that the job has renamed but not changed, by their new paths.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> renamed_originals() const;

 private:
  // On a container's overlay, folders and files are numbered separately, on different devices.
  using FileId = std::pair<dev_t, ino_t>;
  static FileId id_of(const struct stat& status) { return {status.st_dev, status.st_ino}; }

  struct Twin {
    std::string origin;
    bool is_placeholder = true;
    std::set<std::string> names{};  // Of a folder: the real entries that have had a placeholder.
  };

  [[nodiscard]] std::string stored_at(const std::string& path) const;
  Twin* twin_at(const std::string& stored);
  Place child_of(const Place& folder, const std::string& name);
  [[nodiscard]] std::string link_in(pid_t process, const Place& link) const;
  bool add_placeholder(const std::string& folder, Twin& twin, const std::string& name);
  void reach(const std::string& path);
  void fill(const std::string& stored, bool keep_contents);
  void fill_below(const std::string& stored, bool files_too);
  void forget_below(const std::string& stored, std::vector<FileId>& inodes) const;
  void follow_move(const std::string& stored);
  void show_allowed_folder(const std::string& path, bool exists);
  void move(const Place& from, const Place& to, unsigned flags);
  void take_in_allowed_folders(const std::string& around);
  void give_back_allowed_folders(const std::string& around);
  std::string for_unlinking(const Place& place);
  void list(const std::string& folder, const Twin& twin, std::vector<Diversion>& found) const;

  const Plan& plan_;
  std::string root_;
  std::map<FileId, Twin> twins_;
  std::unordered_map<std::string, std::string> moved_;  // From a real path to the job's.
};

}  // namespace devguard::dryrun
