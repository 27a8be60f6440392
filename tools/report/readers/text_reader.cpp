#include "tools/report/readers/text_reader.h"

#include <utility>

#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/report/readers/input_names.h"
#include "tools/report/readers/report_reader.h"

namespace devguard::report {
namespace {

constexpr std::size_t kMaxProblems = 20;
constexpr int kMaxWrappings = 3;

// A job may print JSON of its own, so a text counts as a log only from a record that can start one.
bool starts_log(const Record& record) {
  const auto type = record.text("type");
  if (type == "finding") return !record.text("rule").empty() && parse_severity(record.text("severity"));
  return record.number("schema") &&
         (type == "process" || type == "simulator" || type == "accepted" || type == "provoked" ||
          type == "collectives" || type == "succeeded" || (type == "run" && record.has_list("command")));
}

// For JSON that does not parse.
bool starts_like_ours(std::string_view json) {
  std::string start(json.substr(0, 200));
  std::erase_if(start, [](char letter) { return letter == ' ' || letter == '\n'; });
  return start.starts_with(R"({"type":"process",)") ||
         (start.starts_with(R"({"schema":)") && contains(start, "\"exit_code\""));
}

}  // namespace

TextReader::TextReader(Readers& readers, const std::string& name, const ByteSource& bytes)
    : readers_(readers), name_(name), is_pure_log_(is_log_name(name)) {
  if (is_pure_log_) log_depth_ = 0;
  const std::int64_t recognized_before = readers_.console.recognized();
  LineReader lines(bytes);
  try {
    while (lines.next()) {
      line_number_ = lines.number();
      is_empty = false;
      is_binary = is_binary || (!is_recognized && lines.line().find('\0') != std::string_view::npos);
      if (lines.too_long()) add_problem(concat("longer than the limit of ", kMaxLineBytes >> 20, " MiB"));
      add_line(lines.line());
    }
    end_document();
    failure = lines.failure();
  } catch (const InputError& error) {
    failure = error.what();
    is_too_new = true;
  }
  is_recognized |= readers_.console.recognized() > recognized_before;
}

void TextReader::add_line(std::string_view line) {
  if (line.empty()) return;
  if (!document_.empty()) {
    const bool closes = line[0] == '}' || line[0] == ']';
    const bool belongs = (closes || line[0] == ' ' || line[0] == '\t') && document_.size() < kMaxDocumentBytes;
    if (belongs) append(document_, line, '\n');
    if (closes || !belongs) end_document();
    if (belongs) return;
  }
  const auto content = trim(line);
  if (!is_pure_log_ && (content == "{" || content == "[")) return append(document_, content, '\n');
  add_text(line, 0);
}

void TextReader::end_document() {
  const std::string document = std::exchange(document_, {});
  if (document.empty()) return;
  const auto problem = readers_.record.parse(document);
  if (!problem) return add_json(document, 0);
  if (starts_like_ours(document)) {
    is_recognized = true;
    return add_problem("a report is " + *problem);
  }
  for (const auto line : split(document, '\n')) add_text(line, 0);
}

void TextReader::add_text(std::string_view line, int depth) {
  const auto content = trim(line);
  if (content.empty()) return;
  if (content.starts_with('{') || content.starts_with("[{")) {
    const auto problem = readers_.record.parse(content);
    if (!problem) return add_json(content, depth);
    const bool is_ours = starts_like_ours(content);
    is_recognized |= is_ours;
    if (is_pure_log_ || is_ours || (log_depth_ && contains(content, "\"type"))) add_problem(problem);
  } else if (is_pure_log_ && !contains(line, "devguard: ")) {
    return add_problem("not a log record");
  }
  add_problem(readers_.console.add(line));
}

void TextReader::add_json(std::string_view json, int depth) {
  const Record& record = readers_.record;
  const bool has_type = !record.text("type").empty();
  if (has_type && (log_depth_ == depth || starts_log(record))) {
    is_pure_log_ |= depth == 0 && line_number_ == 1;
    log_depth_ = depth;
    is_recognized = true;
    add_problem(readers_.logs.add(record));
  } else if (is_report(record)) {
    check_schema(record);
    is_recognized = true;
    readers_.reports.emplace_back(json);
  } else if (is_pure_log_) {
    add_problem("not a log record, because it has no type");
  } else if (depth < kMaxWrappings) {
    // Docker, Kubernetes, journald and each cloud have their own key for the line that they wrap.
    for (const auto& text : record.wrapped_texts()) {
      for (const auto line : split(text, '\n')) add_text(line, depth + 1);
    }
  }
}

void TextReader::add_problem(const std::optional<std::string>& problem) {
  if (!problem || readers_.logs.is_ignoring()) return;
  ++damaged_lines;
  if (problems.size() < kMaxProblems) problems.push_back(concat(name_, ':', line_number_, ": ", *problem));
}

}  // namespace devguard::report
