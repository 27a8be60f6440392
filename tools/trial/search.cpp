#include "tools/trial/search.h"

#include <algorithm>
#include <deque>

#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/report/formats/checkout.h"
#include "tools/trial/judge.h"
#include "tools/trial/original_lines.h"

namespace devguard::trial {
namespace {

using report::concat;
using report::counted;
using report::Finding;
using report::Frame;
using report::MergedFinding;
using report::Patch;

constexpr int kMaxTrials = 12;

bool is_same_line(const Frame& one, const Frame& other) { return one.line == other.line && one.file == other.file; }

// The name goes on with what the tensor was made from, which a patch may change.
std::string culprit_of(const Finding& finding) {
  return finding.culprit ? finding.culprit->name.substr(0, finding.culprit->name.find(" (")) : "";
}

bool is_same_bug(const Finding& one, const Finding& other) {
  return one.rule == other.rule && one.call == other.call && is_same_line(one.trace.site, other.trace.site) &&
         culprit_of(one) == culprit_of(other);
}

bool changes_line(const Fix& fix, const Frame& frame) {
  return std::ranges::any_of(fix.edits, [&](const Edit& edit) {
    return edit.line == frame.line && report::base_name(edit.file) == report::base_name(frame.file);
  });
}

// A result that a fix has brought to the GPU, where it was meant to be, may be read by NumPy further on.
bool only_lacks_a_copy_for_the_cpu(const Finding& finding) {
  return finding.cause == "call-needs-the-cpu" && !finding.fixes.empty() && finding.fixes.front().trust == trust::kSafe;
}

struct Bug {
  MergedFinding merged;
  std::size_t next = 0;  // Among its fixes: the one that is being tried, or that has passed.
  bool has_passed = false;
  bool was_seen_to_work = false;  // Not so if the job then failed.

  [[nodiscard]] bool has_candidate() const { return next < merged.finding.fixes.size(); }
  [[nodiscard]] Fix& candidate() { return merged.finding.fixes[next]; }
};

class Search {
 public:
  Search(report::JobReport& job, HostValues values, std::string root, Runner runner)
      : job_(job), root_(std::move(root)), judge_({job, std::move(values)}, std::move(runner)) {
    for (MergedFinding& merged : job.findings) bugs_.push_back({std::move(merged)});
  }

  void run(const std::function<void(std::string_view)>& say) {
    try {
      for (int number = 1; number <= kMaxTrials; ++number) {
        Patch patch = patch_that_has_passed();
        const std::vector<Bug*> tried = add_candidates(patch);
        if (tried.empty()) break;
        const std::string title = concat("Trial ", number, ", of ", counted(std::ssize(tried), "fix", "fixes"));
        say(concat(report::lower_case(title), ": running the patched job. Ctrl-C keeps the safe edits"));
        job_.patch_notes.push_back(concat(title, ": ", try_patch(patch, tried), '.'));
      }
    } catch (const std::exception& reason) {
      const bool is_sentence = std::string_view(reason.what()).ends_with('.');
      job_.patch_notes.push_back(concat(is_sentence ? reason.what() : concat("The trial failed: ", reason.what(), '.'),
                                        " Beyond what had passed, only safe edits are written."));
    }
    finish();
  }

 private:
  Patch patch_that_has_passed() {
    Patch patch(root_);
    for (Bug& bug : bugs_) {
      if (bug.has_passed) patch.add(bug.merged, bug.candidate().edits);
    }
    return patch;
  }

  bool fits(const MergedFinding& merged, const Fix& fix) {
    return !fix.edits.empty() && patch_that_has_passed().add(merged, fix.edits);
  }

  // One that touches another's candidate waits for the next trial.
  std::vector<Bug*> add_candidates(Patch& patch) {
    std::vector<Bug*> tried;
    for (Bug& bug : bugs_) {
      if (bug.has_passed || bug.merged.is_cured || bug.merged.finding.severity == Severity::kNote) continue;
      if (bug.has_candidate() && bug.candidate().is_native()) continue;  // The job would not compile it.
      while (bug.has_candidate() && !fits(bug.merged, bug.candidate())) ++bug.next;
      if (bug.has_candidate() && tried.size() < most_at_once_ && patch.add(bug.merged, bug.candidate().edits))
        tried.push_back(&bug);
    }
    return tried;
  }

