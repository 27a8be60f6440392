#include "tools/report/base/text.h"
#include "tools/report/formats/checkout.h"
#include "tools/report/formats/formats.h"
#include "tools/report/formats/summary.h"
#include "tools/schema/runner_commands.h"

namespace devguard::report {
namespace {

// GitHub shows 50 annotations for a job, and drops a step summary of more than 1 MiB whole.
constexpr std::size_t kMaxAnnotations = 50;
constexpr std::size_t kMaxSummaryBytes = 256 << 10;

std::string command_escaped(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char letter : text) {
    if (contains(special, {&letter, 1})) {
      escaped += percent_encoded(letter);
    } else {
      escaped += letter;
    }
  }
  return escaped;
}

std::string annotation(std::string_view level, const std::string& properties, std::string_view text) {
  return "::" + without_runner_commands(concat(level, ' ', properties, "::", command_escaped(text, "%\n"), '\n'));
}

std::string property(std::string_view name, std::string_view value) {
  return concat(name, '=', command_escaped(printable(value), "%:,"));
}

std::string markdown_escaped(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    if (contains("\\`*_[]<>&|~#!$@:", {&letter, 1})) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

// Nothing inside an indented block is markup, and nothing can close it early.
std::string code_block(std::string_view text) {
  std::string block;
  for (const auto line : split(trim(text), '\n')) append(block, "    ", line, '\n');
  return block;
}

}  // namespace

std::string github_annotations(const JobReport& report, const std::string& root) {
  std::string lines;
  std::size_t count = 0;
  for (const auto& merged : report.findings) {
    const Finding& finding = merged.finding;
    if (finding.severity == Severity::kNote || ++count > kMaxAnnotations) continue;
    const Frame& anchor = anchor_of(merged, root);
    const auto path = checkout_path(anchor, merged, root);
    const Style style = plain_style(merged, root);
    std::string text = printable(finding.message);
    if (finding.culprit && finding.culprit->origin.site.known()) {
      append(text, '\n',
             printable(concat(origin_label(*finding.culprit), " at ", style.place(finding.culprit->origin.site))));
    }
    if (!finding.hint.empty()) append(text, '\n', trim(fix_line(finding, style)));
    const std::string place = path ? concat(property("file", *path), ",line=", anchor.line, ',') : "";
    lines += annotation(name_of(finding.severity), place + property("title", "devguard " + finding.rule), text);
  }
  if (!report.gaps.empty()) {
    const char* level = report.fails_for_gaps() ? "error" : "warning";
    lines += annotation(level, "title=devguard", shortened(printable("Incomplete: " + join(report.gaps, " ")), 4000));
  }
  if (report.fails_for_its_end())
    lines += annotation("error", "title=devguard", shortened(printable(join(endings(report), " ")), 4000));
  if (report.lacks_required_cuda()) lines += annotation("error", "title=devguard", coverage(report));
  if (report.simulated && report.simulated->inconclusive) {
    lines += annotation("warning", "title=devguard",
                        "The dry run is inconclusive: the job read values that were not computed.");
  }
  return lines;
}

std::string github_step_summary(const JobReport& report, const std::string& root) {
  std::string page = concat("\n### devguard: ", heading(report), "\n\n", markdown_escaped(coverage(report)), "\n\n");
  for (const auto& sentence : caveats(report, {false, root})) {
    if (page.size() < kMaxSummaryBytes / 2) append(page, "- ", markdown_escaped(sentence), '\n');
  }
  std::size_t shown = 0;
  for (const auto& merged : report.findings) {
    const Finding& finding = merged.finding;
    const Style style = plain_style(merged, root);
    const std::string place = finding.trace.site.known() ? " at " + style.place(finding.trace.site) : "";
    const std::string section =
        concat("\n#### ", markdown_escaped(concat(name_of(finding.severity), ": ", finding.rule, place)), "\n\n",
               code_block(finding_text(merged, style, true)));
    if (page.size() + section.size() > kMaxSummaryBytes) break;
    page += section;
    ++shown;
  }
  if (shown < report.findings.size())
    append(page, "\nThere is no room for ", counted(report.findings.size() - shown, "more finding"), ".\n");
  return page;
}

}  // namespace devguard::report
