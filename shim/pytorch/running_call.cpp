#include "shim/pytorch/running_call.h"

#include <algorithm>
#include <atomic>
#include <string_view>
#include <utility>

#include "shim/base/hot_data.h"
#include "shim/python/api.h"
#include "shim/python/frame_walk.h"
#include "shim/python/lasting_frame.h"
#include "shim/python/objects.h"
#include "shim/pytorch/explainer.h"
#include "shim/pytorch/origins.h"
#include "shim/pytorch/pending_errors.h"
#include "shim/pytorch/silent_faults.h"
#include "shim/pytorch/tensor_memory.h"
#include "shim/tensors/parts.h"

namespace devguard::pytorch {
namespace {

using python::field;
using python::member;
using python::Object;
using namespace std::string_view_literals;

// Takes as many arguments as any method does. One that takes fewer ignores the rest.
using AnyMethod = Object* (*)(Object* self, Object* arguments, Object* keywords);

// A call's arguments may be gone by the next allocation, so only addresses are kept, with the frame and instruction
// that they hold for. There are several because modes call operators in the midst of others.
struct Record {
  const void* frame;
  std::uint64_t position;
  std::uint64_t time;
  RunningCall call;
  ParsedArguments arguments;
};

struct ThreadCalls {
  Object* method_self;
  const char* method_name;
  std::uint64_t clock;
  std::uint32_t latest;
  std::uint32_t count;
  Record records[6];
  ParsedArguments failed;
  python::StackId failed_at;
};

struct Method {
  AnyMethod function;
  const char* name;
};

constexpr int kFramesOfNestedModes = 10;
constexpr std::uint32_t kCallsBetweenLooks = 4096;
constexpr std::size_t kMaxMethods = 256;

// These decide the device even where they are given a tensor and no device. "new" is torch.Tensor(...) and its kin.
constexpr std::array kAlwaysPlacing{"tensor"sv, "new"sv, "pin_memory"sv};
constexpr std::array kMoves{"to"sv, "cuda"sv, "cpu"sv};
constexpr std::array kOthersWorthReading{"type"sv, "type_as"sv, "numpy"sv};

constinit thread_local ThreadCalls t_calls{};
DEVGUARD_HOT_DATA constinit std::atomic<bool> g_has_looked_at_a_name{false};
constinit Method g_methods[kMaxMethods]{};
constinit Method g_subscript{nullptr, "indexing"};

// Most operators are told from those above by two letters.
bool may_be_worth_reading(const char* operation) {
  const auto has = [=](const auto& names) {
    return std::ranges::any_of(names, [=](auto name) { return operation[0] == name[0] && operation[1] == name[1]; });
  };
  return has(kAlwaysPlacing) || has(kMoves) || has(kOthersWorthReading);
}

struct FirstTensors {
  const Object* first = nullptr;
  const Object* second = nullptr;

