// As much of PyTorch's binary interface as a boxed kernel needs, without its headers. self_test.cpp checks the
// layouts before any is used. The functions are looked up in the job's own PyTorch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tools/schema/pytorch.h"

namespace devguard::dryrun::torch {

using relied::Tag;

struct List;

// c10::IValue. Unless it is plain, it owns one reference to its object. Its address serves as an `at::Tensor*`.
struct Value {
  void* object = nullptr;
  Tag tag = Tag::kNone;

  bool is_plain() const {
    return tag == Tag::kNone || tag == Tag::kDouble || tag == Tag::kInt || tag == Tag::kUnsigned || tag == Tag::kBool;
  }
  List& list() const { return *static_cast<List*>(object); }
};

// std::vector<c10::IValue>
struct Stack {
  Value* begin;
  Value* end;
  Value* limit;

  std::span<Value> all() const { return {begin, end}; }
  std::span<Value> top(std::size_t count) const { return all().last(count); }
};

// c10::detail::ListImpl
struct List {
  void* counted_object[relied::kWordsBeforeListItems];
  Stack items;
  void* item_type[relied::kWordsAfterListItems];
};

// c10::OperatorHandle
struct Operator {
  void* entry;
};

// c10::BoxedKernel, with which a KernelFunction and a SafeKernelFunction begin.
struct Kernel {
  using Function = void (*)(void* functor, const Operator&, std::uint64_t keys, Stack*);
  void* functor;
  Function function;

  void operator()(const Operator& op, std::uint64_t keys, Stack& stack) const { function(functor, op, keys, &stack); }
};

// Looks the functions up among a library and its dependencies. Nothing below may be used if that fails.
bool bind(void* library);

// The dispatch table's copy of an operator's kernel, or null.
Kernel* find_in_table(const Operator& op, const Kernel& kernel);

Value retained(Value value);
void release(Value value);

struct TensorView {
  void* data = nullptr;
  std::span<const std::int64_t> sizes, strides;
  std::int32_t type = 0;
  std::int32_t device = -1;  // The GPU's index, or -1 for the CPU.

  bool is_narrow() const;
  bool is_contiguous() const;
};

bool is_defined(const Value& tensor);

// False for a tensor whose bytes are not simply its values, or are gone. The view lasts while the tensor is unchanged.
bool look_at(const Value& tensor, TensorView& view);

// A CPU tensor over the same bytes, which does not keep them alive. None if PyTorch refuses.
Value alias(const TensorView& view);

// A contiguous tensor of that size, type and GPU, with no values yet. None if PyTorch refuses.
Value allocate(const TensorView& like);

bool copy(const Value& to, const Value& from);

bool has_observers();

// The thread's count of exceptions in flight is kept by PyTorch's C++ runtime, which does not see a catch in ours.
void note_caught_exception();

class ExcludedKeys {
 public:
  explicit ExcludedKeys(std::uint64_t keys);
  ExcludedKeys(const ExcludedKeys&) = delete;
  ~ExcludedKeys();

  // Whether PyTorch's guard keeps within the room that it gets here.
  static bool fits();

 private:
  void* guard_[relied::kWordsOfKeyGuard];
};

}  // namespace devguard::dryrun::torch
