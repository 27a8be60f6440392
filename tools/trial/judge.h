// Runs a patched job with and without GPUs, and says whether it still does what it did.
#pragma once

#include "tools/trial/runs.h"

namespace devguard::trial {

struct Verdict {
  enum class Kind {
    kPassed,
    kStillFails,  // Perhaps for a reason of its own.
    kChangesValues,
    kBreaks,
  };
  Kind kind = Kind::kPassed;
  std::string words;  // What the runs showed, as clauses.
  bool ran_without_gpu = false;
};

class Judge {
 public:
  Judge(Run first, Runner runner) : first_(first), latest_(std::move(first)), runner_(std::move(runner)) {}

  // Gives the run on the same GPUs.
  Run& try_files(std::map<std::string, std::string> files);

  // Of those files, once the run's findings have been seen to. The numbers of a `silent_bug` are meant to change.
  Verdict judge(bool has_silent_bug);

  // Later files are compared with these.
  void accept();

  // Whether the job, as it was last accepted, ran to its end. Then no bug can lie behind another.
  [[nodiscard]] bool has_reached_end() const { return latest_.passed(); }

  // The second run is then of the tests as they were written, and has GPUs only if they need them.
  [[nodiscard]] bool is_provoked() const { return !first_.report.provoked.mode.empty(); }

 private:
  Run run_alone(Request request);
  const Run& original_without_gpu();
  const Run& latest_again();
  [[nodiscard]] bool got_as_far() const;
  [[nodiscard]] bool may_have_skipped_the_bug() const;
  Verdict judge_on_gpus(bool has_silent_bug);
  Verdict judge_without_gpu();
  std::string not_repeatable();

  Run first_;
  Run latest_;
  Runner runner_;
  Request latest_request_, request_;
  std::vector<Run> runs_;  // With GPUs, and then without.
  std::optional<Run> original_without_gpu_, latest_again_;
  bool may_overlap_ = true;
  bool is_repeatable_ = true;
  bool repeats_without_gpu_ = false;
};

}  // namespace devguard::trial
