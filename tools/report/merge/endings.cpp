#include "tools/report/merge/endings.h"

#include <algorithm>

#include "tools/report/base/text.h"

namespace devguard::report {

Endings::Endings(const JobReport& report) : stop_time_(report.stop_time.value_or(INT64_MAX)) {
  // --steps ends each rank by its own count.
  if (std::ranges::any_of(report.cuts, [](const std::string& cut) { return !contains(cut, "--batches"); }))
    stop_time_ = INT64_MIN;
  for (const Process& process : report.processes) {
    if (process.exited && !process.succeeded && process.rank >= 0) failure_times_.emplace(process.run, process.ended);
  }
}

bool Endings::was_calm(const Process& process, std::int64_t time) const {
  const auto [first, last] = failure_times_.equal_range(process.run);
  // A failure before the process began was that of an earlier attempt.
  const auto came_between = [&](const auto& failure) {
    return failure.second >= process.started && failure.second <= time;
  };
  return time < stop_time_ && std::none_of(first, last, came_between);
}

}  // namespace devguard::report
