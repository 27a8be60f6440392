#include "tools/report/merge/tests_reached.h"

#include <algorithm>

namespace devguard::report {

bool accepts(const std::vector<std::string>& rules, std::string_view rule) {
  return std::ranges::any_of(rules, [&](const std::string& each) { return each == rule || each == kEveryRule; });
}

void TestsReached::add(JobId job, std::string_view test, Severity severity, std::int64_t time) {
  Reach& reach = tests_.try_emplace(std::string(test), Reach{severity, time, {}}).first->second;
  reach.severity = std::max(reach.severity, severity);
  reach.time = std::min(reach.time, time);
  if (severity > Severity::kNote) reach.jobs.insert(job);
}

std::set<JobId> TestsReached::jobs() const {
  std::set<JobId> all;
  for (const auto& [name, reach] : tests_) all.insert(reach.jobs.begin(), reach.jobs.end());
  return all;
}

std::vector<std::string> TestsReached::names() const {
  const bool any_counts =
      std::ranges::any_of(tests_, [](const auto& row) { return row.second.severity > Severity::kNote; });
  std::vector<std::pair<std::int64_t, std::string_view>> order;
  for (const auto& [name, reach] : tests_) {
    if (!name.empty() && (!any_counts || reach.severity > Severity::kNote)) order.emplace_back(reach.time, name);
  }
  std::ranges::sort(order);
  std::vector<std::string> names;
  names.reserve(order.size());
  for (const auto& [time, name] : order) names.emplace_back(name);
  return names;
}

std::string_view TestsReached::accepted_by(const AcceptedRules& accepted, std::string_view rule) const {
  std::string_view marker;
  for (const auto& [name, reach] : tests_) {
    for (const JobId job : reach.jobs) {
      const auto rules = accepted.find({job, name});
      if (rules == accepted.end() || !accepts(rules->second, rule)) return {};
      if (std::ranges::count(rules->second, rule) > 0) marker = kExpectMarker;
      if (marker.empty()) marker = kXfailMarker;
    }
  }
  return marker;
}

}  // namespace devguard::report
