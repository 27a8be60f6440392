#include "shim/python/api.h"

#include <atomic>
#include <mutex>

#include "shim/base/lock.h"
#include "shim/base/symbols.h"
#include "shim/output/notices.h"
#include "shim/python/objects.h"

namespace devguard::python {
namespace {

enum class Binding { kNotTried, kComplete, kIncomplete };

constexpr int kWrapperFunction = 48;  // PyWrapperDescrObject::d_wrapped

constinit Lock g_lock;
constinit Api g_api{};
constinit std::atomic<Binding> g_binding{Binding::kNotTried};

void bind_api() {
  Api found{};
  bool complete = true;
#define DEVGUARD_FIND(name) (found.name = reinterpret_cast<decltype(found.name)>(find_symbol(#name)))
#define DEVGUARD_REQUIRE(name, result, parameters) complete &= DEVGUARD_FIND(name) != nullptr;
  DEVGUARD_PYTHON_API(DEVGUARD_REQUIRE)
  DEVGUARD_FIND(PyThreadState_EnterTracing);
  DEVGUARD_FIND(PyThreadState_LeaveTracing);
  const bool has_newer = DEVGUARD_FIND(PyGC_Disable) && DEVGUARD_FIND(PyGC_Enable) && DEVGUARD_FIND(PyFrame_GetBack);
  complete &= has_newer || interpreter()->layout.minor_version < 11;
  if (!complete) notice("this Python hides part of its C API: explanations of PyTorch's errors are switched off");
  const std::lock_guard guard(g_lock);
  if (g_binding.load() != Binding::kNotTried) return;
  g_api = found;
  g_binding.store(complete ? Binding::kComplete : Binding::kIncomplete);
}

}  // namespace

bool python_is_running() noexcept {
  const Interpreter* python = interpreter();
  if (python == nullptr) return false;
  if (g_binding.load() == Binding::kNotTried) bind_api();
  return g_binding.load() == Binding::kComplete && g_api.Py_IsInitialized() != 0 && python->is_finalizing() == 0;
}

bool can_call_python() noexcept {
  return python_is_running() && interpreter()->thread_state() != nullptr && g_api.PyGILState_Check() != 0;
}

const Api& api() noexcept { return g_api; }

Object* loaded_module(const char* name) noexcept {
  return g_api.PyDict_GetItemString(g_api.PyImport_GetModuleDict(), name);
}

Reference attribute(Object* object, const char* name) noexcept {
  if (object == nullptr) return nullptr;
  Reference value(g_api.PyObject_GetAttrString(object, name));
  if (!value) g_api.PyErr_Clear();
  return value;
}

bool call_at_exit(const MethodDefinition& function) noexcept {
  const SavedException saved;
  const Reference atexit(g_api.PyImport_ImportModule("atexit"));
  const Reference callback(atexit ? g_api.PyCFunction_NewEx(&function, nullptr, nullptr) : nullptr);
  return callback && Reference(g_api.PyObject_CallMethod(atexit.get(), "register", "(O)", callback.get()));
}

void call_after_fork(const MethodDefinition& function) noexcept {
  const SavedException saved;
  const Reference add = attribute(loaded_module("posix"), "register_at_fork");
  const Reference arguments(g_api.Py_BuildValue("()"));
  const Reference keywords(
      g_api.Py_BuildValue("{sN}", "after_in_child", g_api.PyCFunction_NewEx(&function, nullptr, nullptr)));
  if (add && arguments && keywords) g_api.Py_DecRef(g_api.PyObject_Call(add.get(), arguments.get(), keywords.get()));
}

Reference take_exception() noexcept {
  Object *type = nullptr, *value = nullptr, *traceback = nullptr;
  g_api.PyErr_Fetch(&type, &value, &traceback);
  g_api.PyErr_NormalizeException(&type, &value, &traceback);
  const Reference owned_type(type), owned_traceback(traceback);
  if (traceback != nullptr) g_api.PyException_SetTraceback(value, traceback);
  return Reference(value);
}

void raise_later(Reference exception) noexcept {
  const auto raise = [](void* pending) {
    const Reference owned(static_cast<Object*>(pending));
    g_api.PyErr_SetObject(type_of(owned.get()), owned.get());
    return -1;
  };
  g_api.Py_AddPendingCall(raise, exception.release());
}

void replace_slot(Object* type, void*& slot, const char* method_name, void* original, void* replacement) noexcept {
  if (slot != original) return;
  slot = replacement;
  // A new class takes its slots from the method that it inherits, not from its base's slot.
  const Reference method = attribute(type, method_name);
  if (!method || type_name_of(method.get()) != "wrapper_descriptor") return;
  void*& wrapped = python::member_slot<void*>(method.get(), kWrapperFunction);
  if (wrapped == original) wrapped = replacement;
}

}  // namespace devguard::python
