#include "shim/python/thread_starts.h"

#include <pthread.h>

#include <atomic>
#include <bit>
#include <new>
#include <optional>

#include "shim/base/hash.h"
#include "shim/python/api.h"
#include "shim/python/objects.h"

namespace devguard::python {
namespace {

// As many arguments as any convention has. CPython may end a daemon thread inside one, so these are not noexcept.
using AnyFunction = Object* (*)(Object* self, void*, void*, void*, void*);

constexpr int kTakesVectorAndKeywords = 0x82;

// An entry holds a key's hash above a stack's id. A newer key may take an older one's place.
class Starts {
 public:
  void set(std::uintptr_t key, StackId stack) { entry(key) = tag(key) | stack; }

  StackId find(std::uintptr_t key) {
    const std::uint64_t rest = entry(key).load() ^ tag(key);
    return rest <= kMaxStackId ? rest : kNoStack;
  }

 private:
  static std::uint64_t tag(std::uintptr_t key) { return mix(0, key) << std::bit_width(kMaxStackId); }
  std::atomic<std::uint64_t>& entry(std::uintptr_t key) { return entries_[mix(0, key) >> 54]; }

  std::atomic<std::uint64_t> entries_[1024]{};
};

constinit Starts g_threads, g_tasks;
constinit thread_local std::optional<StackId> t_task_started_at;

// concurrent.futures makes one for each call of submit.
bool is_task(const Object* object) { return object != nullptr && type_name_of(object) == "_WorkItem"; }

template <int kNumber>
constinit AnyFunction g_original = nullptr;

template <int kNumber>
Object* start_thread(Object* module, void* first, void* second, void* third, void* fourth) {
  const StackId stack = capture_stack();
  Object* started = g_original<kNumber>(module, first, second, third, fourth);
  if (started == nullptr) return nullptr;
  // Since 3.13 the result may be a handle.
  const bool is_number = has_type_flag(started, kIntegerType);
  const Reference of_handle = is_number ? nullptr : attribute(started, "ident");
  Object* number = is_number ? started : of_handle.get();
  int overflow = 0;
  if (number != nullptr && has_type_flag(number, kIntegerType))
    g_threads.set(api().PyLong_AsLongAndOverflow(number, &overflow), stack);
  return started;
}

template <int kNumber>
Object* put(Object* queue, void* arguments, void* count, void* keywords, void* unused) {
  const Object* item = count != nullptr ? *static_cast<Object**>(arguments) : nullptr;
  if (is_task(item)) g_tasks.set(reinterpret_cast<std::uintptr_t>(item), capture_stack());
  return g_original<kNumber>(queue, arguments, count, keywords, unused);
}

template <int kNumber>
Object* get(Object* queue, void* first, void* second, void* third, void* fourth) {
  Object* item = g_original<kNumber>(queue, first, second, third, fourth);
  if (is_task(item)) t_task_started_at = g_tasks.find(reinterpret_cast<std::uintptr_t>(item));
  return item;
}

MethodDefinition* function_named(Object* module, const char* name) {
  const Reference function = attribute(module, name);
  const bool is_native = function && type_name_of(function.get()) == "builtin_function_or_method";
  return is_native ? member<MethodDefinition*>(function.get(), kFunctionDefinition) : nullptr;
}

MethodDefinition* method_named(Object* type, std::string_view name) {
  auto* method = member<MethodDefinition*>(type, kTypeMethods);
  while (method != nullptr && method->name != nullptr && method->name != name) ++method;
  return method != nullptr && method->name != nullptr ? method : nullptr;
}

void replace(MethodDefinition* definition, AnyFunction& original, AnyFunction replacement) {
  if (definition == nullptr) return;
  AnyFunction& function = slot<AnyFunction>(definition, offsetof(MethodDefinition, function));
  original = function;
  function = replacement;
}

}  // namespace

void watch_thread_starts() noexcept {
  const Reference queues(api().PyImport_ImportModule("_queue"));
  api().PyErr_Clear();
  const Reference queue = attribute(queues.get(), "SimpleQueue");
  const bool is_type = queue && type_name_of(queue.get()) == "type";
  MethodDefinition* putting = is_type ? method_named(queue.get(), "put") : nullptr;
  // Without its tasks, a pool's thread would be traced to whichever line happened to make it.
  if (putting == nullptr || putting->flags != kTakesVectorAndKeywords) return;
  replace(putting, g_original<0>, put<0>);
  replace(method_named(queue.get(), "get"), g_original<1>, get<1>);
  replace(method_named(queue.get(), "get_nowait"), g_original<2>, get<2>);
  replace(function_named(loaded_module("_thread"), "start_new_thread"), g_original<3>, start_thread<3>);
  replace(function_named(loaded_module("_thread"), "start_joinable_thread"), g_original<4>, start_thread<4>);
}

StackId where_work_was_started() noexcept try {
  // A thread that native code made may have been given the id of one that has ended.
  const std::vector<Frame> frames = frames_of(capture_stack());
  if (frames.empty() || !frames.back().file.ends_with("/threading.py")) return kNoStack;
  return t_task_started_at.value_or(g_threads.find(pthread_self()));
} catch (const std::bad_alloc&) {
  return kNoStack;
}

}  // namespace devguard::python