  void add(const Object* tensor) { (first == nullptr ? first : second) = tensor; }
};

// As in cat([so_far, latest]), where the first may be empty.
[[gnu::noinline]] void add_ends_of_sequence(FirstTensors& found, const python::Layout& layout, Object* sequence) {
  const auto items = python::items_of(layout, sequence);
  if (items.empty() || !is_tensor(items.front())) return;
  found.add(items.front());
  if (found.second == nullptr && is_tensor(items.back())) found.add(items.back());
}

FirstTensors first_tensors(const python::Layout& layout, Object* self, Object* arguments) {
  FirstTensors found;
  const auto rest = arguments != nullptr ? python::items_of_tuple(layout, arguments) : std::span<Object* const>{};
  auto next = rest.begin();
  for (Object* object = self;; object = *next++) {
    if (object != nullptr && is_tensor(object)) {
      found.add(object);
    } else if (object != nullptr && python::is_sequence(object)) [[unlikely]] {
      add_ends_of_sequence(found, layout, object);
    }
    if (next == rest.end() || found.second != nullptr) return found;
  }
}

// The frame's own record, or else the oldest.
[[gnu::hot, gnu::noinline]] void switch_to_record_for(ThreadCalls& calls, const void* frame) {
  Record* chosen = calls.records;
  for (Record& record : calls.records) {
    if (record.frame == frame || record.time < chosen->time) chosen = &record;
    if (record.frame == frame) break;
  }
  calls.latest = chosen - calls.records;
  chosen->frame = frame;
  chosen->time = ++calls.clock;
}

// The record of the nearest frame, from this one outwards, that is still in the call that it recorded.
[[gnu::noinline]] const Record* record_from(const python::Layout& layout, const void* frame, int frames) {
  for (; frame != nullptr && frames > 0; frame = caller_of(layout, frame), --frames) {
    for (const Record& record : t_calls.records) {
      if (record.frame == frame && record.position == python::position_of(layout, frame)) return &record;
    }
  }
  return nullptr;
}

[[gnu::noinline]] void read_placing(const python::Layout& layout, Record& record, const Object* first) {
  const bool has_tensor = first != nullptr;
  const ParsedArguments& parsed = record.arguments;
  const std::string_view operation = parsed.operation();
  RunningCall& call = record.call;
  const ReadArguments read = read_request(operation, parsed.arguments, parsed.keywords);
  if (!has_tensor && read.tensor != nullptr) call.inputs[0] = storage_of(read.tensor).address();
  if (operation == "numpy" && !is_explaining()) note_use_on_cpu({call.inputs[0], 0});
  const bool has_device = read.request.asked != Request::Asked::kNoDevice;
  const bool is_constructor = !has_tensor && read.tensor == nullptr;
  if (operation.empty() || !(has_device || is_constructor || std::ranges::count(kAlwaysPlacing, operation) != 0))
    return;
  const std::uintptr_t receiver = call.inputs[0];
  const bool is_move = receiver != 0 && has_device && std::ranges::count(kMoves, operation) != 0;
  // A function mode is passing the call on, and may have added a device, as set_default_device does.
  const Record* outer = record_from(layout, caller_of(layout, record.frame), kFramesOfNestedModes);
  if (outer != nullptr && outer->call.placing_operation == operation.data()) {
    call = outer->call;
    // A wrapper, such as a quantized weight, passes its move on to the tensors inside it.
    if (is_move && receiver != call.inputs[1]) record_move(receiver, call);
    return;
  }
  call = {{operation == "pin_memory" ? receiver : read.followed, receiver}, operation.data(), read.request};
  if (!is_move) return;
  const python::StackId stack = record_move(receiver, call);
  const bool is_to_gpu =
      read.request.asked == Request::Asked::kCurrentGpu || read.request.asked == Request::Asked::kGpu;
  if (is_to_gpu && g_is_watching) show_watches_a_move(receiver, stack);
  if (!is_to_gpu || !has_tensor || !storage_of(first).is_on_cpu()) return;
  // Python may make calls of its own meanwhile.
  const Record kept = record;
  note_upload(stack, const_cast<Object*>(first));
  switch_to_record_for(t_calls, kept.frame);
  t_calls.records[t_calls.latest] = kept;
}

[[gnu::hot, gnu::noinline]] Object* call_on(const Method& method, Object* self, Object* arguments, Object* keywords) {
  if (any_copy_is_unfinished.load(std::memory_order_relaxed)) [[unlikely]]
    note_cpu_call(method.name, self, nullptr);
  Object* outer = std::exchange(t_calls.method_self, self);
  t_calls.method_name = method.name;
  Object* result = method.function(self, arguments, keywords);
  t_calls.method_self = outer;
  return result;
}

template <std::size_t kIndex>
Object* call_method(Object* self, Object* arguments, Object* keywords) {
  return call_on(g_methods[kIndex], self, arguments, keywords);
}

Object* call_subscript(Object* self, Object* index) { return call_on(g_subscript, self, index, nullptr); }

bool hides_its_tensor(const python::MethodDefinition& method) {
  // Optimizers and modules call these for every parameter and layer.
  constexpr std::array<std::string_view, 7> kMakeNoTensor{
      "dim", "numel", "data_ptr", "element_size", "is_complex", "is_floating_point", "get_device"};
  if (method.flags != python::kTakesNothing) return method.name == "new"sv || method.name == "new_tensor"sv;
  return std::ranges::count(kMakeNoTensor, method.name) == 0;
}

template <std::size_t... kIndices>
AnyMethod method_stand_in(std::size_t index, std::index_sequence<kIndices...>) {
  AnyMethod found = nullptr;
  ((found = index == kIndices ? call_method<kIndices> : found), ...);
  return found;
}

[[gnu::cold, gnu::noinline]] void make_later_calls_cheaper() {
  python::remember_thread_state();
  python::look_for_lasting_frame();
}

[[gnu::cold, gnu::noinline]] void look_at_first_name(const char* name) {
  if (!python::is_readable(name)) switch_off(Part::kCalls, "where a parser keeps its name");
  g_has_looked_at_a_name = true;
}

}  // namespace

const char* ParsedArguments::operation() const noexcept {
  const char* name = field<const char*>(parser, relied::kParserName);
  if (!g_has_looked_at_a_name.load(std::memory_order_acquire)) look_at_first_name(name);
  return is_on(Part::kCalls) ? name : "";
}

void watch_tensor_methods(Object* tensor_class) noexcept {
  auto* native_class = member<Object*>(tensor_class, python::kTypeBase);
  std::size_t count = 0;
  auto* method = member<python::MethodDefinition*>(native_class, python::kTypeMethods);
  for (; method != nullptr && method->name != nullptr && count < kMaxMethods; ++method) {
    if (!hides_its_tensor(*method)) continue;
    AnyMethod& function = python::slot<AnyMethod>(method, offsetof(python::MethodDefinition, function));
    g_methods[count] = {function, method->name};
    function = method_stand_in(count, std::make_index_sequence<kMaxMethods>());
    ++count;
  }
  if (count == 0) switch_off(Part::kMethods, "the methods of Tensor's base class");
  for (Object* type : {native_class, tensor_class}) {
    void* mapping = member<void*>(type, python::kTypeMapping);
    if (mapping == nullptr) return switch_off(Part::kMethods, "indexing");
    if (g_subscript.function == nullptr) g_subscript.function = field<AnyMethod>(mapping, python::kMappingSubscript);
    if (g_subscript.function == nullptr) return switch_off(Part::kMethods, "indexing");
    python::replace_slot(type, python::slot<void*>(mapping, python::kMappingSubscript), "__getitem__",
                         reinterpret_cast<void*>(g_subscript.function), reinterpret_cast<void*>(call_subscript));
  }
}

[[gnu::hot]] void note_parsed_call(const ParsedArguments& parsed) noexcept {
  const python::Interpreter* python = python::interpreter();
  const void* frame = python != nullptr ? python::innermost_frame(*python) : nullptr;
  if (frame == nullptr) [[unlikely]]
    return;
  note_operator_ran();
  ThreadCalls& calls = t_calls;
  if (++calls.count % kCallsBetweenLooks == 0) make_later_calls_cheaper();
  if (calls.records[calls.latest].frame != frame) switch_to_record_for(calls, frame);
  Record& record = calls.records[calls.latest];
  record.position = python::position_of(python->layout, frame);
  record.arguments = parsed;
  const auto [first, second] = first_tensors(python->layout, parsed.self, parsed.arguments);
  const Storage storage = first != nullptr ? storage_of(first) : Storage();
  record.call.inputs = {storage.address(), second != nullptr ? storage_of(second).address() : 0};
  record.call.placing_operation = nullptr;
  if (second != nullptr && storage && storage.is_on_cpu()) [[unlikely]]
    note_use_on_cpu(record.call.inputs);
  if (g_is_watching.load(std::memory_order_relaxed)) [[unlikely]]
    note_watched_call(frame, parsed.operation(), record.call.inputs);
  if (first == nullptr || parsed.keywords != nullptr || may_be_worth_reading(parsed.operation())) [[unlikely]]
    read_placing(python->layout, record, first);
  // Last, since it may run Python, whose own calls could take the record.
  if (first != nullptr && any_copy_is_unfinished.load(std::memory_order_relaxed)) [[unlikely]]
    note_cpu_call(parsed.operation(), first, second);
}

[[gnu::hot]] RunningCall running_call(const python::Layout& layout, const void* frame) noexcept {
  const ThreadCalls& calls = t_calls;
  if (calls.method_self != nullptr && is_on(Part::kMethods)) [[unlikely]]
    return {{storage_of(calls.method_self).address(), 0}};
  const Record& latest = calls.records[calls.latest];
  if (latest.frame == frame && latest.position == python::position_of(layout, frame)) [[likely]]
    return latest.call;
  const Record* outer = record_from(layout, frame, kFramesOfNestedModes);
  return outer != nullptr ? outer->call : RunningCall{};
}

std::uint64_t place_of_call(const python::Layout& layout, const void* frame) noexcept {
  if (const Record* record = record_from(layout, frame, kFramesOfNestedModes)) frame = record->frame;
  return frame != nullptr ? reinterpret_cast<std::uintptr_t>(frame) * 31 + python::position_of(layout, frame) : 0;
}

const char* running_operation(const python::Layout& layout, const void* frame) noexcept {
  if (t_calls.method_self != nullptr) return t_calls.method_name;
  const Record* record = record_from(layout, frame, kFramesOfNestedModes);
  return record != nullptr ? record->arguments.operation() : "";
}

void note_call_failed() noexcept {
  const python::Interpreter& python = *python::interpreter();
  const Record* running = record_from(python.layout, python::innermost_frame(python), kFramesOfNestedModes);
  t_calls.failed = running != nullptr ? running->arguments : ParsedArguments{};
  t_calls.failed_at = running != nullptr ? python::capture_stack_from(python, running->frame) : python::kNoStack;
  show_watches_a_failure(t_calls.failed_at);
}

ParsedArguments failed_call() noexcept {
  return is_on(Part::kCalls) && is_on(Part::kErrors) ? t_calls.failed : ParsedArguments{};
}
python::StackId stack_of_failed_call() noexcept { return t_calls.failed_at; }

}  // namespace devguard::pytorch
