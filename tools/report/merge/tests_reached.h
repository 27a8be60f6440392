// The tests that reached a finding, and the findings that tests accept.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tools/schema/severity.h"

namespace devguard::report {

// Stands for every rule, in a test that is expected to fail.
inline constexpr std::string_view kEveryRule = "*";

// Tells apart the runs, reports and consoles that are merged. What one of them excuses counts for it alone.
enum class JobId : int {};

// By job and test, the rules that the test's devguard_expect marker names.
using AcceptedRules = std::map<std::pair<JobId, std::string>, std::vector<std::string>>;

// What a finding is suppressed by when its tests accept it.
inline constexpr std::string_view kExpectMarker = "devguard_expect", kXfailMarker = "xfail";
inline bool is_marker(std::string_view suppression) {
  return suppression == kExpectMarker || suppression == kXfailMarker;
}

bool accepts(const std::vector<std::string>& rules, std::string_view rule);

// An empty name stands for the time outside any test.
class TestsReached {
 public:
  void add(JobId job, std::string_view test, Severity severity, std::int64_t time);
  bool has(const std::string& test) const { return tests_.contains(test); }

  // Earliest first. A test that caught the error is left out if it was an error in another.
  std::vector<std::string> names() const;

  // Those in which it was more than a note.
  std::set<JobId> jobs() const;

  // What accepts the finding in every test where it was more than a note. Empty if anything is left to fail.
  std::string_view accepted_by(const AcceptedRules& accepted, std::string_view rule) const;

 private:
  struct Reach {
    Severity severity;
    std::int64_t time;
    std::set<JobId> jobs;
  };

  std::unordered_map<std::string, Reach> tests_;
};

}  // namespace devguard::report
