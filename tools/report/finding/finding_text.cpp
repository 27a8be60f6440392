#include "tools/report/finding/finding_text.h"

#include <algorithm>

#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/report/finding/suppressions.h"
#include "tools/schema/frameworks.h"
#include "tools/schema/signature.h"

namespace devguard::report {
namespace {

using Tone = Style::Tone;

constexpr std::size_t kMaxFramesShown = 16;
constexpr std::ptrdiff_t kMaxLinelessShown = 3;  // In a row.
constexpr std::size_t kMaxCallersShown = 3;
constexpr std::size_t kMaxOperandsShown = 12;
constexpr std::size_t kMaxSuppressionsShown = 5;

bool same_place(const Frame& a, const Frame& b) {
  return a.file == b.file && a.line == b.line && (!a.file.empty() || (a.module == b.module && a.offset == b.offset));
}

bool has_line(const Frame& frame) { return !frame.framework && !frame.file.empty(); }
bool is_own_line(const Frame& frame) { return has_line(frame) && !installed_path(frame.file); }

// The first line gives the site's whole path, so the rest of the report can call that file by its name.
std::string brief_place(const Frame& frame, const Frame& site, const Style& style) {
  if (frame.file.empty()) return style.place(frame);
  Frame brief = frame;
  if (const auto installed = installed_path(frame.file)) {
    brief.file = *installed;
  } else if (frame.file == site.file && !path_under(style.folder, frame.file)) {
    brief.file = base_name(frame.file);
  }
  return style.place(brief);
}

std::string source_line(const Frame& frame, std::size_t indent) {
  if (frame.source.empty()) return {};
  return concat(std::string(indent, ' '), printable(frame.source), '\n');
}

std::string padded(std::string cell, std::string_view text, std::size_t column_width) {
  if (column_width > 0) cell.append(column_width - width(printable(text)) + 2, ' ');
  return cell;
}

std::string operand_table(const Finding& finding, const std::vector<Operand>& operands, const Style& style) {
  std::vector<const Operand*> rows;
  std::size_t widths[3] = {};
  for (const auto& operand : operands) {
    if (rows.size() >= kMaxOperandsShown && !operand.culprit) continue;
    rows.push_back(&operand);
    const std::string* cells[] = {&operand.name, &operand.device, &operand.type};
    for (int i = 0; i < 3; ++i) widths[i] = std::max(widths[i], width(printable(*cells[i])));
  }
  const bool toss_up = std::none_of(operands.begin(), operands.end(), [](const auto& row) { return row.culprit; });
  std::string table;
  for (const Operand* row : rows) {
    const Frame& origin = row->origin.site;
    append(table, "  ", padded(style.paint(Tone::kStrong, row->name), row->name, widths[0]),
           padded(printable(row->device), row->device, widths[1]), padded(printable(row->type), row->type, widths[2]));
    if (origin.known())
      append(table, "made at ", style.paint(Tone::kPlace, brief_place(origin, finding.trace.site, style)));
    table.erase(table.find_last_not_of(' ') + 1);
    if (row->culprit) append(table, "    ", style.paint(finding.severity, "<- in the wrong place"));
    table += '\n';
    if (row->culprit || toss_up) table += source_line(origin, 4);
  }
  if (rows.size() < operands.size())
    append(table, "  and ", counted(operands.size() - rows.size(), "more operand"), '\n');
  return table;
}

// " at FILE:LINE", the source, and the few frames of the user's around it.
std::string place_with_callers(const Trace& trace, const Frame& site, const Style& style) {
  if (!trace.site.known()) return "\n";
  const auto located = [&](const Frame& frame) {
    const std::string function = function_label(frame);
    const bool named = !function.empty() && function != "<module>";
    return concat(style.paint(Tone::kPlace, brief_place(frame, site, style)), named ? " in " + printable(function) : "",
                  '\n');
  };
  std::string text = concat(" at ", located(trace.site), source_line(trace.site, 4));
  bool outside = false;
  std::size_t shown = 0;
  const bool has_lines = has_line(trace.site);
  const auto own = std::ranges::find_if(trace.stack, is_own_line);
  for (const auto& frame : trace.stack) {
    if (frame.framework || (has_lines && !has_line(frame))) continue;
    if (!outside && same_place(frame, trace.site)) {
      outside = true;
    } else if (shown++ < kMaxCallersShown || (own != trace.stack.end() && &frame == &*own)) {
      append(text, "    ", style.paint(Tone::kFaint, outside ? "called from " : "through "), located(frame));
    }
  }
  return text;
}

std::string objects(const Finding& finding, const Style& style) {
  if (!finding.operands.empty()) {
    auto operands = finding.operands;
    const auto odd = std::find_if(operands.begin(), operands.end(), [](const auto& row) { return row.culprit; });
    if (odd != operands.end() && finding.culprit && finding.culprit->origin.site.known()) {
      odd->origin = finding.culprit->origin;
    } else if (odd == operands.end() && finding.culprit && finding.culprit->origin.site.known()) {
      const auto is_culprit = [&](const Operand& row) { return row.name == finding.culprit->name; };
      if (std::none_of(operands.begin(), operands.end(), is_culprit)) operands.push_back(*finding.culprit);
    }
    return operand_table(finding, operands, style);
  }
  if (!finding.culprit) return {};
  const Operand& culprit = *finding.culprit;
  std::string text = concat("  ", style.paint(Tone::kStrong, culprit.name.empty() ? "It" : culprit.name));
  if (!culprit.type.empty()) append(text, " (", printable(culprit.type), ')');
  if (!culprit.device.empty()) append(text, " is on ", printable(culprit.device));
  if (!culprit.origin.site.known()) return culprit.device.empty() ? "" : text + '\n';
  return concat(text, culprit.device.empty() ? "" : ", made",
                place_with_callers(culprit.origin, finding.trace.site, style));
}

// The library that a framework frame belongs to. Empty for the interpreter and the system's libraries.
std::string owner_of(const Frame& frame) {
  if (frame.python)
    return owner_of_python_file(frame.file) == FileOwner::kPyTorch ? "PyTorch" : std::string(package_of(frame.file));
  const auto name = base_name(frame.module);
  if (is_pytorch_library(name)) return "PyTorch";
  if (name.starts_with("libcu") || name.starts_with("libnccl")) return std::string(name.substr(0, name.find('.')));
  return {};
}

}  // namespace

std::string Style::paint(Tone tone, std::string_view text) const {
  constexpr const char* kCodes[] = {"1", "2", "36", "1;32", "1;34", "1;33", "1;31"};
  if (!colour || text.empty()) return printable(text);
  return concat("\x1b[", kCodes[static_cast<int>(tone)], 'm', printable(text), "\x1b[0m");
}

std::string Style::paint(Severity severity, std::string_view text) const {
  return paint(static_cast<Tone>(static_cast<int>(Tone::kNote) + static_cast<int>(severity)), text);
}

std::string Style::place(const Frame& frame) const {
  if (!frame.file.empty()) return concat(path_under(folder, frame.file).value_or(frame.file), ':', frame.line);
  return concat(frame.module.empty() ? "<unknown>" : base_name(frame.module), "+0x", hex(frame.offset));
}

std::string console_line(const Finding& finding, const Style& style) {
  const Frame& site = finding.trace.site;
  // The form is FILE:LINE even without debug info, so that one pattern finds every finding.
  const std::string place = !site.known() ? "<unknown>:0" : style.place(site) + (site.file.empty() ? ":0" : "");
  return concat(style.paint(finding.severity, concat("devguard: ", name_of(finding.severity), ": ", finding.rule)),
                " at ", style.paint(Tone::kPlace, place), ": ", style.paint(Tone::kStrong, finding.message));
}

std::string call_description(const Finding& finding) {
  std::string text = finding.call;
  if (text.empty()) return text;
  if (!finding.device.empty()) append(text, " on ", finding.device);
  if (!finding.argument.empty())
    append(text, contains(finding.argument, "argument") ? ", " : ", argument ", finding.argument);
  return text;
}

std::string origin_label(const Operand& culprit) {
  return concat(culprit.name.empty() ? "It" : culprit.name, culprit.device.empty() ? "" : " was made on ",
                culprit.device);
}

std::string function_label(const Frame& frame) {
  return frame.python ? frame.function : shortened(short_function(frame.function), 100);
}

std::string fold_label(const Frame* first, const Frame* last) {
  std::vector<std::string> owners;
  for (; first != last; ++first) {
    std::string owner = owner_of(*first);
    if (!owner.empty() && std::find(owners.begin(), owners.end(), owner) == owners.end())
      owners.push_back(std::move(owner));
  }
  return join(owners, ", ");
}

std::string folded_stack(const Stack& stack, const Frame& shown, const Style& style) {
  // With nothing of the user's in it, the framework's frames are all that there is to go by.
  const auto is_users = [](const Frame& frame) { return !frame.framework; };
  const bool fold = std::any_of(stack.begin(), stack.end(), is_users);
  const bool only_python = !fold && std::any_of(stack.begin(), stack.end(), [](const Frame& f) { return f.python; });
  std::string text;
  std::size_t count = 0;
  const Frame* const end = stack.data() + stack.size();
  const Frame* const own = std::find_if(stack.data(), end, is_own_line);
  const bool has_lines = std::ranges::any_of(stack, has_line);
  std::ptrdiff_t lineless = 0;
  for (const Frame* frame = stack.data(); frame != end; ++frame) {
    if (fold && frame->framework) {
      const Frame* last = std::find_if(frame, end, is_users);
      const std::string owners = fold_label(frame, last);
      if (!owners.empty()) {
        append(text, "    ", style.paint(Tone::kFaint, concat("... ", counted(last - frame, "frame"), " in ", owners)),
               '\n');
      }
      frame = last - 1;
      continue;
    }
    if (only_python && !frame->python) continue;
    lineless = frame->file.empty() ? lineless + 1 : 0;
    if (has_lines && lineless > kMaxLinelessShown) {
      const auto is_other = [&](const Frame& next) { return !next.file.empty() || next.module != frame->module; };
      const Frame* last = std::find_if(frame, end, is_other);
      append(text, "    ",
             style.paint(Tone::kFaint,
                         concat("... ", counted(last - frame, "more frame"), " in ", base_name(frame->module))),
             '\n');
      frame = last - 1;
      continue;
    }
    if (++count > kMaxFramesShown && own != end && frame <= own) {
      if (frame != own) append(text, "    ", style.paint(Tone::kFaint, "... " + counted(own - frame, "frame")), '\n');
      frame = own;
    } else if (count > kMaxFramesShown) {
      append(text, "    ", style.paint(Tone::kFaint, "... and " + counted(end - frame, "outer frame")), '\n');
      break;
    }
    const std::string function = function_label(*frame);
    append(text, "    ", style.paint(Tone::kPlace, brief_place(*frame, shown, style)), function.empty() ? "" : " in ",
           printable(function), frame->inlined ? style.paint(Tone::kFaint, " (inlined)") : "", '\n');
    if (!same_place(*frame, shown)) text += source_line(*frame, 6);
  }
  return text;
}

std::string native_line(const Finding& finding, const Style& style) {
  const Stack& stack = finding.trace.stack;
  const auto inner = std::ranges::find_if(stack, has_line);
  if (!finding.trace.site.python || inner == stack.end() || inner->python) return {};
  return concat("  In C++ at ", style.paint(Tone::kPlace, brief_place(*inner, {}, style)), '\n',
                source_line(*inner, 4));
}

std::string fix_line(const Finding& finding, const Style& style) {
  if (finding.hint.empty()) return {};
  std::string text = concat("  ", style.paint(Tone::kFix, "Fix:"));
  const char* indent = " ";
  for (const auto line : split(finding.hint, '\n')) {
    append(text, indent, printable(line), '\n');
    indent = "       ";
  }
  return text;
}

std::string explanation(const Finding& finding, const Style& style) {
  return concat(diagnosis(finding, style), '\n', reference(finding, style));
}

std::string diagnosis(const Finding& finding, const Style& style) {
  const Frame& site = finding.trace.site;
  std::string text = source_line(site, 4) + native_line(finding, style);
  // The message of a PyTorch error starts with its operator.
  if (!finding.call.empty() && finding.operands.empty())
    append(text, "  Call: ", printable(call_description(finding)), '\n');
  text += objects(finding, style);
  for (const auto& place : finding.related) {
    append(text, "  ", printable(place.label), place_with_callers(place.trace, site, style));
  }
  for (const auto& detail : finding.details) append(text, "  ", printable(detail), '\n');
  return text + fix_line(finding, style);
}

std::string reference(const Finding& finding, const Style& style) {
  const Frame& site = finding.trace.site;
  std::string text;
  if (!finding.trace.stack.empty())
    append(text, "  Stack, innermost first:\n", folded_stack(finding.trace.stack, site, style));
  if (site.known() && site.file.empty()) {
    append(text, "  ", printable(base_name(site.module)), " has no debug info. Build it with -g to see files and lines",
           site.build_id.empty() ? "" : ", or give its debug file to devguard report --debug-dir", ".\n");
  }
  for (const std::string& line : suppression_advice(finding)) append(text, "  ", style.paint(Tone::kFaint, line), '\n');
  return text;
}

std::vector<std::string> suppression_advice(const Finding& finding) {
  std::vector<std::string> lines = suppressions_for(finding);
  const std::size_t total = lines.size();
  lines.resize(std::min(total, kMaxSuppressionsShown));
  for (std::string& line : lines) line.insert(0, "To suppress: ");
  if (total > lines.size()) {
    lines.push_back(concat("It takes ", counted(total - lines.size(), "more such line"),
                           ", which --json lists. A line without its origin: term covers every origin."));
  }
  return lines;
}

}  // namespace devguard::report
