#include "tools/trial/judge.h"

#include <algorithm>

#include "tools/report/base/text.h"

namespace devguard::trial {
namespace {

using report::concat;
using enum Verdict::Kind;

std::optional<std::string> difference(const Run& one, const Run& other) {
  return one.values.difference_from(other.values, one.passed() && other.passed());
}

bool has_errors(const Run& run) { return run.report.count(Severity::kError) > 0; }

// A trial goes past most errors, so having one does not explain its end.
bool was_ended_by_a_finding(const Run& run) {
  const auto is_unrepaired = [](const std::string& notice) { return notice.starts_with("--keep-going could not"); };
  const auto may_be_fatal = [](const report::MergedFinding& each) {
    return each.finding.severity == Severity::kError &&
           (!each.tests.empty() || each.finding.rule != "tensor-device-mismatch");
  };
  return std::ranges::any_of(run.report.notices, is_unrepaired) ||
         std::ranges::any_of(run.report.findings, may_be_fatal);
}

bool used_a_gpu(const Run& run) {
  return std::ranges::any_of(run.report.processes, [](const report::Process& each) { return !each.gpus.empty(); });
}

bool has_values_on_gpus(const Run& run) {
  return run.report.simulated && run.report.simulated->values == "cpu" && !run.report.simulated->inconclusive;
}

}  // namespace

Run Judge::run_alone(Request request) { return std::move(runner_({std::move(request)}, false).front()); }

const Run& Judge::original_without_gpu() {
  if (!original_without_gpu_) original_without_gpu_ = run_alone({{}, false});
  return *original_without_gpu_;
}

// A job that needs its input, or the files that its first run wrote, would fail every trial or pass it unseen.
const Run& Judge::latest_again() {
  if (!latest_again_) latest_again_ = run_alone(latest_request_);
  const bool has_lost_its_bugs = has_errors(latest_) && !has_errors(*latest_again_);
  if (has_lost_its_bugs || (latest_.passed() && !latest_again_->passed()))
    throw CannotTry("The job takes another course when it is run again, with no input and no writes.");
  return *latest_again_;
}

Run& Judge::try_files(std::map<std::string, std::string> files) {
  // Only some of the first run's tests are run again.
  if (is_provoked() && runs_.empty() && first_.report.provoked.tests > 0) first_ = latest_ = run_alone({{}, true});
  request_ = {std::move(files), true};
  std::vector<Request> requests{request_};
  if (!original_without_gpu_ || original_without_gpu_->passed()) requests.push_back({request_.files, false});
  runs_ = runner_(requests, may_overlap_);
  // The two may have wanted one port.
  const bool may_have_clashed = may_overlap_ && runs_.size() > 1 && !runs_[0].passed() && !has_errors(runs_[0]);
  if (may_have_clashed) {
    may_overlap_ = false;
    runs_[0] = run_alone(request_);
  }
  return runs_[0];
}

void Judge::accept() {
  latest_ = std::move(runs_[0]);
  latest_request_ = request_;
  latest_again_.reset();
}

bool Judge::got_as_far() const {
  constexpr std::int64_t kLaunchesOfRepairs = 8;
  return runs_[0].report.checked.launches + kLaunchesOfRepairs >= latest_.report.checked.launches * 4 / 5;
}

bool Judge::may_have_skipped_the_bug() const {
  const auto &now = runs_[0].report.checked, &before = latest_.report.checked;
  return now.launches * 10 < before.launches * 9 || (!latest_.passed() && now.calls <= before.calls);
}

std::string Judge::not_repeatable() {
  is_repeatable_ = false;
  return ", and its values are not compared, because the job is not repeatable";
}

Verdict Judge::judge_on_gpus(bool has_silent_bug) {
  const Run& run = runs_[0];
  const bool was_cut_alike = run.report.timed_out && first_.report.timed_out;
  const bool ends_at_a_bug = !latest_.passed() && was_ended_by_a_finding(run);
  std::string words = run.passed() ? "the job passes" : concat("the job ends with status ", run.status());
  // Less work may be right too: an optimizer whose weights are all on a GPU updates them in one launch.
  if (may_have_skipped_the_bug()) latest_again();
  if (!was_cut_alike && !run.passed() && !(ends_at_a_bug && got_as_far())) {
    latest_again();
    if (!got_as_far()) return {kBreaks, words};
    const bool may_be_its_own = !has_values_on_gpus(run) || !original_without_gpu().passed();
    return {!latest_.passed() && may_be_its_own ? kStillFails : kBreaks, words};
  }
  if (!has_values_on_gpus(run) || latest_.values.empty()) return {kPassed, words};
  if (!is_repeatable_) return {kPassed, words + not_repeatable()};
  const auto changed = difference(run, latest_);
  if (!changed && run.values.empty()) return {kPassed, words};
  const bool is_whole = run.passed() && latest_.passed();
  if (!changed) return {kPassed, concat(words, ", with the same values", is_whole ? "" : " as far as both runs got")};
  if (difference(latest_again(), latest_)) return {kPassed, words + not_repeatable()};
  if (original_without_gpu().passed() && !difference(run, original_without_gpu()))
    return {kPassed, words + ", with the values that it has without a GPU"};
  if (has_silent_bug) return {kPassed, words + ", with other values, as it should"};
  return {kChangesValues, concat("a value that is ", *changed, " changes")};
}

Verdict Judge::judge_without_gpu() {
  const auto fails_anyway = [] { return Verdict{kPassed, "the job fails even unpatched"}; };
  if (runs_.size() < 2) return fails_anyway();
  Run& run = runs_[1];
  if (used_a_gpu(run) && !is_provoked())
    return {kPassed, "it cannot be tried, since it sets CUDA_VISIBLE_DEVICES itself"};
  if (run.passed() && run.values.empty() && runs_[0].values.empty() && first_.values.empty())
    return {kPassed, "it passes", true};
  // A first run that went past all its bugs has given these values already.
  const bool is_known = run.passed() && first_.passed() && has_values_on_gpus(first_) && !difference(run, first_);
  if (!is_known && !original_without_gpu().passed()) return fails_anyway();
  if (!run.passed() && may_overlap_) run = run_alone({request_.files, false});
  if (!run.passed()) return {kBreaks, concat("it now ends with status ", run.status())};
  const auto changed = is_known ? std::nullopt : difference(run, original_without_gpu());
  if (!changed) return {kPassed, "it passes, with the same values", true};
  if (!is_repeatable_ || (!repeats_without_gpu_ && difference(run_alone({{}, false}), original_without_gpu())))
    return {kPassed, is_repeatable_ ? "it passes" + not_repeatable() : "it passes", true};
  repeats_without_gpu_ = true;
  return {kChangesValues, concat("a value that is ", *changed, " changes")};
}

Verdict Judge::judge(bool has_silent_bug) {
  Verdict verdict = judge_on_gpus(has_silent_bug);
  verdict.words = "on the same GPUs " + verdict.words;
  if (verdict.kind > kStillFails) return verdict;
  const Verdict without = judge_without_gpu();
  const std::string words = (is_provoked() ? "without --provoke " : "without a GPU ") + without.words;
  if (without.kind != kPassed) return {without.kind, words};
  return {verdict.kind, concat(verdict.words, "; ", words), without.ran_without_gpu};
}

}  // namespace devguard::trial
