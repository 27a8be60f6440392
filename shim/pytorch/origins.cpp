#include "shim/pytorch/origins.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

#include "shim/python/api.h"
#include "shim/python/frame_walk.h"
#include "shim/pytorch/pending_errors.h"
#include "shim/pytorch/silent_faults.h"
#include "shim/pytorch/stack_roles.h"
#include "shim/pytorch/tensor_memory.h"
#include "shim/tensors/parts.h"
#include "shim/tensors/running_operator.h"

namespace devguard::pytorch {
namespace {

using python::Object;
using Constructor = Object* (*)(Object* type, Object* arguments, Object* keywords);

constinit std::atomic<python::StackId> g_default_set_at{python::kNoStack};
constinit Constructor g_make_generator = nullptr;

[[gnu::cold, gnu::noinline]] void record_without_python(std::uintptr_t base, std::size_t size, DeviceIndex device) {
  if (device != kCpu)
    add_block(base, size, device, {python::process_lacks_python() ? devguard::capture_stack() : Stack{}});
}

python::StackId labelled(python::StackId stack, const RunningCall& call) {
  return python::label_stack(stack, call.placing_operation, std::bit_cast<std::uint32_t>(call.request));
}

[[gnu::noinline]] Making making_of(python::StackId stack, const RunningCall& call) {
  if (call.placing_operation != nullptr) return {{0, labelled(stack, call)}, call.inputs, Lineage::kFollows};
  // A data set belongs on the CPU: what matters is the line that took the batch from the loader.
  return {{0, stack}, call.inputs, role_of(stack) == StackRole::kLoadsData ? Lineage::kFollows : Lineage::kDerives};
}

// Empty in a thread that runs no Python code.
RunningCall this_threads_call() {
  const python::FrameReading reading;
  const python::Interpreter* python = python::interpreter();
  const void* frame = python != nullptr ? python::innermost_frame(*python) : nullptr;
  return frame != nullptr ? running_call(python->layout, frame) : RunningCall{};
}

[[gnu::noinline]] void record_unreported(Storage storage) {
  const RunningCall call = this_threads_call();
  if (std::ranges::count(call.inputs, storage.address()) != 0) return;
  if (any_copy_is_unfinished.load()) note_new_host_storage(storage.address(), storage.size());
  if (!storage.has_one_tensor()) return;
  // What is derived from an empty tensor keeps its trail. On the meta device that would be every operator's result.
  if (call.placing_operation != nullptr || (call.inputs[0] != 0 && storage.is_on_cpu() && !storage.has_data())) {
    add_borrowed_block(storage.address(), making_of(python::capture_stack(), call));
  } else if (!storage.has_data()) {
    // The address may have been that of another storage, which is gone.
    remove_block(storage.address());
  }
}

Object* make_generator(Object* type, Object* arguments, Object* keywords) {
  Object* generator = g_make_generator(type, arguments, keywords);
  if (is_on(Part::kGenerators)) record_borrowed(reinterpret_cast<std::uintptr_t>(generator), "Generator");
  return generator;
}

}  // namespace

[[gnu::hot]] void record_allocation(std::uintptr_t base, std::size_t size, DeviceIndex device) noexcept {
  const python::Interpreter* python = python::interpreter();
  if (python == nullptr) return record_without_python(base, size, device);
  const python::FrameReading reading;
  const void* frame = python::innermost_frame(*python);
  if (g_take_running_operator.load(std::memory_order_relaxed) != nullptr && device != kCpu) [[unlikely]]
    note_gpu_result(python->layout, frame, base);
  if (frame == nullptr) return add_block(base, size, device, {});
  note_operator_ran();
  const python::StackId stack = python::capture_stack_from(*python, frame);
  const RunningCall call = running_call(python->layout, frame);
  if (device == kCpu && watches_the_cpu()) [[unlikely]]
    note_cpu_result(python->layout, frame, stack);
  if (device == kCpu || call.placing_operation != nullptr) [[unlikely]]
    return add_block(base, size, device, making_of(stack, call));
  add_block(base, size, device, {{0, stack}, call.inputs});
}

void record_result(const Object* tensor) noexcept {
  const Storage storage = tensor != nullptr && is_tensor(tensor) ? storage_of(tensor) : Storage();
  if (storage && (!storage.has_data() || storage.is_on_cpu())) [[unlikely]]
    record_unreported(storage);
}

[[gnu::noinline]] void record_borrowed(std::uintptr_t address, const char* operation) noexcept {
  const python::StackId stack = address != 0 ? python::capture_stack() : python::kNoStack;
  if (stack == python::kNoStack) return;
  const RunningCall call = this_threads_call();
  add_borrowed_block(address, making_of(stack, call.placing_operation != nullptr ? call : RunningCall{{}, operation}));
}

python::StackId record_move(std::uintptr_t storage, const RunningCall& call) noexcept {
  const python::StackId stack = labelled(python::capture_stack(), call);
  note_move(storage, stack);
  return stack;
}

void watch_generators() noexcept {
  const python::Reference type = python::attribute(python::loaded_module(relied::kExtension), "Generator");
  if (!type) return switch_off(Part::kGenerators, "torch.Generator");
  g_make_generator = std::exchange(python::member_slot<Constructor>(type.get(), python::kTypeNew), make_generator);
}

[[gnu::noinline]] void record_possible_default_change() noexcept {
  const python::StackId stack = python::capture_stack();
  if (role_of(stack) == StackRole::kSetsDefaultDevice) g_default_set_at.store(stack, std::memory_order_relaxed);
}

python::StackId where_default_was_set() noexcept {
  return is_on(Part::kDefaultDevice) ? g_default_set_at.load(std::memory_order_relaxed) : python::kNoStack;
}

}  // namespace devguard::pytorch
