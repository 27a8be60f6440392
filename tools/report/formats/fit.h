// Whether a dry run's job fits on its GPUs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/report/merge/job_report.h"

namespace devguard::report {

struct Fit {
  std::string verdict;  // "fits", "tight" or "does-not-fit"
  const MemoryUse* fullest;
  bool depends_on_missing_values;
};

// Nothing for a real run, or for one that something else kept from its end.
std::optional<Fit> fit_of(const JobReport& report);

// Empty for a job so small that nobody would ask.
std::vector<std::string> fit_sentences(const JobReport& report);

}  // namespace devguard::report
