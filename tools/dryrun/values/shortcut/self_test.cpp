// Does to one known call all that the shortcut does to the job's. shortcut_self_test.py makes the call, and judges
// what PyTorch makes of it. Nothing is followed or changed until the call's layout has been recognized.
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "tools/dryrun/values/shortcut/host_call.h"

namespace devguard::dryrun {
namespace {

using torch::Tag;
using torch::Value;

constexpr std::array kTags{Tag::kTensor,  Tag::kList, Tag::kList, Tag::kNone,  Tag::kDouble,
                           Tag::kComplex, Tag::kInt,  Tag::kBool, Tag::kString};

torch::Kernel python_kernel;
const void* known_entry;
std::uint64_t known_keys, excluded_keys;
bool has_passed;

// The kernel copies the signal set before it rejects the operation, so the error tells and nothing changes.
bool is_readable(const void* address, std::size_t size) {
  const auto can_read = [](const char* word) {
    return word != nullptr && syscall(SYS_rt_sigprocmask, -1, word, nullptr, sizeof word) != 0 && errno == EINVAL;
  };
  const auto* first = static_cast<const char*>(address);
  return can_read(first) && can_read(first + size - sizeof first);
}

bool holds(const torch::Stack* stack, std::span<const Tag> tags) {
  return is_readable(stack, sizeof *stack) && stack->all().size() == tags.size() && stack->limit >= stack->end &&
         is_readable(stack->begin, stack->all().size_bytes()) &&
         std::ranges::equal(stack->all(), tags, {}, &Value::tag);
}

bool is_pair_of(const Value& list, Tag tag) {
  return is_readable(list.object, sizeof(torch::List)) && holds(&list.list().items, std::array{tag, tag}) &&
         is_readable(list.list().item_type[0], sizeof(void*));
}

bool is_known_call(const torch::Operator* op, std::uint64_t keys, const torch::Stack* stack) {
  torch::TensorView matrix;
  return is_readable(op, sizeof *op) && op->entry == known_entry && keys == known_keys && holds(stack, kTags) &&
         is_pair_of(stack->begin[1], Tag::kTensor) && is_pair_of(stack->begin[2], Tag::kInt) &&
         torch::look_at(stack->begin[0], matrix) && matrix.device == -1 && matrix.is_narrow() &&
         std::ranges::equal(matrix.sizes, std::array{2, 3}) && std::ranges::equal(matrix.strides, std::array{1, 2});
}

// Has the Python kernel compute from copies of the arguments, and puts its result into the first argument.
bool compute(const torch::Operator& op, std::span<Value> arguments) {
  const torch::ExcludedKeys backends_only(excluded_keys);
  HostCall call;
  // Of the tensors on the CPU, a HostCall takes only those of one number.
  const auto add = [&](const Value& argument) { return call.add(argument, false); };
  if (!add(*arguments[1].list().items.begin) || !std::ranges::all_of(arguments.subspan(1), add)) return false;
  call.compute(python_kernel, op, known_keys);
  return call.deliver(arguments.first(1), true);
}

void kernel(void* functor, const torch::Operator& op, std::uint64_t keys, torch::Stack* stack) {
  has_passed = functor == python_kernel.functor && is_known_call(&op, keys, stack) && torch::ExcludedKeys::fits() &&
               compute(op, stack->all());
  python_kernel.function(functor, op, keys, stack);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// Takes the test's own operator, and its kernel for the CPU.
bool devguard_shortcut_begin_test(const torch::Operator* op, const torch::Kernel* python, std::uint64_t keys_of_cpu,
                                  std::uint64_t keys_above) {
  if (!is_readable(op, sizeof *op) || !is_readable(python, sizeof *python) ||
      !is_readable(op->entry, relied::kWordsToDenseKernels * sizeof(void*)) || python->functor == nullptr)
    return false;
  torch::Kernel* entry = torch::find_in_table(*op, *python);
  if (entry == nullptr) return false;
  python_kernel = *python;
  known_entry = op->entry;
  known_keys = keys_of_cpu;
  excluded_keys = keys_above;
  entry->function = kernel;
  return true;
}

bool devguard_shortcut_has_passed() { return has_passed; }
}
#pragma GCC visibility pop

}  // namespace devguard::dryrun
