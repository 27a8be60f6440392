#include "tools/report/merge/job_report.h"

#include <algorithm>

#include "tools/report/base/text.h"
#include "tools/schema/secrets.h"

namespace devguard::report {
namespace {

void add_sentence(std::vector<std::string>& sentences, std::string_view text) {
  constexpr std::size_t kMaxSentences = 100;
  if (sentences.size() >= kMaxSentences) return;
  std::string sentence = shortened(masked_text(text.substr(0, 2000)), 1000);
  if (!sentence.empty() && std::ranges::count(sentences, sentence) == 0) {
    sentences.push_back(std::move(sentence));
  }
}

}  // namespace

std::int64_t JobReport::count(Severity severity) const {
  return std::count_if(findings.begin(), findings.end(),
                       [&](const MergedFinding& merged) { return merged.finding.severity == severity; });
}

bool JobReport::fails(const MergedFinding& merged) const { return fail_on && merged.finding.severity >= *fail_on; }

bool JobReport::lacks_required_cuda() const { return require_cuda && !did_work && (checked.known || findings.empty()); }

bool JobReport::failed() const {
  return lacks_required_cuda() ||
         std::any_of(findings.begin(), findings.end(), [&](const MergedFinding& merged) { return fails(merged); });
}

bool JobReport::fails_for_gaps() const { return has_unreadable_input || (fail_on && !gaps.empty()); }

// A suppressed error can explain a crash, but a job that was stopped may have gone on from it.
bool JobReport::ended_unexplained() const {
  return has_unexplained_failure || ((timed_out || hung) && count(Severity::kError) == 0);
}

int JobReport::verdict() const {
  return failed() ? kFailedStatus : fails_for_gaps() || fails_for_its_end() ? kTroubleStatus : 0;
}

bool JobReport::may_be_simulators_fault() const {
  if (!simulated || ran_out_of_memory || command_status.value_or(0) == 0 || command_status == kFailedStatus)
    return false;
  const bool explained = std::ranges::any_of(findings, [](const MergedFinding& merged) {
    return merged.from_pytorch || (merged.finding.severity == Severity::kError && merged.finding.call.empty());
  });
  const bool computed_nothing = simulated->values == "none" && checked.calls > 0 && count(Severity::kError) == 0;
  return !explained && (simulated->inconclusive || computed_nothing || !simulated->unmodelled.empty() ||
                        !simulated->static_runtimes.empty());
}

void JobReport::add_notice(std::string_view text) {
  is_worded_as_gap(text) ? add_gap(text) : add_sentence(notices, text);
}

void JobReport::add_gap(std::string_view text) {
  add_sentence(gaps, concat(text.empty() ? "Something went unrecorded" : text, text.ends_with('.') ? "" : "."));
}

void JobReport::add_cut(std::string_view text) { add_sentence(cuts, text); }

void JobReport::add_command_status(int status, std::string_view host) {
  if (!command_status || (status != 0 && failed_runs.empty())) command_status = status;
  if (status != 0) failed_runs.insert({std::string(host), status});
}

// The other nodes of a job often wait for one that has crashed, so a crash says more.
void JobReport::add_timeout(int status) {
  timed_out = true;
  if (command_status.value_or(0) == 0) command_status = status;
}

bool is_worded_as_gap(std::string_view notice) {
  constexpr std::string_view kStarts[] = {"cannot write the log ", "cannot write in the log folder ",
                                          "out of memory, so ", "this process has too many distinct ",
                                          "Past the limit of "};
  return std::ranges::any_of(kStarts, [&](std::string_view start) { return notice.starts_with(start); });
}

bool may_be_same_file(std::string_view one, std::string_view other) {
  if (one.size() < other.size()) std::swap(one, other);
  if (one == other) return true;
  return !other.starts_with('/') && one.ends_with(other) && one[one.size() - other.size() - 1] == '/';
}

void add_count(std::int64_t& total, std::int64_t amount) {
  if (amount > 0 && __builtin_add_overflow(total, amount, &total)) total = INT64_MAX;
}

std::string ranks_label(const std::vector<int>& ranks) {
  return (ranks.size() > 1 ? "ranks " : "rank ") + ranges(ranks);
}

void add_rank(std::vector<int>& ranks, int rank) {
  const auto place = std::lower_bound(ranks.begin(), ranks.end(), rank);
  if (rank >= 0 && (place == ranks.end() || *place != rank)) ranks.insert(place, rank);
}

}  // namespace devguard::report
