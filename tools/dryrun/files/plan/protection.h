// A way of diverting a job's writes to the scratch area, and of putting its socket calls to the network gate.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "tools/dryrun/files/plan/plan.h"

namespace devguard::dryrun {

// A change that the job made, and that the real file system never saw.
struct Diversion {
  enum class Kind { created, changed, deleted };
  Kind kind;
  std::string path;  // Absolute. A folder stands for all that is in it, and ends in a slash.

  [[nodiscard]] std::string entry() const { return path.ends_with('/') ? parent_of(path) : path; }
  [[nodiscard]] const char* change() const {
    return std::array{"created", "changed", "deleted"}[static_cast<int>(kind)];
  }
};

// Failures are exceptions whose text says what the system refused.
class Protection {
 public:
  virtual ~Protection() = default;

  // Puts the calling process, and all that it starts, under protection.
  virtual void enter() const = 0;

  virtual std::vector<Diversion> finish() = 0;

  // After `finish`: where the job's version of a diverted path, or of one below it, can be read.
  [[nodiscard]] virtual std::string source_of(const std::string& path) const = 0;
};

// A mount namespace in which every writable file system is under an overlay.
std::unique_ptr<Protection> protect_with_overlay(const Plan& plan);

// For where all writes are allowed.
std::unique_ptr<Protection> protect_network_only(const Plan& plan);

// For where mounting is not allowed: a tracer redirects each system call that takes a path.
std::unique_ptr<Protection> protect_with_tracer(const Plan& plan);

}  // namespace devguard::dryrun
