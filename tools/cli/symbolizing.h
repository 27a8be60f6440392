// What the command asks of the symbolizer, once the logs have been read.
#pragma once

#include <string>

#include "tools/report/merge/job_report.h"

namespace devguard::cli {

// Gives native frames their lines from the debug files in the folder, and says which modules have none there.
void add_lines_from(const std::string& folder, report::JobReport& job);

// Finds the line in the stack at which a dry run first read an uncomputed value.
void locate_first_read(report::JobReport& job);

}  // namespace devguard::cli
