#include "shim/pytorch/native_module.h"

#include <sys/mman.h>

#include <bit>
#include <new>
#include <string>
#include <vector>

#include "shim/base/options.h"
#include "shim/output/log.h"
#include "shim/output/notices.h"
#include "shim/python/objects.h"
#include "shim/python/thread_starts.h"
#include "shim/pytorch/backward_passes.h"
#include "shim/pytorch/cuts.h"
#include "shim/pytorch/embedded_python.h"
#include "shim/pytorch/explainer.h"
#include "shim/pytorch/keep_going.h"
#include "shim/pytorch/origins.h"
#include "shim/pytorch/pending_errors.h"
#include "shim/pytorch/process_events.h"
#include "shim/pytorch/running_call.h"
#include "shim/pytorch/self_test.h"
#include "shim/pytorch/tensor_memory.h"
#include "shim/pytorch/watches.h"
#include "shim/report/finding_json.h"
#include "shim/report/provocation.h"
#include "shim/report/reporter.h"
#include "shim/report/symbolizer.h"
#include "shim/rules/cuda_after_fork.h"
#include "shim/rules/duplicate_gpu.h"
#include "shim/rules/invalid_device.h"
#include "shim/state/cuda_history.h"
#include "shim/state/thread_state.h"
#include "shim/tensors/parts.h"
#include "tools/schema/frameworks.h"

