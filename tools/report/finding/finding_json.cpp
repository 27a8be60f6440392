#include "tools/report/finding/finding_json.h"

#include "tools/report/base/text.h"

namespace devguard::report {
namespace {

Json place_json(const Frame& frame, bool with_module) {
  with_module &= !frame.module.empty();
  return object({{"file", known(frame.file)},
                 {"line", frame.line > 0 ? Json(frame.line) : Json()},
                 {"module", with_module ? Json(frame.module) : Json()},
                 {"offset", with_module ? Json(frame.offset) : Json()},
                 {"build_id", with_module ? known(frame.build_id) : Json()},
                 {"function", known(frame.function)},
                 {"source", known(frame.source)}});
}

Json site_json(const Trace& trace) {
  return trace.site.known() ? place_json(trace.site, trace.site.file.empty()) : Json();
}

Json operand_json(const Operand& operand, bool marked) {
  return object({{"name", known(operand.name)},
                 {"device", known(operand.device)},
                 {"type", known(operand.type)},
                 {"origin", site_json(operand.origin)},
                 {"stack", stack_json(operand.origin.stack)},
                 {"culprit", flag(marked)}});
}

Json related_json(const RelatedPlace& place) {
  return object({{"label", place.label}, {"site", site_json(place.trace)}, {"stack", stack_json(place.trace.stack)}});
}

Json edit_json(const Edit& edit) {
  return object({{"file", edit.file},
                 {"line", edit.line},
                 {"source", edit.source},
                 {"column", edit.column},
                 {"length", edit.length},
                 {"text", edit.text}});
}

Json fix_json(const Fix& fix) {
  return object({{"operation", known(fix.operation)},
                 {"text", fix.text},
                 {"trust", known(fix.trust)},
                 {"subject", known(fix.subject)},
                 {"device", known(fix.device)},
                 {"edits", known_list(fix.edits, edit_json)},
                 {"at_use", flag(fix.at_use)},
                 {"tested", known_list(fix.tested)}});
}

}  // namespace

Json object(std::initializer_list<Member> members, Json earlier) {
  // Growing would copy the members, whose keys are const.
  earlier.get_ref<Json::object_t&>().reserve(earlier.size() + members.size());
  for (const Member& member : members) {
    if (!member.value.is_null()) earlier[member.key] = std::move(member.value);
  }
  return earlier;
}

Json known(std::string_view text) { return text.empty() ? Json() : Json(text); }
Json known(std::int64_t number) { return number < 0 ? Json() : Json(number); }
Json flag(bool value) { return value ? Json(true) : Json(); }

std::string json_text(const Json& json, int indent) {
  // A report may be printed where a CI runner looks for ##[.
  return replaced(json.dump(indent, ' ', false, Json::error_handler_t::replace), "##", "\\u0023\\u0023") + '\n';
}

Json stack_json(const Stack& stack) {
  return known_list(stack, [](const Frame& frame) {
    return object({{"language", frame.python ? "python" : "native"},
                   {"inlined", flag(frame.inlined)},
                   {"framework", flag(frame.framework)}},
                  place_json(frame, true));
  });
}

Json finding_json(const Finding& finding) {
  return object(
      {{"rule", known(finding.rule)},
       {"severity", finding.rule.empty() ? Json() : Json(name_of(finding.severity))},
       {"message", known(finding.message)},
       {"hint", known(finding.hint)},
       {"cause", known(finding.cause)},
       {"fixes", known_list(finding.fixes, fix_json)},
       {"fingerprint", known(finding.fingerprint)},
       {"suppressed", known(finding.suppressed)},
       {"call", known(finding.call)},
       {"argument", known(finding.argument)},
       {"device", known(finding.device)},
       {"test", known(finding.test)},
       {"details", known_list(finding.details)},
       {"edits", known_list(finding.edits, edit_json)},
       {"site", site_json(finding.trace)},
       {"stack", stack_json(finding.trace.stack)},
       {"culprit", finding.culprit ? operand_json(*finding.culprit, false) : Json()},
       {"operands", known_list(finding.operands, [](const Operand& row) { return operand_json(row, row.culprit); })},
       {"related", known_list(finding.related, related_json)}});
}

std::string with_finding(std::string_view record, const Finding& finding) {
  Json json = Json::parse(record);
  json.erase("stack");  // It is raw, and nothing may be left of it.
  json.erase("edits");  // They may have been dropped.
  json.update(finding_json(finding));
  return json_text(json);
}

}  // namespace devguard::report
