// One operator's arguments as its CPU kernel needs them, and the way back for its results.
#pragma once

#include <cstdint>
#include <forward_list>
#include <span>
#include <vector>

#include "tools/dryrun/values/shortcut/torch_abi.h"

namespace devguard::dryrun {

// A stack that owns its values, and has room for all that a kernel pushes.
class OwnedStack {
 public:
  static constexpr std::size_t kCapacity = 32;

  OwnedStack() = default;
  OwnedStack(const OwnedStack&) = delete;
  ~OwnedStack();

  void push(torch::Value value) { *stack_.end++ = value; }
  torch::Stack& operator*() { return stack_; }
  torch::Stack* operator->() { return &stack_; }

 private:
  torch::Value values_[kCapacity];
  torch::Stack stack_{values_, values_, values_ + kCapacity};
};

class HostCall {
 public:
  // False unless the argument is of a known kind, and its tensors are dense and on the same GPU as the earlier ones.
  // A CPU tensor that holds one number is accepted where it is only read.
  bool add(const torch::Value& argument, bool is_written);

  bool has_narrow_type() const { return has_narrow_type_; }
  std::int32_t gpu() const { return device_; }

  // Has the kernel of an `out=` overload write into `result`. False if it did not.
  bool compute_into(const torch::Kernel& kernel, const torch::Operator& op, std::uint64_t keys,
                    const torch::TensorView& result);

  void compute(const torch::Kernel& kernel, const torch::Operator& op, std::uint64_t keys) {
    kernel(op, keys, *stack_);
  }

  // Puts what `compute` returned into what the CUDA kernel returned. A result of another size is replaced if its size
  // was a guess, and otherwise gives false.
  bool deliver(std::span<torch::Value> results, bool sizes_are_final);

 private:
  // Poses as a list of PyTorch's. It copies the reference count of one that outlives it, so PyTorch never frees it.
  struct HostList {
    HostList(const HostList&) = delete;
    explicit HostList(const torch::List& model) : list(model) {}
    ~HostList();

    torch::List list;
    std::vector<torch::Value> items;
  };

  bool on_host(const torch::Value& value, bool is_written, torch::Value& twin);
  bool tensor_on_host(const torch::Value& tensor, bool is_written, torch::Value& twin);
  bool list_on_host(const torch::Value& list, bool is_written, torch::Value& twin);

  std::int32_t device_ = -1;
  bool has_narrow_type_ = false;
  std::forward_list<HostList> lists_;
  OwnedStack stack_;  // Last, because it refers to the lists.
};

}  // namespace devguard::dryrun