namespace devguard::pytorch {
namespace {

using python::api;
using python::Object;
using python::Reference;

// Thrown when a call into Python has failed and set its exception.
struct PythonError {};

template <typename... Outputs>
void parse(Object* tuple, const char* format, Outputs*... outputs) {
  if (api().PyArg_ParseTuple(tuple, format, outputs...) == 0) throw PythonError();
}

std::span<Object* const> items_of(Object* sequence) {
  return python::items_of(python::interpreter()->layout, sequence);
}
std::string text_of(Object* string) { return python::text_of(python::interpreter()->layout, string); }
Object* to_python(const std::string& text) { return api().PyUnicode_DecodeFSDefault(text.c_str()); }
Object* none() { return api().Py_BuildValue(""); }

// In Python a stack is one integer, with the native id above the Python one.
using PackedStack = unsigned long long;
PackedStack pack(Stack stack) { return (PackedStack{stack.native} << 32) | stack.python; }
Stack unpack(PackedStack stack) {
  return {static_cast<NativeStackId>(stack >> 32), static_cast<python::StackId>(stack)};
}

template <typename Items, typename Convert>
Object* to_list(const Items& items, Convert convert) {
  Reference list(api().Py_BuildValue("[]"));
  for (const auto& item : items) {
    const Reference converted(list ? convert(item) : nullptr);
    if (!converted || api().PyList_Append(list.get(), converted.get()) != 0) return nullptr;
  }
  return list.release();
}

Object* source(Object* arguments) {
  const char* module = nullptr;
  parse(arguments, "s", &module);
  return api().Py_BuildValue("s", embedded_source(module));
}

Object* owner_of(Object* arguments) {
  Object* file = nullptr;
  parse(arguments, "U", &file);
  constexpr std::array kNames{"devguard", "pytorch", "framework", "library", "user"};
  const std::string path = text_of(file);
  return api().Py_BuildValue("(sN)", kNames[static_cast<int>(owner_of_python_file(path))],
                             to_python(std::string(package_of(path))));
}

Object* has_tested_pytorch(Object*) { return api().Py_BuildValue("i", int{pytorch::has_tested_pytorch()}); }

Object* frame_to_python(const python::Frame& frame) {
  const auto [column, end_line, end_column] = frame.span;
  return api().Py_BuildValue("(NNi(iii))", to_python(frame.function), to_python(frame.file), frame.line, column,
                             end_line, end_column);
}

Object* frames_of(Object* arguments) {
  PackedStack stack = 0;
  parse(arguments, "K", &stack);
  return to_list(python::frames_of(unpack(stack).python), frame_to_python);
}

Object* places_in(Object* arguments) {
  Object* file = nullptr;
  parse(arguments, "U", &file);
  return to_list(python::places_in(text_of(file)), frame_to_python);
}

Object* intern_frames(Object* arguments) {
  Object* list = nullptr;
  parse(arguments, "O", &list);
  std::vector<python::Frame> frames;
  for (Object* item : items_of(list)) {
    Object *function = nullptr, *file = nullptr;
    int line = 0;
    python::Span span;
    parse(item, "UUi(iii)", &function, &file, &line, &span.column, &span.end_line, &span.end_column);
    frames.push_back({text_of(function), text_of(file), line, false, span});
  }
  return api().Py_BuildValue("I", python::intern_frames(frames));
}

Object* block_at(Object* arguments) {
  unsigned long long base = 0;
  parse(arguments, "K", &base);
  const std::optional<Block> block = base != 0 ? pytorch::block_at(base) : std::nullopt;
  if (!block) return none();
  return api().Py_BuildValue("(IIIII)", block->origin.python, block->first_origin, block->followed_origin,
                             block->moved_at, block->sequence);
}

Object* request_at(Object* arguments) {
  PackedStack stack = 0;
  parse(arguments, "K", &stack);
  const bool is_trusted = is_on(Part::kCalls) && is_on(Part::kRequests);
  const python::Label label = is_trusted ? python::label_of(unpack(stack).python) : python::Label{};
  const auto request = std::bit_cast<Request>(label.detail);
  return api().Py_BuildValue("(ssii)", label.name.c_str(), request.device_name().c_str(), int{request.is_followed},
                             int{request.needs_the_cpu});
}

Object* is_used_on_cpu(Object* arguments) {
  PackedStack stack = 0;
  parse(arguments, "K", &stack);
  return api().Py_BuildValue("i", int{pytorch::is_used_on_cpu(unpack(stack).python)});
}

Object* parsed_call(Object*) {
  const ParsedArguments call = failed_call();
  return api().Py_BuildValue("(skkk)", call.parser != nullptr ? call.operation() : "", call.self, call.arguments,
                             call.keywords);
}

Object* where_call_failed(Object*) { return api().Py_BuildValue("I", stack_of_failed_call()); }
Object* where_default_was_set(Object*) { return api().Py_BuildValue("I", pytorch::where_default_was_set()); }
Object* where_device_was_set(Object*) { return api().Py_BuildValue("K", pack(devguard::where_device_was_set())); }
Object* where_work_was_started(Object*) { return api().Py_BuildValue("I", python::where_work_was_started()); }

Object* where_parent_initialized_cuda(Object*) {
  return api().Py_BuildValue("K", pack(devguard::where_parent_initialized_cuda().value_or(Stack{})));
}

Object* cuda_failure_was_reported(Object*) {
  return api().Py_BuildValue("i", int{devguard::cuda_failure_was_reported()});
}

Object* invalid_device_hint(Object* arguments) {
  int index = 0, visible = 0;
  parse(arguments, "ii", &index, &visible);
  return to_python(devguard::invalid_device_hint(index, visible));
}

Object* after_fork_hint(Object* arguments) {
  int is_in_loader = 0;
  parse(arguments, "p", &is_in_loader);
  return to_python(python_after_fork_hint(is_in_loader != 0));
}

Object* duplicate_gpu_hint(Object*) { return to_python(devguard::duplicate_gpu_hint(true)); }

Object* other_rank_on(Object* arguments) {
  int device = 0;
  parse(arguments, "i", &device);
  const std::optional<int> rank = devguard::other_rank_on(device);
  return rank ? api().Py_BuildValue("i", *rank) : none();
}

Object* frame_slots(Object* arguments) {
  Object* frame = nullptr;
  unsigned first = 0, count = 0;
  parse(arguments, "OII", &frame, &first, &count);
  std::vector<std::uintptr_t> slots;
  slots.reserve(count);
  for (unsigned at = 0; at < count; ++at) slots.push_back(frame_slot(python::interpreter()->layout, frame, first + at));
  return to_list(slots, [](std::uintptr_t slot) { return api().Py_BuildValue("k", slot); });
}

Object* live_object(Object* arguments) {
  const void* address = nullptr;
  Object* types = nullptr;
  parse(arguments, "kO", &address, &types);
  bool live = python::is_tracked_object(address);
  for (const Object* type : items_of(types)) live = live || python::is_object_of_type(address, type);
  return live ? api().Py_BuildValue("O", address) : none();
}

Operand to_operand(Object* tuple) {
  Object *name = nullptr, *device = nullptr, *type = nullptr;
  PackedStack origin = 0;
  int culprit = 0;
  parse(tuple, "UUUKp", &name, &device, &type, &origin, &culprit);
  return {text_of(name), text_of(device), text_of(type), unpack(origin), culprit != 0};
}

RelatedPlace to_related_place(Object* tuple) {
  Object* label = nullptr;
  PackedStack stack = 0;
  parse(tuple, "UK", &label, &stack);
  return {text_of(label), unpack(stack)};
}

Edit to_edit(Object* tuple) {
  Object *file = nullptr, *source = nullptr, *text = nullptr;
  int line = 0, column = 0, length = 0;
  parse(tuple, "UiUiiU", &file, &line, &source, &column, &length, &text);
  return {text_of(file), line, text_of(source), column, length, text_of(text)};
}

Reference field_of(Object* record, const char* name) {
  Reference value(api().PyObject_GetAttrString(record, name));
  if (!value) throw PythonError();
  return value;
}

std::string text_in(Object* record, const char* name) { return text_of(field_of(record, name).get()); }

unsigned long long number_in(Object* record, const char* name) {
  const Reference alone(api().Py_BuildValue("(N)", field_of(record, name).release()));
  if (!alone) throw PythonError();
  unsigned long long number = 0;
  parse(alone.get(), "K", &number);
  return number;
}

template <typename Convert>
auto list_in(Object* record, const char* name, Convert convert) {
  const Reference list = field_of(record, name);
  std::vector<std::invoke_result_t<Convert, Object*>> converted;
  for (Object* item : items_of(list.get())) converted.push_back(convert(item));
  return converted;
}

Fix to_fix(Object* offer) {
  return {text_in(offer, "operation"),    text_in(offer, "text"),   text_in(offer, "trust"),
          text_in(offer, "subject"),      text_in(offer, "device"), list_in(offer, "edits", to_edit),
          number_in(offer, "at_use") != 0};
}

Finding to_finding(Object* explanation) {
  Finding finding;
  finding.rule = text_in(explanation, "rule");
  finding.message = text_in(explanation, "message");
  finding.hint = text_in(explanation, "hint");
  finding.cause = text_in(explanation, "cause");
  finding.call = text_in(explanation, "call");
  finding.stack = unpack(number_in(explanation, "stack"));
  if (const Reference culprit = field_of(explanation, "culprit"); !items_of(culprit.get()).empty())
    finding.culprit = to_operand(culprit.get());
  finding.operands = list_in(explanation, "operands", to_operand);
  finding.related = list_in(explanation, "related", to_related_place);
  finding.details = list_in(explanation, "details", text_of);
  finding.fixes = list_in(explanation, "fixes", to_fix);
  finding.folded_into = static_cast<unsigned>(number_in(explanation, "folded_into"));
  finding.number_on_line = static_cast<int>(number_in(explanation, "number_on_line"));
  return finding;
}

Object* report_error(Object* arguments) {
  unsigned long long identity = 0;
  Object *key = nullptr, *explanation = nullptr;
  int unhandled = 0, pending = 0;
  parse(arguments, "KUppO", &identity, &key, &unhandled, &pending, &explanation);
  Finding finding = to_finding(explanation);
  finding.severity = unhandled != 0 ? Severity::kError : Severity::kNote;
  finding.key = text_of(key);
  finding.pending = pending != 0;
  g_any_error_was_explained = true;
  const FindingId id = report(identity, finding);
  if (id != kNoFinding && finding.pending) add_pending_error(id);
  return api().Py_BuildValue("I", id);
}

Object* report_warning(Object* arguments) {
  unsigned long long identity = 0;
  Object* explanation = nullptr;
  parse(arguments, "KO", &identity, &explanation);
  Finding finding = to_finding(explanation);
  finding.severity = Severity::kWarning;
  if (is_explaining()) test_pytorch_once();
  report(identity, finding);
  return none();
}

Object* launch_count(Object*) { return api().Py_BuildValue("K", totals().launches); }

Object* watch_storage(Object* arguments) {
  unsigned long long storage = 0;
  parse(arguments, "K", &storage);
  return api().Py_BuildValue("i", pytorch::watch_storage(storage));
}

Object* watch_failed_call(Object*) { return api().Py_BuildValue("i", watch_call(stack_of_failed_call())); }

Object* seen_by(Object* arguments) {
  int watch = 0;
  parse(arguments, "i", &watch);
  const Seen seen = pytorch::seen_by(watch);
  return api().Py_BuildValue("(Iiiiiii)", seen.computed_from_at, int{seen.was_used}, int{seen.was_updated},
                             int{seen.was_moved}, int{seen.was_moved_elsewhere}, int{seen.is_gone},
                             int{seen.has_succeeded});
}

Object* end_watch(Object* arguments) {
  int watch = 0;
  parse(arguments, "i", &watch);
  pytorch::end_watch(watch);
  return none();
}

Object* backward_pass_count(Object*) { return api().Py_BuildValue("K", pytorch::backward_pass_count()); }
Object* where_process_was_forked(Object*) { return api().Py_BuildValue("I", pytorch::where_process_was_forked()); }

Object* finding_record(Object* arguments) {
  Object* explanation = nullptr;
  parse(arguments, "O", &explanation);
  JsonObject record = log_record("finding");
  add_raw_finding(record, to_finding(explanation));
  return to_python(record.text());
}

// The full report, without logging it: empty if it is suppressed.
Object* render_record(Object* arguments) {
  Object* record = nullptr;
  parse(arguments, "U", &record);
  const std::optional<Symbolized> text = symbolize(text_of(record));
  return to_python(text && !text->suppressed ? text->line + "\n" + text->rest : "");
}

Object* record_progress(Object* arguments) {
  Object *event = nullptr, *name = nullptr;
  parse(arguments, "UU", &event, &name);
  log_progress(text_of(event), text_of(name));
  return none();
}

Object* is_pending(Object* arguments) {
  FindingId id = kNoFinding;
  parse(arguments, "I", &id);
  return api().Py_BuildValue("i", int{is_error_pending(id)});
}

Object* is_under_cli(Object*) { return api().Py_BuildValue("i", int{options().under_cli}); }

// Not every build of Python has os.memfd_create.
Object* anonymous_file(Object* arguments) {
  const char* name = nullptr;
  parse(arguments, "s", &name);
  return api().Py_BuildValue("i", memfd_create(name, MFD_CLOEXEC));
}

Object* storage_of(Object* arguments) {
  Object* tensor = nullptr;
  parse(arguments, "O", &tensor);
  return api().Py_BuildValue("k", is_tensor(tensor) ? pytorch::storage_of(tensor).address() : 0);
}

Object* call_entry(Object* arguments) {
  const char* function = nullptr;
  Object* argument = nullptr;
  parse(arguments, "sO", &function, &argument);
  Reference result = call_explainer(function, argument);
  return result ? result.release() : none();
}

Object* intercept(Object* arguments) {
  Object* function = nullptr;
  parse(arguments, "O", &function);
  pytorch::intercept(function);
  return none();
}

Object* watch_results(Object* arguments) {
  Object* function = nullptr;
  parse(arguments, "O", &function);
  pytorch::watch_results(function);
  return none();
}

Object* tries_fixes(Object*) { return api().Py_BuildValue("i", int{options().tries_fixes}); }

Object* count_repeat(Object* arguments) {
  unsigned long long identity = 0;
  parse(arguments, "K", &identity);
  return api().Py_BuildValue("I", devguard::count_repeat(identity));
}

Object* halts(Object*) { return api().Py_BuildValue("i", int{options().halt}); }

Object* keeps_going(Object*) { return api().Py_BuildValue("i", int{options().keep_going}); }

Object* mark_pending(Object* arguments) {
  FindingId id = kNoFinding;
  parse(arguments, "I", &id);
  set_pending(id, true);
  add_pending_error(id);
  return none();
}

Object* escalate(Object* arguments) {
  FindingId id = kNoFinding;
  parse(arguments, "I", &id);
  devguard::escalate(id);
  return none();
}

template <void (*kTakeText)(std::string_view) noexcept>
Object* pass_text(Object* arguments) {
  Object* text = nullptr;
  parse(arguments, "U", &text);
  kTakeText(text_of(text));
  return none();
}

template <Object* (*kFunction)(Object*)>
Object* without_throwing(Object*, Object* arguments) noexcept {
  try {
    return kFunction(arguments);
  } catch (const PythonError&) {
    return nullptr;
  } catch (const std::bad_alloc&) {
    return api().PyErr_NoMemory();
  }
}

template <Object* (*kFunction)(Object*)>
constexpr python::MethodDefinition define(const char* name) {
  return {name, without_throwing<kFunction>, python::kTakesTuple, nullptr};
}

constexpr python::MethodDefinition kFunctions[] = {
    define<source>("source"),
    define<owner_of>("owner_of"),
    define<has_tested_pytorch>("has_tested_pytorch"),
    define<frames_of>("frames_of"),
    define<intern_frames>("intern_frames"),
    define<block_at>("block_at"),
    define<request_at>("request_at"),
    define<is_used_on_cpu>("is_used_on_cpu"),
    define<parsed_call>("parsed_call"),
    define<where_call_failed>("where_call_failed"),
    define<where_default_was_set>("where_default_was_set"),
    define<where_device_was_set>("where_device_was_set"),
    define<where_work_was_started>("where_work_was_started"),
    define<where_parent_initialized_cuda>("where_parent_initialized_cuda"),
    define<cuda_failure_was_reported>("cuda_failure_was_reported"),
    define<invalid_device_hint>("invalid_device_hint"),
    define<duplicate_gpu_hint>("duplicate_gpu_hint"),
    define<other_rank_on>("other_rank_on"),
    define<frame_slots>("frame_slots"),
    define<live_object>("live_object"),
    define<report_error>("report_error"),
    define<report_warning>("report_warning"),
    define<launch_count>("launch_count"),
    define<watch_storage>("watch_storage"),
    define<watch_failed_call>("watch_failed_call"),
    define<seen_by>("seen_by"),
    define<end_watch>("end_watch"),
    define<backward_pass_count>("backward_pass_count"),
    define<where_process_was_forked>("where_process_was_forked"),
    define<places_in>("places_in"),
    define<count_repeat>("count_repeat"),
    define<mark_pending>("mark_pending"),
    define<halts>("halts"),
    define<keeps_going>("keeps_going"),
    define<intercept>("intercept"),
    define<watch_results>("watch_results"),
    define<tries_fixes>("tries_fixes"),
    define<finding_record>("finding_record"),
    define<render_record>("render_record"),
    define<record_progress>("record_progress"),
    define<after_fork_hint>("after_fork_hint"),
    define<is_pending>("is_pending"),
    define<is_under_cli>("is_under_cli"),
    define<anonymous_file>("anonymous_file"),
    define<storage_of>("storage_of"),
    define<call_entry>("call_entry"),
    define<escalate>("escalate"),
    define<pass_text<report_unhandled>>("report_unhandled"),
    define<pass_text<notice>>("notice"),
    define<pass_text<describe_provocation>>("describe_provocation"),
};

}  // namespace

Reference make_native_module() noexcept {
  Reference functions(api().Py_BuildValue("{}"));
  for (const python::MethodDefinition& definition : kFunctions) {
    const Reference function(functions ? api().PyCFunction_NewEx(&definition, nullptr, nullptr) : nullptr);
    if (!function || api().PyDict_SetItemString(functions.get(), definition.name, function.get()) != 0) return nullptr;
  }
  return functions;
}

}  // namespace devguard::pytorch
