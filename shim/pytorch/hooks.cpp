// The functions of PyTorch's that the shim stands in for. Each is declared by its symbol and by what the
// calling convention makes of its signature, so no PyTorch header is needed and no C++ object changes hands.
// PyTorch's exceptions pass through these frames, which therefore hold nothing that has a destructor.
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "shim/base/hot_data.h"
#include "shim/base/options.h"
#include "shim/base/symbols.h"
#include "shim/output/notices.h"
#include "shim/python/api.h"
#include "shim/python/thread_starts.h"
#include "shim/pytorch/collective_waits.h"
#include "shim/pytorch/cuts.h"
#include "shim/pytorch/exceptions.h"
#include "shim/pytorch/explainer.h"
#include "shim/pytorch/inventory.h"
#include "shim/pytorch/keep_going.h"
#include "shim/pytorch/origins.h"
#include "shim/pytorch/process_events.h"
#include "shim/pytorch/running_call.h"
#include "shim/pytorch/silent_faults.h"
#include "shim/pytorch/tensor_memory.h"
#include "shim/pytorch/unique_ids.h"
#include "shim/tensors/parts.h"

// Defines hook `name` under the symbol, and real_`name`() to give PyTorch's own function.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEVGUARD_TORCH_HOOK(symbol, result, name, parameters)                                          \
  [[gnu::visibility("default"), gnu::hot, gnu::flatten]] result name parameters __asm__(symbol);       \
  static auto real_##name() {                                                                          \
    DEVGUARD_HOT_DATA static constinit std::atomic<void*> cached{nullptr};                             \
    void* known = cached.load(std::memory_order_relaxed);                                              \
    return reinterpret_cast<result(*) parameters>(known != nullptr ? known : resolve(cached, symbol)); \
  }                                                                                                    \
  result name parameters
// NOLINTEND(bugprone-macro-parentheses)

