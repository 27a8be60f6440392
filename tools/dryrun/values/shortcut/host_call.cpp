#include "tools/dryrun/values/shortcut/host_call.h"

#include <algorithm>
#include <utility>

namespace devguard::dryrun {
namespace {

using torch::Tag;
using torch::TensorView;
using torch::Value;

bool is_tensor(const Value& value) { return value.tag == Tag::kTensor && torch::is_defined(value); }

bool deliver_all(std::span<Value> results, std::span<Value> computed, bool sizes_are_final);

bool resize(Value& result, TensorView& view, std::span<const std::int64_t> sizes) {
  view.sizes = sizes;
  const Value larger = view.device >= 0 ? torch::allocate(view) : Value{};
  if (!is_tensor(larger)) return false;
  torch::release(std::exchange(result, larger));
  return torch::look_at(result, view);
}

bool deliver_one(Value& result, Value& computed, bool sizes_are_final) {
  if (result.tag == Tag::kList && computed.tag == Tag::kList)
    return deliver_all(result.list().items.all(), computed.list().items.all(), sizes_are_final);
  if (result.tag != Tag::kTensor && computed.tag != Tag::kTensor) {
    std::swap(result, computed);
    return true;
  }
  if (!is_tensor(result) || !is_tensor(computed)) return true;
  TensorView to, from;
  if (!torch::look_at(result, to) || !torch::look_at(computed, from)) return false;
  if (!std::ranges::equal(to.sizes, from.sizes) && (sizes_are_final || !resize(result, to, from.sizes))) return false;
  OwnedStack target;
  target.push(torch::alias(to));
  return is_tensor(*target->begin) && torch::copy(*target->begin, computed);
}

bool deliver_all(std::span<Value> results, std::span<Value> computed, bool sizes_are_final) {
  return std::ranges::equal(results, computed,
                            [=](Value& result, Value& own) { return deliver_one(result, own, sizes_are_final); });
}

}  // namespace

OwnedStack::~OwnedStack() { std::ranges::for_each(stack_.all(), torch::release); }

HostCall::HostList::~HostList() { std::ranges::for_each(items, torch::release); }

bool HostCall::add(const Value& argument, bool is_written) {
  Value twin;
  if (!on_host(argument, is_written, twin)) return false;
  stack_.push(twin);
  return true;
}

bool HostCall::on_host(const Value& value, bool is_written, Value& twin) {
  if (is_tensor(value)) return tensor_on_host(value, is_written, twin);
  if (value.tag == Tag::kList && !std::ranges::all_of(value.list().items.all(), &Value::is_plain))
    return list_on_host(value, is_written, twin);
  if (!value.is_plain() && value.tag != Tag::kTensor && value.tag != Tag::kList && value.tag != Tag::kString &&
      value.tag != Tag::kComplex)
    return false;
  twin = torch::retained(value);
  return true;
}

bool HostCall::tensor_on_host(const Value& tensor, bool is_written, Value& twin) {
  TensorView view;
  if (!torch::look_at(tensor, view)) return false;
  if (view.device < 0) {
    if (is_written || !view.sizes.empty()) return false;
    twin = torch::retained(tensor);
    return true;
  }
  if (device_ >= 0 && view.device != device_) return false;
  device_ = view.device;
  has_narrow_type_ |= view.is_narrow();
  twin = torch::alias(view);
  return is_tensor(twin);
}

bool HostCall::list_on_host(const Value& list, bool is_written, Value& twin) {
  HostList& made = lists_.emplace_front(list.list());
  const std::span<const Value> items = list.list().items.all();
  made.items.resize(items.size());
  for (std::size_t at = 0; at < items.size(); ++at) {
    if (!on_host(items[at], is_written, made.items[at])) return false;
  }
  Value* const end = made.items.data() + items.size();
  made.list.items = {made.items.data(), end, end};
  twin = torch::retained({&made.list, Tag::kList});
  return true;
}

bool HostCall::compute_into(const torch::Kernel& kernel, const torch::Operator& op, std::uint64_t keys,
                            const TensorView& result) {
  const Value output = torch::alias(result);
  if (!is_tensor(output)) return false;
  stack_.push(output);
  kernel(op, keys, *stack_);
  // A kernel may give its output another shape, or a layout of its own.
  TensorView written;
  return torch::look_at(stack_->top(1).front(), written) && written.data == result.data &&
         std::ranges::equal(written.sizes, result.sizes) &&
         (std::ranges::equal(written.strides, result.strides) || (written.is_contiguous() && result.is_contiguous()));
}

bool HostCall::deliver(std::span<Value> results, bool sizes_are_final) {
  return deliver_all(results, stack_->all(), sizes_are_final);
}

}  // namespace devguard::dryrun
