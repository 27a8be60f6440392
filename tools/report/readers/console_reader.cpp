#include "tools/report/readers/console_reader.h"

#include <algorithm>
#include <utility>

#include "tools/report/base/text.h"
#include "tools/schema/rules.h"

namespace devguard::report {
namespace {

constexpr std::string_view kMarker = "devguard: ";
constexpr std::string_view kDigits = "0123456789";
constexpr auto kNowhere = std::string_view::npos;

// Removes colour and cursor codes, also where a viewer has saved the escape character as ^[ or as its picture.
std::string without_escapes(std::string_view line) {
  std::string plain;
  while (!line.empty()) {
    std::size_t introducer = 0;
    for (const std::string_view form : {"\x1b[", "^[[", "\xE2\x90\x9B["}) {
      if (line.starts_with(form)) introducer = form.size();
    }
    if (introducer == 0) {
      plain += line[0];
      line.remove_prefix(1);
    } else {
      line.remove_prefix(std::min(line.find_first_not_of("0123456789;?", introducer), line.size() - 1) + 1);
    }
  }
  return plain;
}

int leading_number(std::string_view text) {
  const auto number = parse_count(text.substr(0, text.find_first_not_of(kDigits)));
  return number && *number <= INT32_MAX ? static_cast<int>(*number) : -1;
}

// The rank in a launcher's prefix: "[rank3]:" and "[default3]:" of torchrun, "[1,3]<stderr>:" of Open MPI,
// "[3]" of MPICH and "3:" of srun.
int rank_in(std::string_view prefix) {
  prefix = trim(prefix.substr(0, 200));
  for (const std::string_view opener : {"[rank", "[default"}) {
    if (const auto at = prefix.rfind(opener); at != kNowhere)
      return leading_number(trim(prefix.substr(at + opener.size())));
  }
  if (const auto end = prefix.rfind("]<std"); end != kNowhere) {
    return leading_number(prefix.substr(prefix.rfind(',', end) + 1));
  }
  std::string_view word = prefix.substr(prefix.rfind(' ') + 1);
  const bool bracketed = word.starts_with('[') && word.ends_with(']');
  if (!bracketed && !word.ends_with(':')) return -1;
  word = word.substr(bracketed, word.size() - 1 - bracketed);
  return word.size() <= 6 && word.find_first_not_of(kDigits) == kNowhere ? leading_number(word) : -1;
}

// The number that stands just before `unit`, as in "5,210 CUDA call".
std::int64_t count_before(std::string_view text, std::string_view unit) {
  const auto end = text.find(unit);
  if (end == kNowhere) return 0;
  text = text.substr(0, end);
  return parse_count(text.substr(text.rfind(' ') + 1)).value_or(0);
}

// Where "FILE:LINE: MESSAGE" has its two colons.
std::optional<std::pair<std::size_t, std::size_t>> find_line_number(std::string_view text) {
  for (auto colon = text.find(':'); colon != kNowhere; colon = text.find(':', colon + 1)) {
    const auto end = text.find_first_not_of(kDigits, colon + 1);
    if (end != kNowhere && end > colon + 1 && text.substr(end).starts_with(": ")) return std::pair(colon, end);
  }
  return std::nullopt;
}

std::size_t find_next_finding(std::string_view text) {
  for (auto at = text.find(kMarker); at != kNowhere; at = text.find(kMarker, at + 1)) {
    const auto rest = text.substr(at + kMarker.size(), 9);
    if (parse_severity(rest.substr(0, rest.find(':')))) return at;
  }
  return kNowhere;
}

void add_ranks(std::vector<int>& ranks, std::string_view list) {
  constexpr int kMaxRanks = 1 << 16;
  for (const auto range : split(list, ',')) {
    const int first = leading_number(trim(range));
    const int last = contains(range, "-") ? leading_number(range.substr(range.find('-') + 1)) : first;
    if (first < 0 || last >= kMaxRanks || (!ranks.empty() && first < ranks.back() && ranks.size() > 4096)) continue;
    for (int rank = first; rank <= last; ++rank) add_rank(ranks, rank);
  }
}

}  // namespace

std::optional<std::string> ConsoleReader::add(std::string_view line) {
  const bool may_follow = in_summary_ || (!last_of_rank_.empty() && contains(line, "Fix:"));
  if (!may_follow && !contains(line, "devguard")) return std::nullopt;
  const std::string plain = with_plain_spaces(without_escapes(line));
  std::string_view rest = plain;
  auto start = rest.find(kMarker);
  if (start == kNowhere) {
    add_follow_up(rest, rank_in(rest.substr(0, rest.find("  "))));
    return std::nullopt;
  }
  // Ranks that write at once can share a line.
  std::optional<std::string> problem;
  for (int rank = rank_in(rest.substr(0, start)); start != kNowhere; rank = -1) {
    rest.remove_prefix(start + kMarker.size());
    start = find_next_finding(rest);
    if (auto found = add_message(trim(rest.substr(0, start)), rank)) problem = std::move(found);
  }
  return problem;
}

std::optional<std::string> ConsoleReader::add_message(std::string_view message, int rank) {
  const auto colon = message.find(':');
  const auto word = message.substr(0, colon);
  const auto rest = colon == kNowhere ? "" : trim(message.substr(colon + 1));
  if (const auto severity = parse_severity(word)) return add_finding(*severity, rest, rank);
  if (word == "summary") {
    add_summary(rest);
  } else if (word.starts_with("dry run on ")) {
    end_run();
    ++unfinished_runs_;
  } else if (word == "incomplete" || is_worded_as_gap(message)) {
    ++recognized_;
    report_.add_gap(word == "incomplete" ? rest : message);
  }
  return std::nullopt;
}

// Each process prints paths from its own folder, and the summary from where the job started.
FindingTable::Entry* ConsoleReader::respelled(const Finding& finding) {
  const Frame& site = finding.trace.site;
  FindingTable::Entry* found = nullptr;
  const auto [first, last] = by_rule_and_line_.equal_range(concat(finding.rule, ':', site.line));
  for (auto candidate = first; candidate != last; ++candidate) {
    const Finding& other = candidate->second->finding;
    if (other.trace.site.file == site.file) return candidate->second;
    // What one summary lists twice is two findings.
    const bool may_repeat =
        in_summary_ ? tallies_[candidate->second].summary_count == 0 : other.message == finding.message;
    if (!found && may_repeat && may_be_same_file(other.trace.site.file, site.file)) found = candidate->second;
  }
  return found;
}

std::optional<std::string> ConsoleReader::add_finding(Severity severity, std::string_view rest, int rank) {
  last_of_rank_.erase(rank);
  const auto rule = rest.substr(0, rest.find(' '));
  // The form itself, as a grep command or the docs quote it, is no finding.
  if (rule.empty() || rule.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != kNowhere) return std::nullopt;
  rest.remove_prefix(rule.size());
  if (!rest.starts_with(" at ") && rest.size() > 3 && !find_rule(rule)) return std::nullopt;
  const auto colons = rest.starts_with(" at ") ? find_line_number(rest) : std::nullopt;
  if (!colons) return "a finding's line is cut short or corrupt";

  Finding finding;
  finding.rule = rule;
  finding.severity = severity;
  finding.message = trim(rest.substr(colons->second + 2));
  const auto file = rest.substr(4, colons->first - 4);
  const int line = std::max(leading_number(rest.substr(colons->first + 1)), 0);
  if (file != "<unknown>") {
    finding.trace.site.file = file;
    finding.trace.site.line = line;
  }
  const std::string fingerprint = hex(stable_hash(concat(rule, '\n', file, ':', line)), 16);
  ++recognized_;
  --unlisted_[severity];
  FindingTable::Entry* entry = respelled(finding);
  if (entry && in_summary_) entry->finding.trace.site = finding.trace.site;
  if (!entry) entry = table_.entry(fingerprint, table_.suppression_of(finding), severity);
  if (!entry) return std::nullopt;
  if (!tallies_.contains(entry)) by_rule_and_line_.emplace(concat(rule, ':', line), entry);
  entry->from_console = true;
  if (entry->wants_words(severity, ++order_)) table_.set_words(*entry, std::move(finding), order_, "");
  // A summary is the CLI's, whichever task of the launcher printed it.
  if (!in_summary_) add_rank(entry->ranks, rank);
  Tally& tally = tallies_[entry];
  if (tally.order == 0) tally.order = order_;
  tally.severity = std::max(tally.severity, severity);
  add_count(in_summary_ ? tally.summary_count : tally.live_lines, 1);
  if (last_of_rank_.size() < 100000) last_of_rank_[rank] = entry;
  return std::nullopt;
}

void ConsoleReader::add_summary(std::string_view text) {
  ++recognized_;
  in_summary_ = true;
  unfinished_runs_ -= unfinished_runs_ > 0;
  said_incomplete_ |= contains(text, ", incomplete");
  report_.did_work |= count_before(text, " CUDA call") > 0 && !contains(text, "None was a launch");
  for (const auto severity : {Severity::kWarning, Severity::kError})
    unlisted_[severity] += std::min<std::int64_t>(count_before(text, concat(' ', name_of(severity))), INT32_MAX);
  last_of_rank_.clear();
  report_.checked.known = true;
  add_count(report_.checked.calls, count_before(text, " CUDA call"));
  add_count(report_.checked.launches, count_before(text, " launch"));
  add_count(report_.checked.processes, count_before(text, " process"));
}

void ConsoleReader::add_follow_up(std::string_view line, int rank) {
  if (in_summary_ && contains(line, "  Dry run on ")) {
    if (!report_.simulated) report_.simulated.emplace();
    report_.simulated->devices =
        static_cast<int>(std::min<std::int64_t>(count_before(line, " simulated GPU"), INT32_MAX));
    report_.simulated->values = contains(line, "no values") ? "none" : "cpu";
  }
  if (in_summary_ && report_.simulated && contains(line, "  Inconclusive: ")) report_.simulated->inconclusive = true;
  const auto after = [&](std::string_view start) {
    const auto at = in_summary_ ? line.find(start) : kNowhere;
    return at == kNowhere ? "" : trim(line.substr(at + start.size()));
  };
  if (const auto gap = after("  Incomplete: "); !gap.empty()) report_.add_gap(gap);
  const int status = leading_number(after("  The job ended with status "));
  const bool crashed = !after("  A process of the job failed").empty();
  if (status > 0) report_.add_command_status(status);
  if (status > 0 || crashed) table_.add_failure(job_);
  report_.crashed |= crashed;
  if (!after("  The job ran out of time").empty()) report_.add_timeout(kTimeoutStatus);
  if (!after("  The job would have hung").empty()) {
    report_.hung = true;
    report_.add_command_status(kFailedStatus);
  }
  add_count(accepted_, leading_number(after("  The tests accept ")));
  const auto last = last_of_rank_.find(rank);
  if (last == last_of_rank_.end()) return;
  FindingTable::Entry& entry = *last->second;
  if (const auto fix = line.find("  Fix: "); fix != kNowhere) {
    if (entry.finding.hint.empty()) entry.finding.hint = shortened(trim(line.substr(fix + 7)), 2000);
    last_of_rank_.erase(last);
  } else if (const auto seen = line.find("  Seen "); seen != kNowhere && in_summary_) {
    line.remove_prefix(seen);
    add_count(tallies_[&entry].summary_count, count_before(line, " times") - 1);
    if (const auto list = line.find(" in rank"); list != kNowhere) {
      add_ranks(entry.ranks, line.substr(std::min(line.find_first_of(kDigits, list), line.size())));
    }
  }
}

void ConsoleReader::end_run() {
  const auto is_unlisted = [](const auto& row) {
    return row.second.summary_count == 0 && row.second.severity > Severity::kNote;
  };
  if (std::ranges::count_if(tallies_, is_unlisted) <= std::exchange(accepted_, 0)) std::erase_if(tallies_, is_unlisted);
  for (const auto& [entry, tally] : tallies_) {
    entry->add(tally.severity, std::max(tally.live_lines, tally.summary_count), tally.order, -1);
    entry->reached.add(job_, "", tally.severity, tally.order);
  }
  job_ = table_.new_job();
  tallies_.clear();
  by_rule_and_line_.clear();
  last_of_rank_.clear();
  in_summary_ = false;
}

void ConsoleReader::end_file(const std::string& name) {
  end_run();
  if (unfinished_runs_ > 0) report_.add_gap(concat(name, " ends before the summary of its run."));
  if (unlisted_[Severity::kError] > 0 || unlisted_[Severity::kWarning] > 0)
    report_.add_gap(concat("A summary in ", name, " counts findings whose lines are missing."));
  if (said_incomplete_ && report_.gaps.empty()) report_.add_gap(concat("A summary in ", name, " says so."));
  unfinished_runs_ = 0;
  unlisted_.clear();
  said_incomplete_ = false;
}

}  // namespace devguard::report
