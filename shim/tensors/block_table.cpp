// Between two allocations PyTorch runs enough code to push the map, and the code that works on it, out of the caches.
// So allocations and frees only join a queue. It is applied in one go when it is full, and before any question.
#include "shim/tensors/block_table.h"

#include <bitset>
#include <mutex>
#include <new>
#include <span>
#include <utility>

#include "shim/base/lock.h"
#include "shim/tensors/block_map.h"
#include "shim/tensors/parts.h"
#include "shim/tensors/tensor_blocks.h"

namespace devguard::pytorch {
namespace {

constexpr std::size_t kLargestScalar = 8;

struct Change {
  enum class Kind : std::uint8_t { kAdd, kRemove, kMove, kUseOnCpu };

  std::uintptr_t base;
  Kind kind;
  Lineage lineage;
  DeviceIndex device;
  std::size_t size;
  Stack stack;
  Inputs inputs;
};

struct alignas(64) Table {
  Lock lock;
  std::size_t queued = 0;
  BlockMap* map = nullptr;
  std::array<Change, 64> queue{};
};

constinit Table g_table;
constinit std::bitset<python::kMaxStackId + 1> g_used_on_cpu;  // Under the table's lock.

// A scalar on the CPU may join any operator, so it says little about where the result is.
bool is_cpu_scalar(const BlockMap::Entry& block) {
  return block.device == kCpu && block.size() != 0 && block.size() <= kLargestScalar;
}

BlockMap::Entry* telling_input(const BlockMap& map, const Inputs& inputs) {
  BlockMap::Entry* first = inputs[0] != 0 ? map.find(inputs[0]) : nullptr;
  if (inputs[1] == 0 || (first != nullptr && !is_cpu_scalar(*first))) return first;
  BlockMap::Entry* second = map.find(inputs[1]);
  return second != nullptr && !(first != nullptr && is_cpu_scalar(*second)) ? second : first;
}

void add(BlockMap& map, const Change& change) {
  const bool derives = change.lineage == Lineage::kDerives;
  const BlockMap::Entry* input = telling_input(map, derives ? change.inputs : Inputs{change.inputs[0], 0});
  python::StackId first = change.stack.python, followed = python::kNoStack;
  if (input != nullptr && input->device == change.device && input->first_origin != python::kNoStack) {
    followed = derives || input->followed_origin != python::kNoStack ? input->followed_origin : input->first_origin;
    if (derives) first = input->first_origin;
  }
  map.add(change.base, change.size, change.device, change.stack, first, followed);
}

[[gnu::noinline]] void mark_used_on_cpu(const BlockMap& map, const Inputs& inputs) {
  const auto origin_of = [&](std::uintptr_t base) -> python::StackId {
    const BlockMap::Entry* block = base != 0 ? map.find(base) : nullptr;
    if (block == nullptr || block->device != kCpu || is_cpu_scalar(*block)) return python::kNoStack;
    return block->followed_origin != python::kNoStack ? block->followed_origin : block->first_origin;
  };
  const python::StackId first = origin_of(inputs[0]), second = origin_of(inputs[1]);
  if (inputs[1] != 0 && (first == second || first == python::kNoStack || second == python::kNoStack)) return;
  g_used_on_cpu[first] = g_used_on_cpu[second] = true;
}

void apply(BlockMap& map, const Change& change) {
  if (change.kind == Change::Kind::kRemove) return map.remove(change.base);
  if (change.kind == Change::Kind::kAdd) return add(map, change);
  if (change.kind == Change::Kind::kUseOnCpu) return mark_used_on_cpu(map, change.inputs);
  if (BlockMap::Entry* moved = map.find(change.base)) moved->moved_at = change.stack.python;
}

// Needs the lock. Null if memory ran out.
[[gnu::noinline]] BlockMap* updated_map() noexcept {
  const std::span<const Change> changes(g_table.queue.data(), std::exchange(g_table.queued, 0));
  if (g_table.map == nullptr) g_table.map = new (std::nothrow) BlockMap;
  BlockMap* map = g_table.map;
  if (map == nullptr) return nullptr;
  for (const Change& change : changes) map->prefetch(change.base);
  for (const Change& change : changes) apply(*map, change);
  return map;
}

[[gnu::cold, gnu::noinline]] void apply_and_unlock() noexcept {
  updated_map();
  g_table.lock.unlock();
}

template <typename Fill>
void enqueue(Fill fill) {
  g_table.lock.lock();
  fill(g_table.queue[g_table.queued]);
  if (++g_table.queued == g_table.queue.size()) return apply_and_unlock();
  g_table.lock.unlock();
}

template <typename Use>
void with_map(Use use) {
  if (!is_on(Part::kOrigins)) return;
  const std::lock_guard guard(g_table.lock);
  if (BlockMap* map = updated_map()) use(*map);
}

}  // namespace

[[gnu::hot]] void add_block(std::uintptr_t base, std::size_t size, DeviceIndex device, const Making& making) noexcept {
  enqueue([&](Change& change) {
    change = {base, Change::Kind::kAdd, making.lineage, device, size, making.origin, making.inputs};
  });
}

[[gnu::hot]] void remove_block(std::uintptr_t base) noexcept {
  enqueue([&](Change& change) {
    change.base = base;
    change.kind = Change::Kind::kRemove;
  });
}

void note_move(std::uintptr_t base, python::StackId stack) noexcept {
  enqueue([&](Change& change) { change = {.base = base, .kind = Change::Kind::kMove, .stack = {0, stack}}; });
}

[[gnu::noinline]] void note_use_on_cpu(Inputs inputs) noexcept {
  enqueue([&](Change& change) { change = {.kind = Change::Kind::kUseOnCpu, .inputs = inputs}; });
}

std::optional<Block> block_at(std::uintptr_t base) noexcept {
  std::optional<Block> block;
  with_map([&](const BlockMap& map) {
    const BlockMap::Entry* entry = map.find(base);
    if (entry == nullptr) return;
    block = {entry->size(),
             entry->device,
             entry->origin(),
             static_cast<python::StackId>(entry->first_origin),
             static_cast<python::StackId>(entry->followed_origin),
             static_cast<python::StackId>(entry->moved_at),
             entry->sequence};
  });
  return block;
}

Peak peak_on(DeviceIndex device) {
  Peak peak;
  with_map([&](BlockMap& map) { peak = map.peak_on(device); });
  return peak;
}

bool is_used_on_cpu(python::StackId first_origin) noexcept {
  bool is_used = false;
  if (first_origin != python::kNoStack && first_origin <= python::kMaxStackId)
    with_map([&](const BlockMap&) { is_used = g_used_on_cpu[first_origin]; });
  return is_used;
}

std::optional<TensorBlock> find_tensor_block(std::uintptr_t address) noexcept {
  std::optional<TensorBlock> block;
  with_map([&](BlockMap& map) { block = map.gpu_block_around(address); });
  return block;
}

Stack origin_of_cpu_tensor_around(std::uintptr_t address) noexcept {
  Stack origin;
  with_map([&](const BlockMap& map) { origin = map.origin_on_cpu(address); });
  return origin;
}

bool holds_tensor_blocks(std::uintptr_t address) noexcept {
  bool holds = false;
  with_map([&](const BlockMap& map) { holds = map.page_has_held_gpu_block(address); });
  return holds;
}

}  // namespace devguard::pytorch