  // What is wrong with the bug's candidate, if the trial's finding shows that.
  std::string fault_of(Bug& bug, const MergedFinding& seen, Patch patch) const {
    const Finding &old = bug.merged.finding, &found = seen.finding;
    const Fix& fix = bug.candidate();
    const bool is_on_its_line = fix.at_use || changes_line(fix, old.trace.site);
    // One that is asked for again has done nothing.
    const auto can_follow = [&](const Fix& next) {
      return !next.edits.empty() && next.edits != fix.edits && patch.add(seen, next.edits);
    };
    if (is_same_line(old.trace.site, found.trace.site)) {
      // The last run got past every call of the line, so another kind of error there is the fix's own doing.
      const bool is_new = judge_.has_reached_end() && !fix.at_use && old.cause != found.cause;
      if (is_new && !only_lacks_a_copy_for_the_cpu(found) && !has_failed_before(found))
        return "the line fails in another way";
      if (old.call != found.call && is_on_its_line) return "";
      // A line may use a tensor twice, or have two bugs.
      const bool is_other = is_on_its_line || !is_same_bug(old, found);
      return is_other && std::ranges::any_of(found.fixes, can_follow) ? "" : "the finding is still there";
    }
    const auto is_changed = [&](const report::Operand& operand) { return changes_line(fix, operand.origin.site); };
    const bool has_moved = !is_on_its_line && std::ranges::any_of(found.operands, is_changed);
    return has_moved ? concat("the error moves to ", place_of(seen)) : "";
  }

  bool has_failed_before(const Finding& found) const {
    return std::ranges::any_of(bugs_, [&](const Bug& bug) {
      return bug.merged.finding.call == found.call && is_same_line(bug.merged.finding.trace.site, found.trace.site);
    });
  }

  // A function that makes one tensor in the wrong place often makes the next so too, and only both edits cure it.
  std::optional<Fix> with_fix_for_sibling(Bug& bug, const MergedFinding& seen, Patch patch) const {
    const Finding &old = bug.merged.finding, &found = seen.finding;
    Fix both = bug.candidate();
    if (both.at_use || !old.culprit || !found.culprit || old.cause != found.cause) return std::nullopt;
    const Frame &one = old.culprit->origin.site, &other = found.culprit->origin.site;
    if (one.file != other.file || one.function != other.function || changes_line(both, other)) return std::nullopt;
    for (const Fix& next : found.fixes) {
      if (next.at_use || next.operation != both.operation || next.edits.empty()) continue;
      if (!patch.add(seen, next.edits)) continue;
      both.text += "\nAlso " + next.text;
      both.trust = trust::kGuess;
      both.edits.insert(both.edits.end(), next.edits.begin(), next.edits.end());
      return both;
    }
    return std::nullopt;
  }

  std::string place_of(const MergedFinding& merged) const {
    return plain_style(merged, root_).place(merged.finding.trace.site);
  }

  // A fix that only changes values may still be what the program needs, as when a layer starts to be trained.
  static void reject(Bug& bug, const std::string& fault, bool is_still_advice) {
    bug.merged.trial_failure = fault;
    auto& fixes = bug.merged.finding.fixes;
    if (is_still_advice && bug.candidate().trust != trust::kGuess) return fixes[bug.next++].drop_edits();
    fixes.erase(fixes.begin() + static_cast<std::ptrdiff_t>(bug.next));
  }

  // With nothing to say which candidate is at fault, fewer are tried together.
  std::string reject_some(const std::vector<Bug*>& tried, const std::string& fault, bool is_still_advice = false) {
    if (tried.size() == 1) reject(*tried.front(), fault, is_still_advice);
    most_at_once_ = tried.size() == 1 ? most_at_once_ : tried.size() / 2;
    return fault;
  }

