// Puts what the ranks' last collectives show into the report.
#pragma once

#include "tools/report/merge/collectives.h"
#include "tools/report/merge/finding_table.h"

namespace devguard::report {

// Needs the processes, and how the job ended.
void judge_collectives(Collectives& collectives, JobReport& report, FindingTable& table);

}  // namespace devguard::report
