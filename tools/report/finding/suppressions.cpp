#include "tools/report/finding/suppressions.h"

#include <fnmatch.h>

#include <algorithm>

#include "tools/report/base/files.h"
#include "tools/report/base/line_reader.h"
#include "tools/report/base/text.h"
#include "tools/schema/rules.h"
#include "tools/schema/secrets.h"
#include "tools/schema/signature.h"

namespace devguard::report {
namespace {

using Kind = Suppression::Kind;

constexpr std::size_t kMaxSuppressionBytes = 4096;
constexpr std::size_t kDigestLetters = 6;
constexpr std::pair<std::string_view, Kind> kKinds[] = {{"rule", Kind::kRule},
                                                        {"function", Kind::kFunction},
                                                        {"file", Kind::kFile},
                                                        {"library", Kind::kLibrary},
                                                        {"origin", Kind::kOrigin}};

// Whether the pattern matches the whole name, or what follows one of the separators in it.
bool matches_tail(const std::string& pattern, const std::string& name, std::string_view separators) {
  for (std::size_t start = 0; start < name.size(); ++start) {
    if (fnmatch(pattern.c_str(), name.c_str() + start, 0) == 0) return true;
    start = name.find_first_of(separators, start);
    if (start == std::string::npos) break;
  }
  return false;
}

bool matches_frame(const Suppression::Term& term, const Frame& frame) {
  if (term.kind == Kind::kFile) return matches_tail(term.pattern, frame.file, "/");
  if (term.kind == Kind::kFunction) {
    if (frame.python) return matches_tail(term.pattern, frame.function, ".");
    return matches_tail(term.pattern, frame.function, "") ||
           matches_tail(term.pattern, short_function(frame.function), ":");
  }
  const auto installed = installed_path(frame.python ? frame.file : frame.module);
  return matches_tail(term.pattern, frame.module, "/") ||
         (installed && matches_tail(term.pattern, std::string(installed->substr(0, installed->find('/'))), ""));
}

// Where the culprit was made or, if no operand is to blame, where each was.
std::vector<const Frame*> origins_of(const Finding& finding) {
  if (finding.culprit && finding.culprit->origin.site.known()) return {&finding.culprit->origin.site};
  const bool has_culprit = std::ranges::any_of(finding.operands, &Operand::culprit);
  std::vector<const Frame*> origins;
  for (const Operand& operand : finding.operands) {
    if (operand.origin.site.known() && (operand.culprit || !has_culprit)) origins.push_back(&operand.origin.site);
  }
  return origins;
}

std::string function_of(const Frame& origin) {
  return contains(origin.function, "(") ? short_function(origin.function) : origin.function;
}

// Unlike a line's number, this survives changes to the rest of the file.
std::string digest_of(const Frame& origin) {
  return hex(stable_hash(masked_code(origin.source)), 16).substr(16 - kDigestLetters);
}

bool matches_origin(const Suppression::Term& term, const Frame& origin) {
  // A program may run where its sources are not.
  if (!term.line_digest.empty() && !origin.source.empty() && term.line_digest != digest_of(origin)) return false;
  const std::string& file = origin.file.empty() ? origin.module : origin.file;
  const std::string function = function_of(origin);
  const auto matches = [&](const std::string& name) { return matches_tail(term.pattern, name, "/"); };
  return matches(file) || matches(concat(file, ':', function)) ||
         matches(concat(file, ':', function.substr(function.find_last_of(".:") + 1)));
}

// Splits at spaces outside quotes, and cuts the comment off `line`.
std::vector<std::string> take_words(std::string_view& line) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const char letter = line[at];
    if (!quote && (letter == ' ' || letter == '\t')) {
      in_word = false;
    } else if (!in_word && letter == '#') {
      line = trim(line.substr(0, at));
    } else {
      if (!in_word) words.emplace_back();
      in_word = true;
      if (quote ? letter == quote : letter == '"' || letter == '\'') {
        quote = quote ? 0 : letter;
      } else {
        words.back() += letter;
      }
    }
  }
  if (quote) throw InputError("a quote is not closed");
  return words;
}

Suppression::Term parse_term(const std::string& word) {
  const auto colon = word.find(':');
  for (const auto& [name, kind] : kKinds) {
    if (colon == std::string::npos || name != std::string_view(word).substr(0, colon)) continue;
    std::string pattern = word.substr(colon + 1);
    if (pattern.empty()) throw InputError(concat("nothing follows '", word, "'; leave no space after the colon"));
    if ((kind == Kind::kFile || kind == Kind::kOrigin) && pattern.starts_with("./")) pattern.erase(0, 2);
    if (const auto at = pattern.rfind('@'); kind == Kind::kOrigin && at != std::string::npos && at > 0) {
      const std::string digest = pattern.substr(at + 1);
      if (digest.size() == kDigestLetters && digest.find_first_not_of("0123456789abcdef") == std::string::npos)
        return {kind, pattern.substr(0, at), digest};
    }
    const auto is_named = [&](const RuleDescription& rule) { return matches_tail(pattern, std::string(rule.id), ""); };
    if (kind == Kind::kRule && std::none_of(std::begin(kRules), std::end(kRules), is_named)) {
      throw InputError(unknown_rule_message(pattern));
    }
    return {kind, std::move(pattern)};
  }
  if (find_rule(word)) throw InputError(concat("write rule:", word));
  throw InputError(
      concat("'", shortened(word, 80), "' does not start with rule:, function:, file:, library: or origin:"));
}