namespace devguard::pytorch {

// An object that PyTorch builds where its caller says. Which register says so depends on the processor, so that is left
// to the compiler. The copy constructor has no definition: a hook that made a copy would not link.
struct Returned {
  Returned(const Returned&);
  const char* first_word;
  std::size_t second_word;
};

namespace {

using python::member;
using python::Object;

DEVGUARD_HOT_DATA constinit std::atomic<bool> g_attached{false};

[[gnu::cold, gnu::noinline]] void* resolve(std::atomic<void*>& cached, const char* symbol) {
  void* function = next_function(cached, symbol);
  // Without the shim, the loader would have ended the process for the missing symbol.
  if (function == nullptr) {
    notice("a library calls a function of PyTorch's that no loaded PyTorch defines: it was built for another version");
    std::abort();
  }
  return function;
}

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

// Runs during `import torch`, and runs no Python code unless an option needs it.
[[gnu::cold, gnu::noinline]] void attach_to_python() noexcept {
  if (!python::can_call_python()) return;
  const python::SavedException saved;
  const python::Reference tensor_class = python::attribute(python::loaded_module(relied::kTensorModule), "Tensor");
  if (!tensor_class || g_attached.exchange(true)) return;
  take_inventory();
  set_tensor_class(tensor_class.get());
  watch_tensor_methods(tensor_class.get());
  watch_device_property(tensor_class.get());
  watch_data_property(tensor_class.get());
  watch_generators();
  python::watch_thread_starts();
  watch_exceptions();
  watch_forks_and_exits();
  watch_for_silent_faults();
  start_cutting();
  if (options().tries_fixes) call_explainer("start_noting_values", tensor_class.get());
  if (options().keep_going) start_keeping_going(tensor_class.get());
}

void attach_once() noexcept {
  if (!g_attached.load(std::memory_order_relaxed)) attach_to_python();
}

// With neither of the two hooks that attach, no other check is reached.
[[gnu::destructor]] void say_if_never_attached() {
  if (!g_attached.load() && python::g_interpreter.load() != nullptr && is_library_loaded(relied::kBindingsLibrary))
    notice("this PyTorch starts in an unknown way: its errors were not explained, nor its silent bugs looked for");
}

[[gnu::noinline]] Object* wrap_and_record(Object* (*wrap)(void*), void* tensor) {
  Object* result = wrap(tensor);
  if (is_on(Part::kResults)) record_result(result);
  return result;
}

[[gnu::always_inline]] inline void record_reported_memory(void* data, std::int64_t size, Device device) noexcept {
  if (data == nullptr || (device.type != Device::kCudaType && device.type != Device::kCpuType)) [[unlikely]]
    return;
  if (size < 0) return remove_block(address_of(data));
  if (size > 0) record_allocation(address_of(data), size, device.type == Device::kCudaType ? device.index : kCpu);
}

}  // namespace

// Every block of the caching allocator, and CPU memory that is mapped or shared. Since 2.0.
DEVGUARD_TORCH_HOOK(DEVGUARD_TORCH_REPORT_MEMORY, void, report_memory,
                    (void* data, std::int64_t size, std::size_t allocated, std::size_t reserved, Device device)) {
  record_reported_memory(data, size, device);
  real_report_memory()(data, size, allocated, reserved, device);
}

DEVGUARD_TORCH_HOOK(DEVGUARD_TORCH_REPORT_MEMORY_BEFORE_2_0, void, report_memory_before_2_0,
                    (void* data, std::int64_t size, std::int64_t allocated, std::int64_t reserved, Device device)) {
  record_reported_memory(data, size, device);
  real_report_memory_before_2_0()(data, size, allocated, reserved, device);
}

DEVGUARD_TORCH_HOOK(DEVGUARD_TORCH_ALLOCATE_CPU, void*, allocate_cpu, (std::size_t size)) {
  void* data = real_allocate_cpu()(size);
  if (data != nullptr) record_allocation(address_of(data), size, kCpu);
  return data;
}

DEVGUARD_TORCH_HOOK(DEVGUARD_TORCH_FREE_CPU, void, free_cpu, (void* data)) {
  // With no Python, CPU memory is not recorded.
  if (data != nullptr && python::g_interpreter.load(std::memory_order_relaxed) != nullptr)
    remove_block(address_of(data));
  real_free_cpu()(data);
}

DEVGUARD_TORCH_HOOK(DEVGUARD_TORCH_FROM_NUMPY, Returned, tensor_from_numpy, (Object * array, bool warn)) {
  Returned result = real_tensor_from_numpy()(array, warn);
  if (is_on(Part::kArrays)) record_borrowed(member<std::uintptr_t>(array, relied::kArrayData), "from_numpy");
  return result;
}

DEVGUARD_TORCH_HOOK(DEVGUARD_TORCH_PARSE, Returned, parse_arguments,
                    (void* parser, Object* self, Object* arguments, Object* keywords, Object** parsed)) {
  attach_once();
  note_parsed_call({parser, self, arguments, keywords});
  return real_parse_arguments()(parser, self, arguments, keywords, parsed);
}

// Gives a call's result its Python object. Each version has one or two of these.
#define DEVGUARD_WRAP_HOOK(symbol, name)                                                             \
  DEVGUARD_TORCH_HOOK(symbol, Object*, name, (void* tensor)) {                                       \
    return has_data_on_gpu(tensor) ? real_##name()(tensor) : wrap_and_record(real_##name(), tensor); \
  }
DEVGUARD_WRAP_HOOK(DEVGUARD_TORCH_WRAP_REFERENCE, wrap_reference)
DEVGUARD_WRAP_HOOK(DEVGUARD_TORCH_WRAP_TEMPORARY, wrap_temporary)
DEVGUARD_WRAP_HOOK(DEVGUARD_TORCH_WRAP_VALUE, wrap_value)

// Called by set_default_tensor_type, and once while torch is imported. A TypeMeta is a 16-bit index.
DEVGUARD_TORCH_HOOK(DEVGUARD_TORCH_SET_DEFAULT_DTYPE, void, set_default_dtype, (std::uintptr_t type)) {
  attach_once();
  record_possible_default_change();
  real_set_default_dtype()(type);
}

// set_default_device works through a function mode.
DEVGUARD_TORCH_HOOK(DEVGUARD_TORCH_PUSH_MODE, void, push_function_mode, (void* mode)) {
  record_possible_default_change();
  real_push_function_mode()(mode);
}

// Since 2.6.
DEVGUARD_TORCH_HOOK(DEVGUARD_TORCH_ALLOWS_INFLIGHT, bool, allows_inflight_collectives, ()) {
  note_collective_step(__builtin_return_address(0));
  return real_allows_inflight_collectives()();
}

// A std::string starts with its data pointer and its length.
DEVGUARD_TORCH_HOOK(DEVGUARD_TORCH_STORE_GET, Returned, get_from_store, (void* store, const Returned& key)) {
  start_store_wait({key.first_word, key.second_word});
  Returned value = real_get_from_store()(store, key);
  note_store_key({key.first_word, key.second_word});
  return value;
}

// A std::vector starts with the pointers to its first element and past its last.
DEVGUARD_TORCH_HOOK(DEVGUARD_TORCH_STORE_WAIT, void, wait_in_store,
                    (void* store, const Returned* const* keys, void* limit)) {
  const bool is_single = address_of(keys[1]) - address_of(keys[0]) == relied::kStringSize;
  const std::string_view key = is_single ? std::string_view(keys[0]->first_word, keys[0]->second_word) : "";
  start_store_wait(key);
  real_wait_in_store()(store, keys, limit);
  note_store_key(key);
}

DEVGUARD_TORCH_HOOK(DEVGUARD_TORCH_STORE_SET, void, set_in_store, (void* store, const Returned& key, void* value)) {
  real_set_in_store()(store, key, value);
  note_store_key({key.first_word, key.second_word});
}

DEVGUARD_TORCH_HOOK(DEVGUARD_TORCH_PROCESS_ERROR, Returned, process_error_message, (void* message)) {
  Returned result = real_process_error_message()(message);
  note_translated_error({result.first_word, result.second_word});
  return result;
}

// In the string ABI of PyPI's wheels before 2.7, it is the data pointer alone.
DEVGUARD_TORCH_HOOK(DEVGUARD_TORCH_PROCESS_ERROR_OLD_ABI, Returned, process_error_message_old_abi, (void* message)) {
  Returned result = real_process_error_message_old_abi()(message);
  note_translated_error(result.first_word);
  return result;
}

}  // namespace devguard::pytorch
