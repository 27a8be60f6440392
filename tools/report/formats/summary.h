// Words a job's report for a terminal. The other formats reuse its sentences.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/report/finding/finding_text.h"
#include "tools/report/merge/job_report.h"

namespace devguard::report {

// "1 error, 2 warnings"
std::string tally(const JobReport& report);

// The tally, unless that would make a job look clean that did not get to its end.
std::string heading(const JobReport& report);

// "Checked 5,210 CUDA calls and 96 launches in 1 process."
std::string coverage(const JobReport& report);

// "Inconclusive: READER read values that ..."
std::string inconclusive_sentence(const Simulation& simulation, std::string_view reader);

// A sentence for each way in which the job, or a node of it, ended badly.
std::vector<std::string> endings(const JobReport& report);

// Sentences on what limits the result: gaps, the dry run, escaped processes, suppressions.
std::vector<std::string> caveats(const JobReport& report, const Style& style);

// "Seen 3 times, in ranks 1-3." Empty for a single sighting outside any rank.
std::string sightings(const MergedFinding& merged);

// "GPU-1a2b3c4d", or as much more as it takes to tell the job's GPUs apart.
std::map<std::string, std::string> gpu_labels(const JobReport& report);

// "2 threads of ranks 0-1"
std::string threads_label(const StuckThreads& threads);

// "rank 3", or "pid 4021"
std::string process_label(const Process& process);

// The console line, and then either the whole report or only the fix.
std::string finding_text(const MergedFinding& merged, const Style& style, bool in_full);

// What `devguard run` ends with. It repeats no full report that is on the standard error with this inode already.
std::string run_summary(const JobReport& report, const Style& style, std::int64_t console_inode);

// What `devguard report` prints: every finding in full.
std::string full_summary(const JobReport& report, const Style& style);

}  // namespace devguard::report
