// Merges the sightings of each finding. Its memory follows the distinct findings, not the size of the logs.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "tools/report/finding/suppressions.h"
#include "tools/report/merge/job_report.h"
#include "tools/report/merge/tests_reached.h"

namespace devguard::report {

class FindingTable {
 public:
  struct Entry : MergedFinding {
    // `finding` holds the words of the most severe sighting and, among those, the earliest.
    Severity worded_severity = Severity::kNote;
    std::int64_t worded_time = 0;
    bool worded = false;
    std::size_t held_bytes = 0;
    Severity severity = Severity::kNote;
    // By fingerprint: the fixes whose edits every process proposed at a site, which is its own or one folded into it.
    std::map<std::string, std::vector<Fix>> fixes;
    std::vector<RelatedPlace> other_sites;
    TestsReached reached;
    std::unordered_set<std::size_t> seen_places;
    std::set<std::string> suppression_lines;

    // Gives whether the site is new.
    bool add_fixes(const std::string& fingerprint, std::vector<Fix> proposed);
    void add_suppression_line(const Record& record);
    bool wants_words(Severity other, std::int64_t other_time) const;
    void add(Severity other, std::int64_t repeats, std::int64_t first_time, int rank);
  };

  explicit FindingTable(const Suppressions& suppressions) : suppressions_(suppressions) {}

  // The line that silences the record's finding, in the log or in the file given now. Empty if there is none.
  std::string suppression_of(const Record& record);
  std::string suppression_of(const Finding& finding);

  // For a report's finding, which may stand for other sites and origins too. `suggested` has a line for each.
  std::string suppression_of(const Finding& finding, const std::vector<std::string>& suggested);

  // Null once there are too many distinct findings, unless this is the first of its severity to be left out.
  Entry* entry(std::string_view fingerprint, const std::string& suppression, Severity severity);

  // Drops the stacks once the findings that are held have outgrown their budget.
  void set_words(Entry& entry, Finding finding, std::int64_t time, const std::string& folder);

  // A finding is suppressed if each test that it would fail accepts its rule.
  void accept(JobId job, std::string_view test, const std::vector<std::string>& rules);

  // The job of the logs that name this run, or that name none. Any other input gets a new one.
  JobId job_of(std::string_view run);
  JobId new_job() { return JobId{job_count_++}; }

  // The job did not end well. Only an error of its own can explain that.
  void add_failure(JobId job) { failed_jobs_.insert(job); }

  // Moves the findings into the report.
  void finish(JobReport& report);

 private:
  const Suppressions& suppressions_;
  std::unordered_set<std::string> used_suppressions_;
  std::unordered_map<std::size_t, std::string> suppression_by_stack_;
  std::deque<Entry> entries_;
  std::unordered_map<std::string, Entry*> by_key_;
  std::size_t held_bytes_ = 0;
  bool stacks_dropped_ = false;
  AcceptedRules accepted_;
  std::map<std::string, JobId, std::less<>> jobs_by_run_;
  int job_count_ = 0;
  std::set<JobId> failed_jobs_;
  std::size_t suppressed_count_ = 0;
  bool suppressed_left_out_ = false;
  std::int64_t left_out_ = 0;
  Severity worst_ = Severity::kNote;
};

}  // namespace devguard::report
