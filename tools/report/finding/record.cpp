#include "tools/report/finding/record.h"

#include <simdjson.h>

#include <algorithm>
#include <climits>
#include <set>

#include "tools/report/base/text.h"
#include "tools/schema/json_string.h"

namespace devguard::report {
namespace {

using Value = simdjson::simdjson_result<simdjson::dom::element>;

template <typename Type>
std::optional<Type> as(const Value& value) {
  Type result{};
  if (value.get(result) != simdjson::SUCCESS) return std::nullopt;
  return result;
}

std::string_view text_of(const Value& value) { return as<std::string_view>(value).value_or(""); }
bool is_true(const Value& value) { return as<bool>(value).value_or(false); }

// Log pipelines turn whole numbers into text, or into floating point.
std::optional<std::int64_t> number_of(const Value& value) {
  if (value.is_string()) return parse_count(text_of(value));
  if (const auto whole = as<std::int64_t>(value)) return whole;
  const auto real = as<double>(value);
  return real && *real > -9e18 && *real < 9e18 ? std::optional(static_cast<std::int64_t>(*real)) : std::nullopt;
}

int index_of(const Value& value) {
  const auto number = number_of(value);
  return number && *number >= 0 && *number <= INT_MAX ? static_cast<int>(*number) : -1;
}

template <typename Visit>
void each_item(const Value& list, Visit visit) {
  if (const auto items = as<simdjson::dom::array>(list)) {
    for (simdjson::dom::element item : *items) visit(Value(std::move(item)));  // NOLINT(performance-move-const-arg)
  }
}

std::vector<std::string> texts_of(const Value& list) {
  std::vector<std::string> texts;
  each_item(list, [&](const Value& item) { texts.emplace_back(text_of(item)); });
  return texts;
}

Frame frame_of(const Value& value) {
  Frame frame;
  frame.function = text_of(value["function"]);
  frame.file = text_of(value["file"]);
  frame.line = std::max(index_of(value["line"]), 0);
  frame.source = text_of(value["source"]);
  frame.module = text_of(value["module"]);
  frame.offset = number_of(value["offset"]).value_or(0) & INT64_MAX;
  frame.build_id = text_of(value["build_id"]);
  frame.python = text_of(value["language"]) == "python";
  frame.inlined = is_true(value["inlined"]);
  frame.framework = is_true(value["framework"]);
  frame.entry = is_true(value["entry"]);
  return frame;
}

Trace trace_of(const Value& owner, std::string_view site_key) {
  Trace trace{.stack = {}, .site = frame_of(owner[site_key])};
  const Value stack = owner["stack"];
  each_item(stack.is_array() ? stack : stack["native"],
            [&](const Value& item) { trace.stack.push_back(frame_of(item)); });
  each_item(stack["python"], [&](const Value& item) { trace.stack.emplace_back(frame_of(item)).python = true; });
  // A site does not say its language, on which the spelling of its function depends.
  for (const auto& frame : trace.stack) {
    if (frame.python && frame.file == trace.site.file) trace.site.python = true;
  }
  return trace;
}

std::vector<Edit> edits_of(const Value& holder) {
  std::vector<Edit> edits;
  each_item(holder["edits"], [&](const Value& edit) {
    edits.push_back({std::string(text_of(edit["file"])), index_of(edit["line"]), std::string(text_of(edit["source"])),
                     std::min(index_of(edit["column"]), INT_MAX / 2), std::min(index_of(edit["length"]), INT_MAX / 2),
                     std::string(text_of(edit["text"]))});
  });
  return edits;
}

Fix fix_of(const Value& fix) {
  const auto text = [&](const char* key) { return std::string(text_of(fix[key])); };
  Fix read{text("operation"), text("text"), text("trust"), text("subject"), text("device"), edits_of(fix)};
  read.at_use = is_true(fix["at_use"]);
  each_item(fix["tested"], [&](const Value& run) { read.tested.emplace_back(text_of(run)); });
  return read;
}

Operand operand_of(const Value& value) {
  return {std::string(text_of(value["name"])), std::string(text_of(value["device"])),
          std::string(text_of(value["type"])), is_true(value["culprit"]), trace_of(value, "origin")};
}

void collect_texts(const Value& value, std::vector<std::string>& texts) {
  if (value.is_string()) texts.emplace_back(text_of(value));
  each_item(value, [&](const Value& item) { collect_texts(item, texts); });
  const auto fields = as<simdjson::dom::object>(value);
  if (!fields) return;
  std::set<std::string_view> seen;
  for (auto field : *fields) {
    const Value member(std::move(field.value));  // NOLINT(performance-move-const-arg)
    if (field.key == "MESSAGE" && member.is_array()) {
      // journald gives a line with control characters as its bytes.
      std::string& text = texts.emplace_back();
      each_item(member, [&](const Value& byte) { text += static_cast<char>(index_of(byte)); });
    } else if (!member.is_string() || seen.insert(trim(text_of(member))).second) {
      collect_texts(member, texts);
    }
  }
}

}  // namespace

struct Record::Parsed {
  explicit Parsed(std::size_t max_bytes) : parser(max_bytes) {}

  simdjson::dom::parser parser;
  Value root;

