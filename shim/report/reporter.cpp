#include "shim/report/reporter.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <cinttypes>
#include <cstdio>
#include <memory>
#include <optional>

#include "shim/base/current_test.h"
#include "shim/base/lock.h"
#include "shim/base/options.h"
#include "shim/output/console.h"
#include "shim/output/log.h"
#include "shim/output/notices.h"
#include "shim/report/finding_json.h"
#include "shim/report/provocation.h"
#include "shim/report/reported.h"
#include "shim/report/symbolizer.h"
#include "shim/report/usage.h"
#include "tools/schema/numbers.h"

namespace devguard {
namespace {

constexpr FindingId kLeftOut = UINT32_MAX;

constinit std::atomic<bool> has_left_out{false};

// Waits if another thread is still reporting it.
Reported* finished(Reported* entry) {
  for (int attempt = 0; entry != nullptr && !entry->finished.load(); ++attempt) back_off(attempt);
  return entry;
}

void log_count(Reported& entry) {
  const std::uint64_t count = entry.count.load();
  if (!entry.finished.load() || entry.logged_count.exchange(count) == count) return;
  char line[96];
  std::snprintf(line, sizeof line, "{\"type\":\"update\",\"id\":%u,\"count\":%" PRIu64 "}\n", entry.id, count);
  append_line_to_open_log(line);
}

void show(const Symbolized& text, bool may_be_full) {
  const std::size_t number = text.suppressed ? 0 : note_printed(text.fingerprint);
  if (number > 0) print(text.line + "\n" + (number == 1 && may_be_full ? text.rest : ""));
}

void halt_if_asked(const Reported& entry) {
  if (options().halt && entry.severity.load() == Severity::kError && !entry.is_suppressed) exit_now(kFailedStatus);
}

FindingId count_repeat_of(Reported& entry, std::uint64_t attempt) {
  const KeepErrno keep;
  // Each test answers for what it reaches, and so does each new attempt at it.
  if (entry.attempt.load(std::memory_order_relaxed) != attempt && entry.attempt.exchange(attempt) != attempt) {
    finished(&entry);
    without_throwing(
        [&] { append_to_log(log_record("repeat").number("id", entry.id).string("test", current_test()).text()); });
  }
  // Powers of two keep the log small, and the count of a killed process within half of the truth.
  if (std::has_single_bit(entry.count.fetch_add(1) + 1)) log_count(entry);
  // The same faulty call on another thread must not run while the first is halting the job.
  if (options().halt) finished(&entry);
  return entry.id;
}

// A note fails no run, so it is missed only if it becomes an error.
FindingId leave_out(Severity severity) {
  if (severity == Severity::kNote) {
    notice("notes past the first 256 of a process are left out");
  } else if (!has_left_out.exchange(true)) {
    const KeepErrno keep;
    log_gap("this process has too many distinct findings, so some are left out.");
  }
  return kLeftOut;
}

Symbolized put_in_words(FindingId id, const Finding& finding) {
  JsonObject record =
      log_record("finding").number("id", id).number("stderr", console_inode()).string("test", current_test());
  JsonObject raw = record;
  add_raw_finding(raw, finding);
  if (auto answer = symbolize(raw.text())) return *answer;
  Symbolized plain;
  plain.fingerprint = plain.line = add_unsymbolized_finding(record, finding);
  plain.record = record.text();
  plain.rest = "  Fix: " + printable(finding.hint) + "\n";
  return plain;
}

}  // namespace

FindingId count_repeat(std::uint64_t identity) noexcept {
  Reported* entry = reported_with_identity(identity);
  if (entry == nullptr) return kNoFinding;
  const std::uint64_t attempt = current_attempt();
  // Another test may bring an object of another origin to the same call, which `report` will see.
  if (entry->identity_lacks_origin && entry->attempt.load() != attempt) return kNoFinding;
  return count_repeat_of(*entry, attempt);
}

FindingId report(std::uint64_t identity, const Finding& finding) noexcept {
  if (is_caused_by_provoking(finding.rule)) return kNoFinding;
  const std::uint64_t attempt = current_attempt();
  Claim claim;
  without_throwing([&] { claim = claim_entry(identity, finding, attempt); });
  Reported* entry = claim.entry;
  if (entry == nullptr) return leave_out(finding.severity);
  if (!claim.is_new) return count_repeat_of(*entry, attempt);
  without_throwing([&] {
    std::optional<RecordOnItsWay> on_its_way;
    if (finding.severity != Severity::kNote) on_its_way.emplace();
    Finding whole = with_provocation(finding);
    const Symbolized text = put_in_words(entry->id, whole);
    entry->is_suppressed = text.suppressed;
    append_to_log(text.record);
    on_its_way.reset();
    if (!text.suppressed) count_against_limit(text.fingerprint, finding.severity);
    if (finding.severity != Severity::kNote) return show(text, true);
    entry->fingerprint = text.fingerprint;
    entry->note = std::make_unique<Finding>(std::move(whole)).release();
  });
  halt_if_asked(*entry);
  entry->finished = true;
  return entry->id;
}

void escalate(FindingId id) noexcept {
  if (id == kLeftOut) leave_out(Severity::kError);
  Reported* entry = finished(reported_with_id(id));
  if (entry == nullptr) return;
  const std::uint64_t attempt = entry->attempt.load();
  const bool was_error = entry->severity.exchange(Severity::kError) == Severity::kError;
  if (entry->escalated_in.exchange(attempt) == attempt && was_error) return;
  without_throwing([&] {
    const std::string test = attempt == current_attempt() ? current_test() : "";
    append_to_log(log_record("update").number("id", id).string("severity", "error").string("test", test).text());
    if (was_error || entry->note == nullptr || entry->note->folded_into != kNoFinding) return;
    if (entry->is_suppressed || was_printed(entry->fingerprint)) return;
    Finding error = *entry->note;
    error.severity = Severity::kError;
    // The CLI prints it in full at the end, below whatever else the job says as it dies.
    show(put_in_words(id, error), !options().under_cli);
  });
  halt_if_asked(*entry);
}

void set_pending(FindingId id, bool pending) noexcept {
  Reported* entry = finished(reported_with_id(id));
  if (entry == nullptr || entry->pending.exchange(pending) == pending) return;
  without_throwing([&] {
    append_to_log(
        JsonObject().string("type", "update").number("id", id).json("pending", pending ? "true" : "false").text());
  });
}

void report_unhandled(std::string_view key) noexcept {
  without_throwing(
      [&] { append_to_log(log_record("unhandled").string("key", key).string("test", current_test()).text()); });
}

void finish_log(int status) noexcept {
  if (!has_own_log()) return;
  for (Reported* entry = latest_reported(); entry != nullptr; entry = entry->earlier) log_count(*entry);
  log_usage();
  log_exit(status);
}

void exit_now(int status) noexcept {
  finish_log(status);
  for (;;) syscall(SYS_exit_group, status);
}

void forget_parent_findings() noexcept { forget_reported(); }

}  // namespace devguard
