#include <algorithm>

#include "tools/report/base/text.h"
#include "tools/report/formats/checkout.h"
#include "tools/report/formats/formats.h"
#include "tools/report/formats/html_parts.h"
#include "tools/report/formats/patch.h"
#include "tools/report/formats/summary.h"
#include "tools/schema/secrets.h"

namespace devguard::report {
namespace {

constexpr std::string_view kStyleSheet =
#include "page.css.inc"
    ;

constexpr std::size_t kMaxTestsListed = 1000;

std::string source_html(const Frame& frame) { return frame.source.empty() ? "" : element("pre", frame.source); }

std::string frame_html(const Frame& frame, const Style& style) {
  const std::string function = function_label(frame);
  return concat("<div>", element("code", style.place(frame)),
                function.empty() ? "" : " in " + element("code", function),
                frame.inlined ? element("span", " (inlined)", "faint") : "", source_html(frame), "</div>\n");
}

std::string stack_html(const Stack& stack, const Style& style) {
  std::string html = "<div class=\"stack\">";
  const Frame* const end = stack.data() + stack.size();
  for (const Frame* first = stack.data(); first != end;) {
    const Frame* last =
        std::find_if(first, end, [&](const Frame& frame) { return frame.framework != first->framework; });
    std::string frames;
    for (const Frame* frame = first; frame != last; ++frame) frames += frame_html(*frame, style);
    const std::string owners = fold_label(first, last);
    html +=
        first->framework
            ? folded(concat(counted(last - first, "frame"), " in ", owners.empty() ? "the runtime" : owners), frames)
            : frames;
    first = last;
  }
  return html + "</div>";
}

std::string step_html(std::string_view label, const Trace& trace, const Style& style, bool open) {
  std::string html = "<li>" + element("span", label);
  if (trace.site.known()) append(html, " at ", element("code", style.place(trace.site)), source_html(trace.site));
  if (!trace.stack.empty()) html += folded("Stack, innermost first", stack_html(trace.stack, style), open);
  return html + "</li>\n";
}

std::string path_html(const Finding& finding, const Style& style) {
  std::string steps;
  if (finding.culprit && finding.culprit->origin.site.known())
    steps += step_html(origin_label(*finding.culprit), finding.culprit->origin, style, false);
  for (const auto& place : finding.related) steps += step_html(place.label, place.trace, style, false);
  const bool alone = steps.empty();
  if (alone && !finding.trace.site.known() && finding.trace.stack.empty()) return {};
  steps +=
      step_html(finding.call.empty() ? "Found" : "Found in " + call_description(finding), finding.trace, style, alone);
  return concat(element("h4", alone ? "Where" : "From origin to misuse"), "<ol class=\"path\">\n", steps, "</ol>\n");
}

std::string operands_html(const Finding& finding, const Style& style) {
  if (finding.operands.empty()) return {};
  std::string html =
      "<div class=\"scroll\"><table><tr><th>Operand</th><th>Device</th><th>Type</th><th>Made at</th><th></th></tr>\n";
  for (const auto& operand : finding.operands) {
    html += "<tr>";
    for (const std::string& cell : {operand.name, operand.device, operand.type,
                                    operand.origin.site.known() ? style.place(operand.origin.site) : ""}) {
      append(html, "<td>", element("code", cell), "</td>");
    }
    append(html, element("td", operand.culprit ? "in the wrong place" : "", "tone"), "</tr>\n");
  }
  return html + "</table></div>\n";
}

std::string diff_html(const std::string& diff) {
  std::string html;
  for (auto line : split(diff, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.empty() || line.starts_with("diff ") || line.starts_with("--- ")) continue;
    append(html,
           element("span", masked_code(line),
                   line[0] == '+'   ? "added"
                   : line[0] == '-' ? "removed"
                                    : "faint"),
           '\n');
  }
  return html.empty() ? html : concat("<pre>", html, "</pre>\n");
}

std::string tests_html(const std::vector<std::string>& tests) {
  if (tests.size() < 2) return {};
  std::string items;
  for (std::size_t at = 0; at < std::min(tests.size(), kMaxTestsListed); ++at) items += element("li", tests[at]);
  if (tests.size() > kMaxTestsListed) items += element("li", "and more, which --json lists", "faint");
  return folded(counted(tests.size(), "test"), concat("<ul>", items, "</ul>"));
}

std::string finding_html(const MergedFinding& merged, const std::string& id, const Patch& patch,
                         const std::string& root) {
  const Finding& finding = merged.finding;
  const Style style = plain_style(merged, root);
  std::string html = concat("<article id=\"", id, "\" class=\"", name_of(finding.severity), "\">\n<div>",
                            element("span", concat(name_of(finding.severity), ": ", finding.rule), "tone"));
  if (finding.trace.site.known()) append(html, " at ", element("code", style.place(finding.trace.site)));
  append(html, ' ', element("span", sightings(merged), "faint"), "</div>\n", element("h3", finding.message),
         operands_html(finding, style));
  for (const auto& detail : finding.details) html += element("p", detail);
  if (!finding.hint.empty()) {
    html += "<p class=\"fix\"><b>Fix:</b> ";
    for (const auto line : split(finding.hint, '\n')) append(html, element("span", line), '\n');
    html += "</p>\n";
  }
  append(html, diff_html(patch.diff(patch.edits_of(merged), 0)), path_html(finding, style));
  html += tests_html(merged.tests);
  for (const std::string& line :
       finding.suppressed.empty() ? suppression_advice(finding) : std::vector{"Suppressed by " + finding.suppressed})
    append(html, "<p class=\"faint\">", element("code", line), "</p>");
  return html + "</article>\n";
}

std::string contents_html(const JobReport& report, const std::string& root) {
  if (report.findings.size() < 3) return {};
  std::string html = "<ol>";
  int number = 0;
  for (const auto& merged : report.findings) {
    const Finding& finding = merged.finding;
    append(html, "<li class=\"", name_of(finding.severity), "\"><a href=\"#finding-", ++number, "\">",
           element("span", finding.rule, "tone"), "</a> ",
           element("code", finding.trace.site.known() ? plain_style(merged, root).place(finding.trace.site) : ""),
           "</li>\n");
  }
  return html + "</ol>";
}

std::string stuck_html(const JobReport& report, const std::string& root) {
  std::string html = report.stuck.empty() ? "" : "<h2>Stacks when the time ran out</h2>";
  for (const auto& [text, threads] : report.stuck) {
    append(html, "<article>", element("div", threads_label(threads)), stack_html(threads.stack, {false, root}),
           "</article>\n");
  }
  return html;
}

}  // namespace

std::string html_report(const JobReport& report, const std::string& root) {
  const std::string title = "devguard: " + heading(report);
  std::string html = concat(
      "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n",
      element("title", title), "\n<style>", kStyleSheet, "</style></head><body>\n", element("h1", title));
  if (!report.command.empty()) html += element("pre", shell_words(report.command));
  append(html, element("p", coverage(report)), "<ul>");
  for (const auto& sentence : caveats(report, {false, root})) html += element("li", sentence);
  append(html, "</ul>\n", report.findings.empty() ? "" : "<h2>Findings</h2>", contents_html(report, root));
  const Patch patch(report, root);
  int number = 0;
  for (const auto& merged : report.findings) html += finding_html(merged, concat("finding-", ++number), patch, root);
  std::string suppressed;
  for (const auto& merged : report.suppressed)
    suppressed += finding_html(merged, concat("finding-", ++number), patch, root);
  if (!suppressed.empty()) html += folded(counted(report.suppressed.size(), "suppressed finding"), suppressed);
  return concat(html, collectives_html(report), stuck_html(report, root), gpu_map_html(report),
                memory_html(report, root), element("p", "devguard " DEVGUARD_VERSION, "faint"), "</body></html>\n");
}

}  // namespace devguard::report
