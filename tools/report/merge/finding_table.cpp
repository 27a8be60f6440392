#include "tools/report/merge/finding_table.h"

#include <algorithm>
#include <ranges>

#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/report/finding/finding_text.h"
#include "tools/report/finding/privacy.h"

namespace devguard::report {
namespace {

constexpr std::size_t kMaxFindings = 10000;
constexpr std::size_t kMaxHeldBytes = 24 << 20;
constexpr std::size_t kMaxSites = 50;
constexpr std::size_t kMaxSuppressionLines = 1000;
constexpr std::size_t kMaxCachedStacks = 100000;

std::size_t bytes_of(Finding& finding) {
  std::size_t bytes = finding.message.size() + finding.hint.size();
  for (const Fix& fix : finding.fixes) {
    bytes += sizeof fix + fix.text.size();
    for (const Edit& edit : fix.edits) bytes += sizeof edit + edit.file.size() + edit.source.size() + edit.text.size();
  }
  for (const auto& detail : finding.details) bytes += sizeof(std::string) + detail.size();
  for (const Trace* trace : traces_of(finding)) {
    bytes += sizeof(Operand);
    for (const auto& frame : trace->stack) {
      bytes += sizeof frame + frame.function.size() + frame.file.size() + frame.source.size() + frame.module.size();
    }
  }
  return bytes;
}

Finding essentials_of(const Finding& finding) {
  Finding brief;
  brief.rule = finding.rule;
  brief.cause = finding.cause;
  brief.message = shortened(finding.message, 500);
  brief.hint = shortened(finding.hint, 500);
  brief.trace.site = finding.trace.site;
  if (finding.culprit) brief.culprit.emplace().origin.site = finding.culprit->origin.site;
  return brief;
}

// Console output names a file by a relative path, where a log has the whole one.
bool repeats_logged(const FindingTable::Entry& printed, const FindingTable::Entry& logged) {
  const Frame& site = printed.finding.trace.site;
  const Frame& logged_site = logged.finding.trace.site;
  if (logged.from_console || logged_site.line != site.line || logged.finding.rule != printed.finding.rule) return false;
  const bool has_no_lines = logged_site.file.empty() && logged_site.known();
  return logged.severity >= printed.severity &&
         may_be_same_file(has_no_lines ? Style().place(logged_site) : logged_site.file, site.file);
}

// Jobs on several machines may have their checkouts in different folders.
bool has_edits_like(const std::vector<Fix>& fixes, const Fix& wanted) {
  const auto is_alike = [](const Edit& one, Edit other) {
    if (base_name(one.file) == base_name(other.file)) other.file = one.file;
    return one == other;
  };
  return std::ranges::any_of(fixes,
                             [&](const Fix& fix) { return std::ranges::equal(fix.edits, wanted.edits, is_alike); });
}

// An edit at the origin serves every site. One at a use serves that site alone, so the others need theirs too.
void extend_to_other_sites(Fix& fix, const FindingTable::Entry& entry) {
  if (!fix.at_use || fix.edits.empty()) return;
  for (const auto& [fingerprint, theirs] : entry.fixes) {
    if (fingerprint == entry.finding.fingerprint) continue;
    auto other = std::ranges::find_if(theirs, &Fix::at_use);
    if (other == theirs.end()) other = std::ranges::find_if(theirs, &Fix::may_be_written);
    if (other == theirs.end()) return fix.drop_edits();
    // The same call, in a later step, may have named the device in other words.
    const auto is_done = [&](const Edit& edit) {
      return std::ranges::any_of(fix.edits, [&](const Edit& own) { return own.touches(edit); });
    };
    if (std::ranges::any_of(other->edits, is_done)) continue;
    fix.edits.insert(fix.edits.end(), other->edits.begin(), other->edits.end());
    if (fix.trust == trust::kSafe) fix.trust = other->trust;
  }
}

void gather_sites(FindingTable::Entry& entry) {
  Finding& finding = entry.finding;
  finding.related.insert(finding.related.end(), entry.other_sites.begin(), entry.other_sites.end());
  std::vector<Fix> agreed = entry.fixes[finding.fingerprint];
  std::vector<Fix>& fixes = finding.fixes.empty() ? agreed : finding.fixes;
  for (Fix& fix : fixes) {
    if (!has_edits_like(agreed, fix)) fix.drop_edits();
    extend_to_other_sites(fix, entry);
  }
  finding.edits = edits_to_write(fixes);
}

void gather_tests(FindingTable::Entry& entry, const AcceptedRules& accepted) {
  Finding& finding = entry.finding;
  entry.tests = entry.reached.names();
  finding.test = entry.tests.empty() ? "" : entry.tests.front();
  if (finding.suppressed.empty()) finding.suppressed = entry.reached.accepted_by(accepted, finding.rule);
}

}  // namespace

bool FindingTable::Entry::wants_words(Severity other, std::int64_t other_time) const {
  return !worded || other > worded_severity || (other == worded_severity && other_time < worded_time);
}

void FindingTable::Entry::add(Severity other, std::int64_t repeats, std::int64_t first_time, int rank) {
  time = count == 0 ? first_time : std::min(time, first_time);
  severity = std::max(severity, other);
  add_count(count, repeats);
  add_rank(ranks, rank);
}

bool FindingTable::Entry::add_fixes(const std::string& fingerprint, std::vector<Fix> proposed) {
  if (fixes.size() >= kMaxSites && !fixes.contains(fingerprint)) return false;
  const auto [agreed, is_new] = fixes.try_emplace(fingerprint, proposed);
  std::erase_if(agreed->second, [&](const Fix& fix) { return fix.edits.empty() || !has_edits_like(proposed, fix); });
  return is_new;
}

void FindingTable::Entry::add_suppression_line(const Record& record) {
  if (seen_places.size() < kMaxSuppressionLines && seen_places.insert(record.places_hash()).second)
    suppression_lines.insert(suppression_for(record.finding()));
}

void FindingTable::accept(JobId job, std::string_view test, const std::vector<std::string>& rules) {
  if (test.empty()) return;
  auto& known = accepted_[{job, std::string(test)}];
  known.insert(known.end(), rules.begin(), rules.end());
}

std::string FindingTable::suppression_of(const Finding& finding) {
  std::string first = finding.suppressed;
  for (const auto& line : suppressions_.lines) {
    if (!line.matches(finding)) continue;
    used_suppressions_.insert(line.text);
    if (first.empty()) first = line.text;
  }
  return first;
}

JobId FindingTable::job_of(std::string_view run) {
  const auto known = jobs_by_run_.find(run);
  return known != jobs_by_run_.end() ? known->second : jobs_by_run_[std::string(run)] = new_job();
}

std::string FindingTable::suppression_of(const Finding& finding, const std::vector<std::string>& suggested) {
  std::string first = suppression_of(finding);
  if (suppressions_.lines.empty()) return first;
  Suppressions others;
  // The first is the finding's own.
  for (const std::string& text : suggested | std::views::drop(1)) others.add_line(text, 0);
  for (const Suppression& other : others.lines) {
    const auto covers = [&](const Suppression& line) { return line.covers(other, finding); };
    const auto line = std::ranges::find_if(suppressions_.lines, covers);
    if (line == suppressions_.lines.end()) {
      first = finding.suppressed;
    } else {
      used_suppressions_.insert(line->text);
    }
  }
  return first;
}

std::string FindingTable::suppression_of(const Record& record) {
  if (suppressions_.lines.empty()) return std::string(record.text("suppressed"));
  if (suppression_by_stack_.size() > kMaxCachedStacks) suppression_by_stack_.clear();
  const std::string identity = concat(record.places_hash(), ' ', record.stack_hash(), record.text("suppressed"));
  const auto [cached, added] = suppression_by_stack_.try_emplace(std::hash<std::string>()(identity));
  if (added) cached->second = suppression_of(record.finding());
  return cached->second;
}

FindingTable::Entry* FindingTable::entry(std::string_view fingerprint, const std::string& suppression,
                                         Severity severity) {
  std::string key = concat(fingerprint, '\n', suppression);
  if (const auto found = by_key_.find(key); found != by_key_.end()) return found->second;
  if (!suppression.empty()) {
    // They have a limit of their own, and one that is past it fails nothing.
    suppressed_left_out_ |= suppressed_count_ == kMaxFindings;
    if (suppressed_left_out_) return nullptr;
    ++suppressed_count_;
  } else if (entries_.size() - suppressed_count_ >= kMaxFindings && severity <= worst_) {
    ++left_out_;
    return nullptr;
  } else {
    worst_ = std::max(worst_, severity);
  }
  Entry& entry = entries_.emplace_back();
  entry.finding.fingerprint = fingerprint;
  entry.finding.suppressed = suppression;
  return by_key_[std::move(key)] = &entry;
}

void FindingTable::set_words(Entry& entry, Finding finding, std::int64_t time, const std::string& folder) {
  entry.worded = true;
  entry.worded_severity = finding.severity;
  entry.worded_time = time;
  entry.folder = folder;
  held_bytes_ -= entry.held_bytes;
  // Suppressed findings leave half of the room to the others.
  const bool is_suppressed = !entry.finding.suppressed.empty();
  if (held_bytes_ > kMaxHeldBytes / (is_suppressed ? 2 : 1)) {
    finding = essentials_of(finding);
    stacks_dropped_ = true;
  }
  entry.held_bytes = bytes_of(finding);
  held_bytes_ += entry.held_bytes;
  finding.fingerprint = std::move(entry.finding.fingerprint);
  finding.suppressed = std::move(entry.finding.suppressed);
  entry.finding = std::move(finding);
}

void FindingTable::finish(JobReport& report) {
  std::vector<Entry*> order;
  for (auto& entry : entries_) {
    const auto is_original = [&](const Entry& other) { return other.count > 0 && repeats_logged(entry, other); };
    const bool repeated =
        entry.from_console && !report.processes.empty() && std::any_of(entries_.begin(), entries_.end(), is_original);
    if (entry.count > 0 && !repeated) order.push_back(&entry);
  }
  std::stable_sort(order.begin(), order.end(), [](const Entry* a, const Entry* b) { return a->time < b->time; });
  for (Entry* entry : order) {
    entry->finding.severity = entry->severity;
    gather_sites(*entry);
    gather_tests(*entry, accepted_);
    // An error that its tests accept has failed nothing.
    if (entry->severity == Severity::kError && !is_marker(entry->finding.suppressed)) {
      for (const JobId job : entry->reached.jobs()) failed_jobs_.erase(job);
    }
    entry->finding.suppression_lines.assign(entry->suppression_lines.begin(), entry->suppression_lines.end());
    mask_secrets(entry->finding);
    auto& list = entry->finding.suppressed.empty() ? report.findings : report.suppressed;
    list.push_back(std::move(*static_cast<MergedFinding*>(entry)));
  }
  report.has_unexplained_failure |= !failed_jobs_.empty();
  for (const auto& line : suppressions_.lines) {
    if (!used_suppressions_.contains(line.text)) {
      report.unused_suppressions.push_back({concat(suppressions_.path, ':', line.line), line.text});
    }
  }
  if (stacks_dropped_)
    report.add_notice("There are so many distinct findings that the later ones are given without stacks.");
  if (suppressed_left_out_)
    report.add_notice(concat("Only the first ", grouped(kMaxFindings), " suppressed findings are counted."));
  if (left_out_ > 0) {
    report.add_gap(concat("Past the limit of ", grouped(kMaxFindings), " distinct findings, ",
                          counted(left_out_, "record"), " went unlisted."));
  }
}

}  // namespace devguard::report
