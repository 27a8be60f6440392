#include "tools/dryrun/values/shortcut/torch_abi.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

namespace devguard::dryrun::torch {
namespace {

// __cxa_eh_globals of the Itanium C++ ABI.
struct ExceptionCounts {
  void* caught;
  unsigned uncaught;
};

// These return 0 for success.
template <typename Result>
using Getter = int (*)(const void* tensor, Result*);
using Question = bool (*)(const void* tensor);

struct {
  Getter<void*> data;
  Getter<std::int64_t> rank, elements, storage_bytes;
  Getter<std::int64_t*> sizes, strides;
  Getter<std::int32_t> type, layout, device_type, device_index;
  Getter<void**> new_handle;
  int (*delete_handle)(void**);
  int (*from_blob)(void*, std::int64_t rank, const std::int64_t* sizes, const std::int64_t* strides,
                   std::int64_t offset, std::int32_t type, std::int32_t device_type, std::int32_t index, void***);
  int (*empty)(std::int64_t rank, const std::int64_t* sizes, const std::int64_t* strides, std::int32_t type,
               std::int32_t device_type, std::int32_t index, void***);
  int (*copy)(const void* to, const void* from, std::int32_t non_blocking);
  Question is_conjugated, is_negated, is_zero;
  bool (*has_callbacks)();
  void (*exclude_keys)(void* guard, std::uint64_t keys);
  void (*restore_keys)(void* guard);
  ExceptionCounts* (*exception_counts)();
  void* undefined_tensor;
  std::int32_t cpu, cuda, strided, half, complex_half, bfloat16;
} api;

// A handle is a cell that owns a reference. PyTorch counts references to tensors, lists and strings alike.
void* taken_from(void** handle) {
  void* object = std::exchange(*handle, api.undefined_tensor);
  api.delete_handle(handle);
  return object;
}

}  // namespace

bool bind(void* library) {
  const auto find = [&]<typename Pointer>(Pointer& pointer, const char* name) {
    pointer = reinterpret_cast<Pointer>(dlsym(library, name));
    return pointer != nullptr;
  };
  const auto ask = [&](std::int32_t& number, const char* name) {
    std::int32_t (*function)() = nullptr;
    if (find(function, name)) number = function();
    return function != nullptr;
  };
  return ask(api.cpu, "aoti_torch_device_type_cpu") && ask(api.cuda, "aoti_torch_device_type_cuda") &&
         ask(api.strided, "aoti_torch_layout_strided") && ask(api.half, "aoti_torch_dtype_float16") &&
         ask(api.complex_half, "aoti_torch_dtype_complex32") && ask(api.bfloat16, "aoti_torch_dtype_bfloat16") &&
         find(api.data, "aoti_torch_get_data_ptr") && find(api.rank, "aoti_torch_get_dim") &&
         find(api.elements, "aoti_torch_get_numel") && find(api.storage_bytes, "aoti_torch_get_storage_size") &&
         find(api.sizes, "aoti_torch_get_sizes") && find(api.strides, "aoti_torch_get_strides") &&
         find(api.type, "aoti_torch_get_dtype") && find(api.layout, "aoti_torch_get_layout") &&
         find(api.device_type, "aoti_torch_get_device_type") && find(api.device_index, "aoti_torch_get_device_index") &&
         find(api.new_handle, "aoti_torch_new_tensor_handle") &&
         find(api.delete_handle, "aoti_torch_delete_tensor_object") &&
         find(api.from_blob, "aoti_torch_create_tensor_from_blob") && find(api.copy, "aoti_torch_copy_") &&
         find(api.empty, "aoti_torch_empty_strided") && find(api.is_conjugated, relied::kIsConjugated) &&
         find(api.is_negated, relied::kIsNegated) && find(api.is_zero, relied::kIsZero) &&
         find(api.has_callbacks, relied::kHasCallbacks) && find(api.exclude_keys, relied::kExcludeKeys) &&
         find(api.restore_keys, relied::kRestoreKeys) && find(api.exception_counts, "__cxa_get_globals") &&
         find(api.undefined_tensor, relied::kUndefinedTensor);
}

Kernel* find_in_table(const Operator& op, const Kernel& kernel) {
  void** words = static_cast<void**>(op.entry);
  for (void** word = words; word != words + relied::kWordsToDenseKernels - 1; ++word) {
    if (word[0] == kernel.functor && word[1] == reinterpret_cast<void*>(kernel.function))
      return reinterpret_cast<Kernel*>(word);
  }
  return nullptr;
}

Value retained(Value value) {
  void** handle = nullptr;
  if (!value.is_plain() && api.new_handle(&value, &handle) == 0) taken_from(handle);
  return value;
}

void release(Value value) {
  void** handle = nullptr;
  if (value.is_plain() || api.new_handle(&api.undefined_tensor, &handle) != 0) return;
  *handle = value.object;
  api.delete_handle(handle);
}

bool TensorView::is_narrow() const { return type == api.half || type == api.bfloat16 || type == api.complex_half; }

bool TensorView::is_contiguous() const {
  std::int64_t expected = 1;
  for (std::size_t axis = sizes.size(); axis-- != 0; expected *= sizes[axis]) {
    if (sizes[axis] != 1 && strides[axis] != expected) return false;
  }
  return true;
}

bool is_defined(const Value& tensor) { return tensor.object != api.undefined_tensor; }

bool look_at(const Value& tensor, TensorView& view) {
  std::int32_t layout = 0, device_type = 0;
  std::int64_t rank = 0, elements = 0, bytes = 0, *sizes = nullptr, *strides = nullptr;
  // In this order, because PyTorch prints an error for a question that a tensor cannot answer.
  if (api.layout(&tensor, &layout) != 0 || layout != api.strided || api.device_type(&tensor, &device_type) != 0 ||
      (device_type != api.cpu && device_type != api.cuda) || api.is_conjugated(&tensor) || api.is_negated(&tensor) ||
      api.is_zero(&tensor) || api.elements(&tensor, &elements) != 0 || api.storage_bytes(&tensor, &bytes) != 0 ||
      (bytes == 0 && elements != 0) || api.data(&tensor, &view.data) != 0 || api.rank(&tensor, &rank) != 0 ||
      api.sizes(&tensor, &sizes) != 0 || api.strides(&tensor, &strides) != 0 || api.type(&tensor, &view.type) != 0)
    return false;
  view.sizes = {sizes, static_cast<std::size_t>(rank)};
  view.strides = {strides, static_cast<std::size_t>(rank)};
  view.device = -1;
  return device_type == api.cpu || api.device_index(&tensor, &view.device) == 0;
}

Value alias(const TensorView& view) {
  void** handle = nullptr;
  const auto rank = static_cast<std::int64_t>(view.sizes.size());
  if (api.from_blob(view.data, rank, view.sizes.data(), view.strides.data(), 0, view.type, api.cpu, -1, &handle) != 0)
    return {};
  return {taken_from(handle), Tag::kTensor};
}

Value allocate(const TensorView& like) {
  std::vector<std::int64_t> strides(like.sizes.size(), 1);
  for (std::size_t axis = strides.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * std::max<std::int64_t>(like.sizes[axis], 1);
  void** handle = nullptr;
  if (api.empty(std::ssize(strides), like.sizes.data(), strides.data(), like.type, api.cuda, like.device, &handle) != 0)
    return {};
  return {taken_from(handle), Tag::kTensor};
}

bool copy(const Value& to, const Value& from) { return api.copy(&to, &from, 0) == 0; }

bool has_observers() { return api.has_callbacks(); }

void note_caught_exception() { --api.exception_counts()->uncaught; }

ExcludedKeys::ExcludedKeys(std::uint64_t keys) : guard_{} { api.exclude_keys(guard_, keys); }

bool ExcludedKeys::fits() {
  std::array<void*, 64> room;
  room.fill(&room);
  api.exclude_keys(room.data(), 0);
  api.restore_keys(room.data());
  return std::all_of(room.begin() + relied::kWordsOfKeyGuard, room.end(), [&](void* word) { return word == &room; });
}

ExcludedKeys::~ExcludedKeys() { api.restore_keys(guard_); }

}  // namespace devguard::dryrun::torch
