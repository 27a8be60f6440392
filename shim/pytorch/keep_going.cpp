// Python ends a daemon thread by unwinding it, so the frames around PyTorch's functions have no destructor.
#include "shim/pytorch/keep_going.h"

#include <utility>

#include "shim/output/notices.h"
#include "shim/python/api.h"
#include "shim/python/objects.h"
#include "shim/pytorch/explainer.h"
#include "shim/pytorch/pending_errors.h"
#include "shim/report/provocation.h"
#include "tools/schema/processor/processor.h"

// A native function is not told which it is, so each gets a thunk that adds its index as a fourth argument.
asm(R"(
  .pushsection .text
  .p2align 4
  .globl devguard_intercept_thunks
  .hidden devguard_intercept_thunks
devguard_intercept_thunks:
  .set index, 0
  .rept 3072
    devguard_jump_with_fourth_argument devguard_call_intercepted, index
    .p2align 4
    .set index, index + 1
  .endr
  .popsection
)");

extern "C" [[gnu::visibility("hidden")]] char devguard_intercept_thunks[];

namespace devguard::pytorch {
namespace {

using python::api;
using python::field;
using python::member;
using python::Object;
using python::Reference;
using AnyMethod = Object* (*)(Object* self, Object* arguments, Object* keywords);
using Assignment = int (*)(Object* self, Object* index, Object* value);

constexpr std::size_t kMaxIntercepted = 3072;
constexpr std::size_t kThunkSize = 16;
constexpr int kDescriptorDefinition = 40;  // PyMethodDescrObject::d_method
constexpr int kTakesKeywords = 2;
constexpr int kTakesOne = 8;
constexpr int kIsStatic = 32;

struct Intercepted {
  AnyMethod original;
  Object* function;
  int flags;
  bool is_method;
  bool is_watched = false;  // For its results, and not for its failures.
};

// These are set while PyTorch is imported.
constinit Intercepted g_intercepted[kMaxIntercepted]{};
constinit std::size_t g_intercepted_count = 0;
constinit Intercepted g_assignment{};

// Gives the repaired call's result, or null with an exception set. It takes the reference to `arguments`.
[[gnu::cold, gnu::noinline]] Object* repair(const Intercepted& intercepted, Object* self, Object* arguments,
                                            Object* keywords) {
  Object* exception = python::take_exception().release();
  Object* receiver = intercepted.is_method ? api().Py_BuildValue("(O)", self) : api().Py_BuildValue("()");
  Object* named = keywords != nullptr ? api().Py_BuildValue("O", keywords) : api().Py_BuildValue("{}");
  Object* failure = api().Py_BuildValue("(ONNNO)", intercepted.function, receiver, arguments, named, exception);
  Object* retry = failure != nullptr ? call_explainer("call_failed", failure).release() : nullptr;
  const bool is_retried = retry != nullptr && api().PyCallable_Check(retry) != 0;
  Object* results = is_retried ? api().PyObject_CallFunction(retry, nullptr) : api().Py_BuildValue("()");
  Object* result = nullptr;
  if (results != nullptr) {
    const auto items = python::items_of(python::interpreter()->layout, results);
    if (items.empty()) api().PyErr_SetObject(python::type_of(exception), exception);
    if (!items.empty()) result = api().Py_BuildValue("O", items.front());
  }
  for (Object* owned : {exception, failure, retry, results}) api().Py_DecRef(owned);
  return result;
}

// Programs raise and catch many errors that have nothing to do with devices.
bool may_be_repaired() {
  return !is_explaining() && python::can_call_python() && (g_any_error_was_explained.load() || is_provoked());
}

int assign_subscript(Object* self, Object* index, Object* value) {
  const int status = reinterpret_cast<Assignment>(reinterpret_cast<void*>(g_assignment.original))(self, index, value);
  if (status == 0 || value == nullptr || !may_be_repaired()) return status;
  Object* result = repair(g_assignment, self, api().Py_BuildValue("(OO)", index, value), nullptr);
  api().Py_DecRef(result);
  return result != nullptr ? 0 : -1;
}

void* thunk_for(const Intercepted& intercepted) {
  if (g_intercepted_count == kMaxIntercepted) {
    notice("this PyTorch has more functions than --keep-going can follow, so some calls are not repaired");
    return reinterpret_cast<void*>(intercepted.original);
  }
  g_intercepted[g_intercepted_count] = intercepted;
  return devguard_intercept_thunks + kThunkSize * g_intercepted_count++;
}

// `make` takes the slot's function with the method that stands for it, and gives the replacement.
template <typename Make>
void intercept_slot(Object* tensor_class, int offset, const char* name, Make make) {
  auto* native_class = member<Object*>(tensor_class, python::kTypeBase);
  const void* mapping = member<void*>(native_class, python::kTypeMapping);
  if (mapping == nullptr) return;
  const auto original = field<AnyMethod>(mapping, offset);
  Object* method = python::attribute(native_class, name).release();
  if (method == nullptr) return;
  void* replacement = make(Intercepted{original, method, kTakesOne, true});
  for (Object* type : {native_class, tensor_class}) {
    python::replace_slot(type, python::slot<void*>(member<void*>(type, python::kTypeMapping), offset), name,
                         reinterpret_cast<void*>(original), replacement);
  }
}

void put_thunk_before(Object* function, bool is_watched) {
  const bool is_method = python::type_name_of(function) == "method_descriptor";
  if (!is_method && python::type_name_of(function) != "builtin_function_or_method") return;
  auto* definition =
      member<python::MethodDefinition*>(function, is_method ? kDescriptorDefinition : python::kFunctionDefinition);
  const int flags = definition->flags & ~kIsStatic;
  const bool takes_three =
      (flags & ~kTakesKeywords) == python::kTakesTuple || flags == python::kTakesNothing || flags == kTakesOne;
  // __new__ is Python's own function, which all classes share.
  if (!takes_three || std::string_view(definition->name) == "__new__") return;
  void*& original = python::slot<void*>(definition, offsetof(python::MethodDefinition, function));
  original = thunk_for(
      {reinterpret_cast<AnyMethod>(original), api().Py_BuildValue("O", function), flags, is_method, is_watched});
}

// For torch.Tensor(data, device=gpu). Python wants a class and its native base to have the same function there.
void intercept_constructor(Object* tensor_class) {
  auto* native_class = member<Object*>(tensor_class, python::kTypeBase);
  const auto original = member<AnyMethod>(native_class, python::kTypeNew);
  Object* method = python::attribute(native_class, "__new__").release();
  if (method == nullptr || member<AnyMethod>(tensor_class, python::kTypeNew) != original) return;
  void* thunk = thunk_for({original, method, python::kTakesTuple | kTakesKeywords, true});
  for (Object* type : {native_class, tensor_class}) python::member_slot<void*>(type, python::kTypeNew) = thunk;
}

}  // namespace

extern "C" [[gnu::used]] Object* devguard_call_intercepted(Object* self, Object* given, Object* keywords,
                                                           unsigned index) {
  const Intercepted& intercepted = g_intercepted[index];
  Object* result = intercepted.original(self, given, keywords);
  if (intercepted.is_watched && result != nullptr && !is_explaining() && python::can_call_python()) [[unlikely]]
    call_explainer("value_read", result);
  if (result != nullptr || intercepted.is_watched || !may_be_repaired()) [[likely]]
    return result;
  const char* format = intercepted.flags == python::kTakesNothing ? "()" : intercepted.flags == kTakesOne ? "(O)" : "O";
  const bool has_keywords = (intercepted.flags & kTakesKeywords) != 0;
  return repair(intercepted, self, api().Py_BuildValue(format, given), has_keywords ? keywords : nullptr);
}

void intercept(Object* function) noexcept { put_thunk_before(function, false); }

void watch_results(Object* function) noexcept { put_thunk_before(function, true); }

void start_keeping_going(Object* tensor_class) noexcept {
  intercept_constructor(tensor_class);
  intercept_slot(tensor_class, python::kMappingSubscript, "__getitem__", thunk_for);
  intercept_slot(tensor_class, python::kMappingAssignment, "__setitem__", [](const Intercepted& intercepted) {
    g_assignment = intercepted;
    return reinterpret_cast<void*>(assign_subscript);
  });
  call_explainer("start_keeping_going", tensor_class);
}

}  // namespace devguard::pytorch
