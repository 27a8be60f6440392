// Everything that is known about one job, merged from its logs or its console output.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tools/report/finding/finding.h"
#include "tools/report/finding/record.h"

namespace devguard::report {

struct Process {
  std::string host;
  int pid = -1;
  int parent = -1;
  std::string starter;  // Of a worker.
  int rank = -1;
  int local_rank = -1;
  int world_size = -1;
  std::string folder;
  std::string run;
  std::int64_t calls = 0;
  std::int64_t launches = 0;
  std::vector<GpuUse> gpus;
  std::int64_t started = 0;
  std::int64_t ended = 0;
  std::int64_t records = 0;
  bool did_work = false;  // It made a launch, a copy or a library call.
  bool exited = false;
  bool succeeded = false;  // It exited with status 0, so it did all the work that it meant to.
};

struct MergedFinding {
  Finding finding;
  std::int64_t count = 0;
  std::int64_t time = 0;           // Of the first occurrence.
  std::vector<int> ranks;          // Sorted.
  std::vector<std::string> tests;  // Earliest first.
  std::string folder;              // The working folder of the process that `finding` came from.
  bool from_pytorch = false;       // It was a note until its exception went unhandled.
  bool from_merge = false;         // No process could know it alone, so none printed it.
  bool from_console = false;
  bool is_cured = false;                   // A trial of the patch saw it gone.
  std::string trial_failure;               // What the last of its fixes that failed did.
  std::optional<std::int64_t> printed_to;  // The inode of the standard error that it went to.
};

struct Simulation {
  int devices = -1;
  std::string values;
  int nodes = -1;
  int tasks_per_node = -1;
  int only_rank = -1;
  std::set<std::string> unmodelled;
  std::set<std::string> static_runtimes;
  std::set<std::string> uncomputed;
  std::set<std::string> read_uncomputed;
  std::set<std::string> inconclusive_tests;
  std::set<std::string> reached;
  bool inconclusive = false;
  std::int64_t first_read_time = INT64_MAX;
  Stack first_read_stack;  // As it was logged, for the symbolizer.
  Frame first_read;
};

struct Provoked {
  std::string mode;
  std::int64_t tests = 0;        // Those that ran. A script is none.
  std::int64_t reached_gpu = 0;  // Of those, or of the scripts.
  std::int64_t failed = 0;
};

struct MemoryParts {
  std::int64_t weights = 0;
  std::int64_t gradients = 0;
  std::int64_t optimizer = 0;
};

struct MemoryUse {
  std::string device;
  int rank = -1;
  std::int64_t peak_bytes = 0;
  std::vector<std::pair<Frame, std::int64_t>> holders;  // Largest first.
  std::string host;
  int pid = -1;
  std::int64_t reserved_bytes = -1;
  std::int64_t capacity_bytes = -1;
  bool ran_out = false;  // Some GPU refused its process an allocation.
  std::optional<MemoryParts> parts;
};

// Ranks that made the same calls from the same lines.
struct CollectiveColumn {
  std::vector<int> ranks;
  std::vector<std::string> calls;
  std::vector<std::string> lines;
};

// The last collectives of one communicator, from the one with the number `first` on.
struct CollectiveTable {
  std::string communicator;
  std::int64_t first = 0;
  std::int64_t first_difference = -1;
  std::vector<CollectiveColumn> columns;
};

struct Escape {
  std::string command;
  std::string reason;
};

// Threads that were at the same place when the time ran out.
struct StuckThreads {
  Stack stack;
  std::vector<int> ranks;
  std::int64_t threads = 0;
};

// A command that failed by itself, and not because its time was up.
struct FailedRun {
  std::string host;
  int status = 0;

  auto operator<=>(const FailedRun&) const = default;
};

struct UnusedSuppression {
  std::string place;
  std::string text;
};

struct JobReport {
  std::vector<MergedFinding> findings;  // Earliest first.
  std::vector<MergedFinding> suppressed;
  std::vector<UnusedSuppression> unused_suppressions;
  std::vector<Process> processes;
  std::vector<MemoryUse> memory;
  bool ran_out_of_memory = false;
  struct {
    std::int64_t processes = 0;
    std::int64_t calls = 0;
    std::int64_t launches = 0;
    bool known = false;  // Console output may lack the summary.
  } checked;
  bool did_work = false;
  std::optional<Simulation> simulated;
  Provoked provoked;                                          // It has no mode without --provoke.
  std::vector<std::pair<std::string, std::string>> diverted;  // What happened, and to which path.
  std::string kept_in;
  std::vector<std::string> notices;
  std::vector<std::string> gaps;  // A sentence for each thing that devguard failed to record or read.
  std::vector<std::string> cuts;  // One for each way in which an option kept a part of the job from running.
  std::vector<std::string> patch_notes;
  bool has_unreadable_input = false;
  std::vector<Escape> escaped;
  std::map<std::string, StuckThreads> stuck;
  std::vector<CollectiveTable> collectives;
  std::vector<std::string> waits;  // A sentence for each call in which ranks waited as the job failed.
  std::set<int> stuck_processes;   // Those that wait in a finding's collective, and have not exited.
  std::vector<std::string> command;
  std::int64_t runs = 0;
  std::int64_t skipped_lines = 0;
  bool shim = true;
  bool timed_out = false;
  bool hung = false;                      // A dry run was stopped for that.
  std::optional<std::int64_t> stop_time;  // When the job was first told to end.
  bool kept_going = false;
  std::optional<int> command_status;  // Of several runs, that of the first to fail by itself.
  std::set<FailedRun> failed_runs;
  bool crashed = false;                  // The logs of a job that ran without the CLI show that it did not end well.
  bool has_unexplained_failure = false;  // Some job failed or crashed, and had no error.
  bool read_back = false;                // By `devguard report`.

  // The verdict.
  std::optional<Severity> fail_on = Severity::kError;
  bool require_cuda = false;
  int exit_code = 0;

  std::int64_t count(Severity severity) const;
  bool fails(const MergedFinding& merged) const;
  bool lacks_required_cuda() const;
  bool failed() const;
  bool fails_for_gaps() const;

  // A job did not get to its end, and no finding is to blame.
  bool ended_unexplained() const;
  bool fails_for_its_end() const { return read_back && fail_on && ended_unexplained(); }

  // The exit status that the findings and the gaps call for.
  int verdict() const;

  // The job failed after the simulator fell short, and no exception or fault among the findings explains that.
  bool may_be_simulators_fault() const;

  void add_notice(std::string_view text);
  void add_gap(std::string_view text);
  void add_cut(std::string_view text);
  void add_command_status(int status, std::string_view host = {});
  void add_timeout(int status);
};

// Release 0.1.0 gave its gaps as plain notices.
bool is_worded_as_gap(std::string_view notice);

// Whether the paths can name one file, as seen from two folders.
bool may_be_same_file(std::string_view one, std::string_view other);

// Sums without overflowing, whatever a log claims.
void add_count(std::int64_t& total, std::int64_t amount);

void add_rank(std::vector<int>& ranks, int rank);

// "rank 3", or "ranks 0-3, 7"
std::string ranks_label(const std::vector<int>& ranks);

}  // namespace devguard::report
