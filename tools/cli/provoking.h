// The command's part in --provoke. The rest runs in the job, in tools/provoke.
#pragma once

#include "tools/cli/job.h"
#include "tools/cli/options.h"
#include "tools/trial/runs.h"

namespace devguard::cli {

// Throws InputError if the other options do not suit it.
Options prepared_for_provoking(Options options);

void add_provoking_variables(const Options& options, JobSettings& job);

// The tests' own failures do not count, and any other failure of the command is a gap.
int verdict_of_provoked_run(report::JobReport& report, int command_status);

// A trial runs only the tests that have findings.
Options with_failed_tests_chosen(Options options, const report::JobReport& report);

}  // namespace devguard::cli
