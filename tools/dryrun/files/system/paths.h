// Small tools over paths, descriptors and folders. Paths are absolute and normal unless said otherwise.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tools/report/base/files.h"

namespace devguard::dryrun {

using report::InputError, report::real_path, report::variable, report::write_all;

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

// Throws std::system_error with errno unless `succeeded`.
void require(bool succeeded, const std::string& action);

// True if `path` is `folder` or lies under it.
bool is_within(std::string_view path, std::string_view folder);
std::string join(const std::string& folder, std::string_view name);
std::string parent_of(const std::string& path);
std::vector<std::string> split(std::string_view text, char separator);

// Empty on failure.
std::string link_target(const std::string& path);

// Resolves as much of the path, which may be relative, as exists.
std::string real_path_so_far(const std::string& path);

// Does not follow a link in the last place.
std::optional<struct stat> status_of(const std::string& path);
bool is_folder(const std::string& path);
bool is_regular_file(const std::string& path);
bool is_writable(const std::string& path);
bool make_folders(const std::string& path);

// These take what cannot be read for empty.
inline auto names_in(const std::string& folder) {
  return report::names_in(folder).value_or(std::vector<std::string>());
}
inline std::string read_file(const std::string& path) { return report::read_file(path, SIZE_MAX).value_or(""); }

// The number after `key` in a file under /proc, or 0.
std::uint64_t number_in(const std::string& path, const std::string& key, int base = 10);

// Tells mounts apart even where they share a device, as bind mounts do. 0 if unknown.
std::uint64_t mount_of(int descriptor);

// Gives `path` the owner, if allowed, and the mode and times of `original`.
void copy_attributes(const struct stat& original, const std::string& path);

// These return 0 or an error number.
int copy_contents(const std::string& from, const std::string& to);
// Anything but a folder, with its attributes. Whoever reads `to` meanwhile never sees half a file.
int copy_file(const std::string& from, const struct stat& status, const std::string& to);
// renameat2, which goes on by copying where the kernel answers EXDEV.
int move_entry(const std::string& from, const std::string& to, unsigned flags);
// link for a regular file, likewise.
int link_file(const std::string& from, const std::string& to);

}  // namespace devguard::dryrun
