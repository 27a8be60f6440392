// The part of the summary that is about --provoke.
#pragma once

#include "tools/report/finding/finding_text.h"
#include "tools/report/merge/job_report.h"

namespace devguard::report {

// One line for each bug. Empty if there is none.
std::string table_of_bugs(const JobReport& report, const Style& style);

std::string provoked_sentence(const Provoked& provoked);

}  // namespace devguard::report