  std::string try_patch(const Patch& patch, const std::vector<Bug*>& tried) {
    std::vector<MergedFinding> seen = judge_.try_files(patch.patched_files()).report.findings, fresh;
    std::erase_if(seen, [](const MergedFinding& each) { return each.finding.severity == Severity::kNote; });
    for (MergedFinding& each : seen) {
      move_to_original_lines(each.finding, patch);
      const auto is_waiting = [&](Bug& bug) {
        const bool is_patched = bug.has_passed || std::ranges::count(tried, &bug) > 0;
        return !is_patched && is_same_bug(bug.merged.finding, each.finding);
      };
      if (std::ranges::none_of(bugs_, is_waiting)) fresh.push_back(each);
    }
    std::vector<std::string> faults;
    for (Bug* bug : tried) {
      for (const MergedFinding& each : fresh) {
        std::string fault = fault_of(*bug, each, patch);
        const bool is_no_later_bug = !fault.empty() || judge_.has_reached_end();
        const auto both = is_no_later_bug ? with_fix_for_sibling(*bug, each, patch) : std::nullopt;
        if (both) fault = concat("another tensor has to follow, for ", place_of(each));
        if (fault.empty()) continue;
        faults.push_back(concat("with the fix for ", place_of(bug->merged), ' ', fault));
        reject(*bug, fault, false);
        auto& fixes = bug->merged.finding.fixes;
        if (both) fixes.insert(fixes.begin() + static_cast<std::ptrdiff_t>(bug->next), *both);
        break;
      }
    }
    if (!faults.empty()) return report::join(faults, "; ");
    const auto is_elsewhere = [&](const MergedFinding& each) {
      return !is_near_a_known_bug(each.finding) && !only_lacks_a_copy_for_the_cpu(each.finding);
    };
    if (const auto stray = std::ranges::find_if(fresh, is_elsewhere); stray != fresh.end() && judge_.has_reached_end())
      return reject_some(tried, concat("there is a new finding at ", place_of(*stray)));
    return conclude(tried, seen, fresh);
  }

  // A finding stands for every line that its cause has broken, and its fix may have missed one.
  bool is_near_a_known_bug(const Finding& found) const {
    return std::ranges::any_of(bugs_, [&](const Bug& bug) {
      const Finding& known = bug.merged.finding;
      const auto is_there = [&](const report::RelatedPlace& each) {
        return is_same_line(each.trace.site, found.trace.site);
      };
      return is_same_line(known.trace.site, found.trace.site) || std::ranges::any_of(known.related, is_there);
    });
  }

  std::string conclude(const std::vector<Bug*>& tried, const std::vector<MergedFinding>& seen,
                       std::vector<MergedFinding>& fresh) {
    const auto is_silent = [](Bug* bug) { return bug->merged.finding.severity == Severity::kWarning; };
    const auto is_safe = [](Bug* bug) { return bug->candidate().trust == trust::kSafe; };
    const Verdict verdict = judge_.judge(std::ranges::all_of(tried, is_silent));
    const bool is_cure = verdict.kind == Verdict::Kind::kPassed;
    if (!is_cure && !(verdict.kind == Verdict::Kind::kStillFails && std::ranges::all_of(tried, is_safe)))
      return reject_some(tried, verdict.words, verdict.kind != Verdict::Kind::kBreaks);
    judge_.accept();
    for (Bug* bug : tried) {
      bug->has_passed = true;
      bug->was_seen_to_work = is_cure;
      if (is_cure) bug->candidate().tested.emplace_back("same-gpus");
      if (verdict.ran_without_gpu) bug->candidate().tested.emplace_back(judge_.is_provoked() ? "unprovoked" : "no-gpu");
    }
    // One fix may cure several findings, and a job that now ends well has none that it did not report.
    for (Bug& bug : bugs_) {
      const auto is_this = [&](const MergedFinding& each) { return is_same_bug(bug.merged.finding, each.finding); };
      bug.merged.is_cured = (bug.was_seen_to_work || judge_.has_reached_end()) && std::ranges::none_of(seen, is_this);
    }
    for (MergedFinding& each : fresh) {
      each.finding.details.emplace_back("Only the trial of the patch reached it.");
      bugs_.push_back({std::move(each)});
    }
    return verdict.words + (fresh.empty() ? "" : concat("; it reaches ", counted(std::ssize(fresh), "more finding")));
  }

  void finish() {
    job_.findings.clear();
    for (Bug& bug : bugs_) {
      Finding& finding = bug.merged.finding;
      if (bug.has_passed && bug.candidate().trust == trust::kGuess) bug.candidate().trust = trust::kTrial;
      if (bug.has_passed) finding.edits = bug.candidate().edits;
      if (!bug.has_passed) finding.edits = bug.merged.is_cured ? std::vector<Edit>() : edits_to_write(finding.fixes);
      if (!bug.merged.trial_failure.empty()) finding.hint = hint_of(finding.fixes);
      job_.findings.push_back(std::move(bug.merged));
    }
  }

  report::JobReport& job_;
  std::string root_;
  Judge judge_;
  std::deque<Bug> bugs_;
  std::size_t most_at_once_ = SIZE_MAX;
};

}  // namespace

void try_fixes(report::JobReport& job, HostValues values, const std::string& root, Runner runner,
               const std::function<void(std::string_view)>& say) {
  Search(job, std::move(values), root, std::move(runner)).run(say);
}

}  // namespace devguard::trial
