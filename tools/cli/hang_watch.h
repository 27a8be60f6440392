// Looks at a dry run's logs while it runs, so that ranks that can never go on do not wait for a time limit.
#pragma once

#include <chrono>
#include <string>

#include "tools/cli/log_folder.h"

namespace devguard::cli {

class HangWatch {
 public:
  explicit HangWatch(const LogFolder& logs) : logs_(logs) {}

  // Cheap enough to ask several times a second.
  bool has_hung();

 private:
  const LogFolder& logs_;
  std::chrono::steady_clock::time_point next_look_;
  std::string last_state_;
  std::string judged_state_;
};

}  // namespace devguard::cli
