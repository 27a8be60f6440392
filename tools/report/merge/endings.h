// Tells a process that ended of its own accord from one that a failure or a signal made end.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "tools/report/merge/job_report.h"

namespace devguard::report {

class Endings {
 public:
  explicit Endings(const JobReport& report);

  // Until this time, no rank of its run had failed, and nothing had told the job to end.
  bool was_calm(const Process& process, std::int64_t time) const;

  bool was_chosen(const Process& process) const { return process.succeeded && was_calm(process, process.ended); }

 private:
  std::int64_t stop_time_;
  std::multimap<std::string, std::int64_t> failure_times_;  // By run.
};

}  // namespace devguard::report
