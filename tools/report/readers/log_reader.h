// Folds log records into a job's report, one process after another.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "tools/report/merge/collectives.h"
#include "tools/report/merge/finding_table.h"
#include "tools/report/merge/job_report.h"
#include "tools/report/merge/job_verdicts.h"
#include "tools/report/merge/log_endings.h"

namespace devguard::report {

// Narrows the reading to the job that `devguard run` has just watched.
struct RunFilter {
  std::string id;
  std::set<int> still_running;
};

// Throws InputError if a log or a report is too new.
void check_schema(const Record& record);

// These read what logs and reports spell alike.
std::string fingerprint_of(const Record& record);
StuckThreads& stuck_at(Stack stack, JobReport& report);
Process process_of(const Record& record);
MemoryUse memory_use_of(const Record& record);
MemoryParts memory_parts_of(const Record& record, const std::string& prefix = {});
void read_cluster(const Record& record, const std::string& prefix, Simulation& simulation);

class LogReader {
 public:
  LogReader(JobReport& report, FindingTable& table, RunFilter run)
      : report_(report), table_(table), run_(std::move(run)) {}

  // Gives what is wrong with the record, or nothing. Throws InputError for a schema that is too new.
  std::optional<std::string> add(const Record& record);

  void add_unfinished_starter(std::string name) { endings_.unfinished_starters.insert(std::move(name)); }
  void end_file();

  // Makes the decisions that need every process.
  void finish();

  // Whether the records now being read are of another run, or were read before.
  bool is_ignoring() const { return ignoring_; }

 private:
  // A finding of the process being read, which later records may update.
  struct Sighting {
    FindingTable::Entry* entry = nullptr;
    Severity severity = Severity::kNote;
    std::int64_t count = 1;
    std::int64_t time = 0;
    bool pending = false;
    bool is_folded = false;  // Its entry is that of an earlier finding with the same cause.
    std::string key;
    Severity first_severity = Severity::kNote;  // Each test that repeats it starts from this.
    std::string test;                           // The one that reached it last,
    std::int64_t test_time = 0;                 // and when.
    std::unique_ptr<Finding> words;             // Of a note, in case it becomes the first error of its entry.
  };

  Process& process();
  std::optional<std::string> add_by_type(const Record& record);
  std::optional<std::string> add_finding(const Record& record);
  void add_update(const Record& record);
  void add_repeat(const Record& record);
  void add_context(const Record& record);
  void add_memory(const Record& record);
  void add_usage(const Record& record);
  void add_stack(const Record& record);
  void add_run(const Record& record);
  void add_end(const Record& record);
  void add_simulator_event(const Record& record);
  void take_words(Sighting& sighting);
  void settle(Sighting& sighting);

  JobReport& report_;
  FindingTable& table_;
  RunFilter run_;
  bool in_process_ = false;
  bool in_run_ = false;
  bool ignoring_ = false;
  bool values_off_ = false;
  JobEvidence evidence_;
  std::string run_host_;
  std::string run_id_;  // Of the run's log that is being read.
  JobId job_{};         // Of the process's.
  LogEndings endings_;
  std::set<std::string> seen_processes_;
  std::unordered_map<std::int64_t, Sighting> sightings_;
  Collectives collectives_;
  RankHistory* history_ = nullptr;                                                 // Of the file being read.
  std::map<std::tuple<std::string, int, std::string>, MemoryParts> memory_parts_;  // By host, process and device.
  std::map<std::string, Finding> context_bodies_;
};

}  // namespace devguard::report
