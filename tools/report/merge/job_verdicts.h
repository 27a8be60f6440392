// The findings and gaps that no one process's log shows.
#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "tools/report/merge/finding_table.h"
#include "tools/report/merge/job_report.h"

namespace devguard::report {

struct JobEvidence {
  struct Context {
    std::size_t process;
    std::string uuid;
    std::string test;
    FindingTable::Entry* entry;
    std::int64_t time;
    std::string message;
    std::vector<std::string> details;
    const Finding* body;
    bool logged = false;  // The process reported it as stray itself.
  };

  std::vector<Context> contexts;
  std::map<std::tuple<std::string, std::string, JobId>, std::int64_t> unhandled;  // Its time, by key, test and job.
  std::set<std::string> provoked_runs;
  std::set<std::string> runs_that_reached_a_gpu;
  std::map<std::string, std::set<FindingTable::Entry*>> notes_by_key;
  std::set<std::pair<int, std::string>> refused;  // Processes, and their modules with a static runtime.
  std::set<std::string> reasons_for_no_gpu;
};

void decide_job_verdicts(JobEvidence& evidence, JobReport& report, FindingTable& table);

}  // namespace devguard::report
