#include "tools/cli/hang_watch.h"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "tools/cli/process_tree.h"
#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/schema/collectives.h"

namespace devguard::cli {
namespace {

using report::concat;

// Longer than a rank takes to say that it has gone on, so that no record that is judged is out of date.
constexpr std::chrono::milliseconds kInterval{700};

// Changes whenever a rank's collectives do, or a rank ends. Empty if no process has any.
std::string state_of(const LogFolder& logs) {
  std::string state;
  const std::string_view suffix = kCollectivesSuffix;
  for (const auto& name : report::names_in(logs.path()).value_or(std::vector<std::string>())) {
    struct stat file {};
    if (name.ends_with(suffix) && stat(concat(logs.path(), '/', name).c_str(), &file) == 0)
      report::append(state, name, file.st_size, ' ', file.st_mtim.tv_sec, ' ', file.st_mtim.tv_nsec, '\n');
  }
  return state.empty() ? state : concat(state, descendants().size());
}

}  // namespace

bool HangWatch::has_hung() {
  const auto now = std::chrono::steady_clock::now;
  if (now() < next_look_) return false;
  next_look_ = now() + kInterval;
  const std::string state = state_of(logs_);
  if (state != std::exchange(last_state_, state) || state == judged_state_) return false;
  judged_state_ = state;
  const auto started = now();
  const auto ignore = [](std::string_view) {};
  const report::Suppressions none;
  report::JobReader reader(none, ignore, ignore, {logs_.run_id(), {}});
  logs_.read_into(reader);
  const bool is_stuck = std::ranges::any_of(reader.finish().stuck_processes, is_alive);
  next_look_ = now() + std::max<std::chrono::steady_clock::duration>(kInterval, 5 * (now() - started));
  return is_stuck && state_of(logs_) == state;
}

}  // namespace devguard::cli
