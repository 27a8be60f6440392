// Words the table of who held each GPU.
#pragma once

#include <string>
#include <vector>

#include "tools/report/finding/finding_text.h"
#include "tools/report/merge/job_report.h"

namespace devguard::report {

std::string size_text(std::int64_t bytes);

std::vector<const MemoryUse*> fullest_first(const JobReport& report);

// "rank 0 cuda:1  1.5 GiB: 1.0 GiB from model.py:12, ..."
std::string memory_line(const MemoryUse& row, const Style& style);

// What is reserved, by name. The last part is "other".
std::vector<std::pair<std::string, std::int64_t>> parts_of(const MemoryUse& use);

}  // namespace devguard::report