// A pattern of one word that matches this text.
std::string literal_pattern(std::string_view text) {
  std::string pattern;
  for (const char letter : text) {
    const bool plain = letter > ' ' && letter < 0x7F && letter != '"' && letter != '\'';
    if (contains("*?[\\", {&letter, 1})) pattern += '\\';
    // One character may be several bytes.
    pattern += plain ? letter : letter & 0x80 ? '*' : '?';
    if (pattern.ends_with("**") && !plain && !pattern.ends_with("\\**")) pattern.pop_back();
  }
  return pattern;
}

std::string origin_term(const Frame& origin) {
  const std::string& file = origin.file.empty() ? origin.module : origin.file;
  // Python before 3.11 gives a method no class.
  const std::string function = function_of(origin), own_name = function.substr(function.find_last_of(".:") + 1);
  return concat("origin:", literal_pattern(installed_path(file).value_or(base_name(file))), own_name.empty() ? "" : ":",
                literal_pattern(own_name), origin.source.empty() ? "" : "@" + digest_of(origin));
}

bool matches_finding(const Suppression::Term& term, const Finding& finding) {
  if (term.kind == Kind::kRule) return matches_tail(term.pattern, finding.rule, "");
  if (term.kind == Kind::kOrigin)
    return std::ranges::any_of(origins_of(finding), [&](const Frame* origin) { return matches_origin(term, *origin); });
  const auto is_matched = [&](const Frame& frame) { return matches_frame(term, frame); };
  return is_matched(finding.trace.site) || std::ranges::any_of(finding.trace.stack, is_matched);
}

// A suggested term spells out a name, and for an origin a file with its function.
bool matches_suggested(const Suppression::Term& term, const Suppression::Term& suggested) {
  const std::string& name = suggested.pattern;
  if (term.kind != suggested.kind || (!term.line_digest.empty() && term.line_digest != suggested.line_digest))
    return false;
  return term.pattern == name || matches_tail(term.pattern, name, "/") ||
         (term.kind == Kind::kOrigin && matches_tail(term.pattern, name.substr(0, name.rfind(':')), "/"));
}

}  // namespace

bool Suppression::matches(const Finding& finding) const {
  return std::ranges::all_of(terms, [&](const Term& term) { return matches_finding(term, finding); });
}

bool Suppression::covers(const Suppression& suggested, const Finding& finding) const {
  const bool is_same_site = std::ranges::all_of(
      suggested.terms, [&](const Term& term) { return term.kind == Kind::kOrigin || matches_finding(term, finding); });
  return std::ranges::all_of(terms, [&](const Term& term) {
    if (term.kind != Kind::kOrigin && is_same_site) return matches_finding(term, finding);
    return std::ranges::any_of(suggested.terms, [&](const Term& other) { return matches_suggested(term, other); });
  });
}

Suppressions Suppressions::load(const std::string& path) {
  Suppressions suppressions;
  suppressions.path = path;
  LineReader reader(bytes_of_file(path));
  while (reader.next()) {
    suppressions.add_line(reader.too_long() ? std::string(kMaxSuppressionBytes + 1, '.') : reader.line(),
                          reader.number());
  }
  if (!reader.failure().empty()) throw InputError(concat("cannot read ", path, ": ", reader.failure()));
  return suppressions;
}

void Suppressions::add_line(std::string_view line, std::int64_t number) {
  try {
    if (line.size() > kMaxSuppressionBytes) throw InputError(concat("longer than ", kMaxSuppressionBytes, " bytes"));
    const std::string spaced = with_plain_spaces(line);
    line = trim(spaced);
    Suppression suppression;
    for (const auto& word : take_words(line)) suppression.terms.push_back(parse_term(word));
    suppression.text = line;
    suppression.line = number;
    if (!suppression.terms.empty()) lines.push_back(std::move(suppression));
  } catch (const InputError& error) {
    problems.push_back(concat(path, ':', number, ": ", error.what()));
  }
}

const Suppression* Suppressions::first_match(const Finding& finding) const {
  const auto found = std::find_if(lines.begin(), lines.end(), [&](const auto& line) { return line.matches(finding); });
  return found == lines.end() ? nullptr : &*found;
}

std::string unknown_rule_message(std::string_view id) {
  const std::string message = concat("no rule is named '", shortened(id, 80), "'");
  std::vector<std::string_view> ids;
  for (const auto& rule : kRules) ids.push_back(rule.id);
  if (const auto nearest = nearest_word(id, ids)) return concat(message, "; did you mean ", *nearest, "?");
  return message + "; `devguard rules` lists them";
}

std::string suppression_for(const Finding& finding) {
  std::string line = "rule:" + literal_pattern(finding.rule);
  const Frame& site = finding.trace.site;
  if (!site.file.empty()) {
    append(line, " file:", literal_pattern(installed_path(site.file).value_or(base_name(site.file))));
  } else if (!site.module.empty()) {
    append(line, " library:", literal_pattern(base_name(site.module)));
  }
  // Every Python stack has a <module>, so that would narrow nothing.
  if (!site.function.empty() && site.function != "<module>") {
    append(line, " function:", literal_pattern(site.python ? site.function : short_function(site.function)));
  }
  // That rule's culprit is a GPU, and where it was first used depends on what else the job does.
  if (finding.rule == rule_named("wrong-device-wait").id) return line;
  for (const Frame* origin : origins_of(finding)) {
    const std::string term = " " + origin_term(*origin);
    if (!contains(line, term) && line.size() + term.size() < kMaxSuppressionBytes) line += term;
  }
  return line;
}

std::vector<std::string> suppressions_for(const Finding& finding) {
  std::vector<std::string> lines{suppression_for(finding)};
  for (const std::string& line : finding.suppression_lines) {
    if (line != lines.front()) lines.push_back(line);
  }
  return lines;
}

}  // namespace devguard::report
