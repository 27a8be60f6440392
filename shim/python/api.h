// The part of CPython's C API that the shim calls, bound at run time. Every function needs the GIL.
// In a free-threaded build that means a thread that is attached to the interpreter, and keeps no other thread out.
#pragma once

#include <cstddef>
#include <memory>

#include "shim/python/interpreter.h"

namespace devguard::python {

using Method = Object* (*)(Object* self, Object* arguments);

// PyMethodDef.
struct MethodDefinition {
  const char* name;
  Method function;
  int flags;
  const char* documentation;
};
inline constexpr int kTakesTuple = 1;
inline constexpr int kTakesNothing = 4;

// clang-format off
#define DEVGUARD_PYTHON_API(X)                                                          \
  X(Py_AddPendingCall,         int,     (int (*)(void*), void*))                        \
  X(Py_BuildValue,             Object*, (const char*, ...))                             \
  X(Py_CompileStringExFlags,   Object*, (const char*, const char*, int, void*, int))    \
  X(Py_DecRef,                 void,    (Object*))                                      \
  X(Py_IsInitialized,          int,     ())                                             \
  X(Py_MakePendingCalls,       int,     ())                                             \
  X(PyArg_ParseTuple,          int,     (Object*, const char*, ...))                    \
  X(PyCFunction_NewEx,         Object*, (const MethodDefinition*, Object*, Object*))    \
  X(PyCallable_Check,          int,     (Object*))                                      \
  X(PyCapsule_GetPointer,      void*,   (Object*, const char*))                         \
  X(PyCapsule_New,             Object*, (void*, const char*, void (*)(Object*)))        \
  X(PyDict_GetItemString,      Object*, (Object*, const char*))                         \
  X(PyDict_Next,               int,     (Object*, std::ptrdiff_t*, Object**, Object**)) \
  X(PyDict_SetItemString,      int,     (Object*, const char*, Object*))                \
  X(PyErr_Clear,               void,    ())                                             \
  X(PyErr_GivenExceptionMatches, int,   (Object*, Object*))                             \
  X(PyErr_Fetch,               void,    (Object**, Object**, Object**))                 \
  X(PyErr_NoMemory,            Object*, ())                                             \
  X(PyErr_NormalizeException,  void,    (Object**, Object**, Object**))                 \
  X(PyErr_Restore,             void,    (Object*, Object*, Object*))                    \
  X(PyErr_SetObject,           void,    (Object*, Object*))                             \
  X(PyEval_EvalCode,           Object*, (Object*, Object*, Object*))                    \
  X(PyEval_GetFrame,           Object*, ())                                             \
  X(PyEval_RestoreThread,      void,    (void*))                                        \
  X(PyEval_SaveThread,         void*,   ())                                             \
  X(PyException_SetTraceback,  int,     (Object*, Object*))                             \
  X(PyGILState_Check,          int,     ())                                             \
  X(PyGILState_Ensure,         int,     ())                                             \
  X(PyGILState_Release,        void,    (int))                                          \
  X(PyImport_GetModuleDict,    Object*, ())                                             \
  X(PyImport_ImportModule,     Object*, (const char*))                                  \
  X(PyList_Append,             int,     (Object*, Object*))                             \
  X(PyLong_AsLongAndOverflow,  long,    (Object*, int*))                                \
  X(PyObject_Call,             Object*, (Object*, Object*, Object*))                    \
  X(PyObject_CallFunction,     Object*, (Object*, const char*, ...))                    \
  X(PyObject_CallMethod,       Object*, (Object*, const char*, const char*, ...))       \
  X(PyObject_GetAttrString,    Object*, (Object*, const char*))                         \
  X(PyObject_IsTrue,           int,     (Object*))                                      \
  X(PyObject_Repr,             Object*, (Object*))                                      \
  X(PySys_GetObject,           Object*, (const char*))                                  \
  X(PyThreadState_Get,         void*,   ())                                             \
  X(PyThreadState_GetDict,     Object*, ())                                             \
  X(PyUnicode_DecodeFSDefault, Object*, (const char*))
// clang-format on

struct Api {
#define DEVGUARD_DECLARE(name, result, parameters) result(*name) parameters;  // NOLINT(bugprone-macro-parentheses)
  DEVGUARD_PYTHON_API(DEVGUARD_DECLARE)
#undef DEVGUARD_DECLARE
  // These may be null before 3.11.
  void (*PyThreadState_EnterTracing)(void*);
  void (*PyThreadState_LeaveTracing)(void*);
  int (*PyGC_Disable)();
  int (*PyGC_Enable)();
  Object* (*PyFrame_GetBack)(Object*);
};

// Whether a supported interpreter has started, and is not shutting down. Needs no GIL.
bool python_is_running() noexcept;

// Whether this thread holds the GIL of a supported interpreter that is not shutting down.
bool can_call_python() noexcept;

// Only after one of those has said yes.
const Api& api() noexcept;

struct Release {
  void operator()(Object* object) const noexcept { api().Py_DecRef(object); }
};
using Reference = std::unique_ptr<Object, Release>;

// These give null, and leave no exception set, for what does not exist. Neither imports anything.
Object* loaded_module(const char* name) noexcept;
Reference attribute(Object* object, const char* name) noexcept;

// Replaces a type's C function behind a special method such as `__init__`. Subclasses made later inherit the
// replacement. Does nothing unless `original` is what the slot holds.
void replace_slot(Object* type, void*& slot, const char* method_name, void* original, void* replacement) noexcept;

// atexit.register, and os.register_at_fork for the child. They leave no exception set.
bool call_at_exit(const MethodDefinition& function) noexcept;
void call_after_fork(const MethodDefinition& function) noexcept;

// Clears the current exception and gives it, with its traceback. Null if there is none.
Reference take_exception() noexcept;

// Raises the exception in the main thread, at the next instruction where a signal's handler could have.
void raise_later(Reference exception) noexcept;

// Sets the current exception aside, and puts it back in place of any that is raised meanwhile.
class SavedException {
 public:
  SavedException() noexcept { api().PyErr_Fetch(&type_, &value_, &traceback_); }
  ~SavedException() { api().PyErr_Restore(type_, value_, traceback_); }
  SavedException(const SavedException&) = delete;
  SavedException& operator=(const SavedException&) = delete;

 private:
  Object* type_ = nullptr;
  Object* value_ = nullptr;
  Object* traceback_ = nullptr;
};

}  // namespace devguard::python