  Value at(std::string_view key) const {
    Value value = root;
    for (auto dot = key.find('.'); dot != std::string_view::npos; dot = key.find('.')) {
      value = value[key.substr(0, dot)];
      key.remove_prefix(dot + 1);
    }
    return value[key];
  }
};

Record::Record(std::size_t max_bytes) : parsed_(std::make_unique<Parsed>(max_bytes)) {
  if (max_bytes > 0 && parsed_->parser.allocate(4096, kMaxNesting) != simdjson::SUCCESS) throw std::bad_alloc();
}

Record::~Record() = default;

std::optional<std::string> Record::parse(std::string_view line) {
  Value& root = parsed_->root;
  root = parsed_->parser.parse(line.data(), line.size());
  if (root.error() == simdjson::UTF8_ERROR) root = parsed_->parser.parse(valid_utf8(line));
  if (root.error() == simdjson::DEPTH_ERROR) return concat("nested deeper than the limit of ", kMaxNesting, " levels");
  if (root.error() == simdjson::CAPACITY)
    return concat("longer than the limit of ", parsed_->parser.max_capacity() >> 20, " MiB");
  if (root.error() != simdjson::SUCCESS) return "cut short or corrupt";
  if (!root.is_object() && !root.is_array()) return "not a JSON object";
  return std::nullopt;
}

std::string_view Record::text(std::string_view key) const { return text_of(parsed_->at(key)); }
std::optional<std::int64_t> Record::number(std::string_view key) const { return number_of(parsed_->at(key)); }
std::optional<bool> Record::boolean(std::string_view key) const { return as<bool>(parsed_->at(key)); }
std::vector<std::string> Record::texts(std::string_view key) const { return texts_of(parsed_->at(key)); }
int Record::index(std::string_view key) const { return index_of(parsed_->at(key)); }

bool Record::has_list(std::string_view key) const { return parsed_->at(key).is_array(); }

std::vector<int> Record::indices(std::string_view key) const {
  std::vector<int> numbers;
  each_item(parsed_->at(key), [&](const Value& item) { numbers.push_back(index_of(item)); });
  return numbers;
}

void Record::for_each(std::string_view key, const std::function<void(const Record&)>& visit) const {
  const Record part(0);
  each_item(parsed_->at(key), [&](const Value& item) {
    part.parsed_->root = item;
    visit(part);
  });
}

std::vector<std::string> Record::wrapped_texts() const {
  std::vector<std::string> texts;
  if (parsed_->root.is_object()) collect_texts(parsed_->root, texts);
  each_item(parsed_->root, [&](const Value& item) {
    if (!item.is_object()) return collect_texts(item, texts);
    texts.push_back(simdjson::minify(item.value_unsafe()));
  });
  return texts;
}

std::vector<GpuUse> Record::gpus() const {
  std::vector<GpuUse> gpus;
  each_item(parsed_->root["gpus"], [&](const Value& gpu) {
    gpus.push_back({index_of(gpu["device"]), std::string(text_of(gpu["uuid"])),
                    std::max<std::int64_t>(number_of(gpu["work"]).value_or(0), 0), is_true(gpu["communicator"])});
  });
  return gpus;
}

std::vector<Fix> Record::fixes() const {
  std::vector<Fix> fixes;
  each_item(parsed_->root["fixes"], [&](const Value& item) { fixes.push_back(fix_of(item)); });
  if (!fixes.empty()) return fixes;
  const std::vector<Edit> edits = edits_of(parsed_->root);
  return {{"", "", trust::kSafe, "", "", edits, !edits.empty() && edits.front().line == index("site.line")}};
}

Finding Record::finding() const {
  const Value& root = parsed_->root;
  Finding finding;
  finding.rule = text("rule");
  finding.severity = parse_severity(text("severity")).value_or(Severity::kError);
  finding.message = text("message");
  finding.hint = text("hint");
  finding.call = text("call");
  finding.argument = text("argument");
  finding.device = text("device");
  finding.trace = trace_of(root, "site");
  if (root["culprit"].is_object()) finding.culprit = operand_of(root["culprit"]);
  each_item(root["operands"], [&](const Value& item) { finding.operands.push_back(operand_of(item)); });
  each_item(root["related"], [&](const Value& item) {
    finding.related.push_back({std::string(text_of(item["label"])), trace_of(item, "site")});
  });
  finding.details = texts("details");
  finding.test = text("test");
  finding.edits = edits_of(root);
  finding.cause = text("cause");
  each_item(root["fixes"], [&](const Value& item) { finding.fixes.push_back(fix_of(item)); });
  finding.number_on_line = std::max(index("number_on_line"), 0);
  finding.fingerprint = text("fingerprint");
  finding.suppressed = text("suppressed");
  return finding;
}

std::size_t Record::stack_hash() const {
  std::size_t hash = 0;
  each_item(parsed_->root["stack"], [&](const Value& frame) {
    for (const char* key : {"function", "file", "module"}) {
      hash = hash * 1099511628211 + std::hash<std::string_view>()(text_of(frame[key]));
    }
  });
  return hash;
}

std::size_t Record::places_hash() const {
  std::size_t hash = std::hash<std::string_view>()(text("rule"));
  const auto add = [&](const Value& place) {
    for (const char* key : {"function", "file", "module", "source"}) {
      hash = hash * 1099511628211 + std::hash<std::string_view>()(text_of(place[key]));
    }
  };
  add(parsed_->root["site"]);
  add(parsed_->at("culprit.origin"));
  each_item(parsed_->root["operands"], [&](const Value& operand) { add(operand["origin"]); });
  return hash;
}

}  // namespace devguard::report
