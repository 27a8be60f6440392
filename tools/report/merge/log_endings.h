// What the logs show of how their jobs ended, and whether they are all there.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "tools/report/merge/finding_table.h"
#include "tools/report/merge/job_report.h"

namespace devguard::report {

struct LoggedRun {
  std::int64_t records = 0;  // Those that its processes had written when it ended.
  std::set<int> still_running;
};

struct LogEndings {
  std::map<std::string, LoggedRun> runs;  // By id.
  std::set<std::string> succeeded_starters;
  std::set<std::string> unfinished_starters;
};

// For `devguard report`. A run that has just ended knows these things by itself.
void judge_endings(const LogEndings& endings, JobReport& report, FindingTable& table);

void add_gap_for_outliving(const Process& process, JobReport& report);

}  // namespace devguard::report
