// Picks findings and summaries out of a job's captured console output.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "tools/report/merge/finding_table.h"
#include "tools/report/merge/job_report.h"

namespace devguard::report {

class ConsoleReader {
 public:
  ConsoleReader(JobReport& report, FindingTable& table) : report_(report), table_(table) {}

  // Gives what is wrong with a line that is devguard's, or nothing.
  std::optional<std::string> add(std::string_view line);

  void end_file(const std::string& name);

  // How many lines were a finding, a summary or a gap.
  std::int64_t recognized() const { return recognized_; }

 private:
  // A run prints a finding when it happens, in each rank, and again in its summary with the true count.
  struct Tally {
    Severity severity = Severity::kNote;
    std::int64_t order = 0;
    std::int64_t live_lines = 0;
    std::int64_t summary_count = 0;
  };

  std::optional<std::string> add_message(std::string_view message, int rank);
  std::optional<std::string> add_finding(Severity severity, std::string_view rest, int rank);
  FindingTable::Entry* respelled(const Finding& finding);
  void add_summary(std::string_view text);
  void add_follow_up(std::string_view line, int rank);
  void end_run();

  JobReport& report_;
  FindingTable& table_;
  std::int64_t recognized_ = 0;
  std::int64_t unfinished_runs_ = 0;
  std::map<Severity, std::int64_t> unlisted_;  // What the summaries count, less the lines that were found.
  bool said_incomplete_ = false;
  JobId job_ = table_.new_job();
  std::int64_t accepted_ = 0;  // The findings that a summary leaves out, although they were printed.
  std::multimap<std::string, FindingTable::Entry*> by_rule_and_line_;
  bool in_summary_ = false;
  std::int64_t order_ = 0;
  std::map<FindingTable::Entry*, Tally> tallies_;
  std::map<int, FindingTable::Entry*> last_of_rank_;
};

}  // namespace devguard::report
