#include "shim/tensors/block_table.h"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <thread>
#include <vector>

#include "shim/tensors/block_map.h"
#include "shim/tensors/tensor_blocks.h"

namespace devguard::pytorch {
namespace {

constexpr std::uintptr_t kMiB = 1 << 20;

// The table is global, so each test works in its own terabyte.
constexpr std::uintptr_t region(int index) { return std::uintptr_t{1} << 40 << index; }

void add(std::uintptr_t base, std::size_t size, python::StackId origin, DeviceIndex device = 0, Inputs inputs = {}) {
  add_block(base, size, device, {{0, origin}, inputs});
}

// Allocates and frees at random, and compares every lookup with an ordered map.
void compare_with_model(std::uintptr_t start, unsigned seed) {
  std::mt19937_64 random(seed);
  std::map<std::uintptr_t, std::size_t> live;
  for (int step = 0; step < 20'000; ++step) {
    const std::uintptr_t address = start + random() % (64 * kMiB);
    const auto after = live.upper_bound(address);
    const auto around = after == live.begin() ? live.end() : std::prev(after);
    const bool is_inside = around != live.end() && address < around->first + around->second;
    const std::optional<TensorBlock> found = find_tensor_block(address);
    ASSERT_EQ(found.has_value(), is_inside);
    if (is_inside) {
      ASSERT_EQ(found->base, around->first);
      ASSERT_EQ(found->size, around->second);
      ASSERT_EQ(found->origin.python, around->second / 512);
      remove_block(around->first);
      live.erase(around);
      continue;
    }
    const std::uintptr_t base = address / 512 * 512;
    const std::size_t size = 512 * (1 + random() % (std::size_t{1} << random() % 15));
    if (after != live.end() && base + size > after->first) continue;
    add(base, size, size / 512);
    live[base] = size;
  }
}

TEST(BlockTable, AgreesWithAModel) { compare_with_model(region(0), 1); }

TEST(BlockTable, AgreesWithAModelOnSeveralThreadsAtOnce) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (unsigned index = 0; index < 4; ++index) {
    threads.emplace_back(compare_with_model, region(1) + index * 128 * kMiB, index);
  }
}

TEST(BlockTable, RemembersWhichPagesHeldTensors) {
  const std::uintptr_t small = region(2), large = small + 64 * kMiB;
  add(small, 512, 1);
  add(large, 9 * kMiB, 1);
  remove_block(small);
  remove_block(large);
  EXPECT_FALSE(find_tensor_block(small) || find_tensor_block(large));
  EXPECT_TRUE(holds_tensor_blocks(small + kMiB));
  EXPECT_FALSE(holds_tensor_blocks(small + 2 * kMiB));
  EXPECT_TRUE(holds_tensor_blocks(large + 9 * kMiB));
  EXPECT_FALSE(holds_tensor_blocks(large + 10 * kMiB));
}

TEST(BlockTable, KeepsCpuMemoryOutOfGpuLookups) {
  add(region(3), 512, 1, kCpu);
  EXPECT_TRUE(block_at(region(3)));
  EXPECT_EQ(origin_of_cpu_tensor_around(region(3) + 511).python, 1U);
  EXPECT_FALSE(origin_of_cpu_tensor_around(region(3) + 512).known());
  EXPECT_FALSE(find_tensor_block(region(3)) || holds_tensor_blocks(region(3)));
}

TEST(BlockTable, BatchesFromNumpyNeitherPileUpNorPushOutAConstant) {
  const std::uintptr_t constant = region(4), owned = constant + 64;
  add_borrowed_block(constant, {{0, 1}});
  add(owned, 64, 3, kCpu);
  add_borrowed_block(owned, {{0, 2}});
  for (int batch = 1; batch <= 5000; ++batch) add_borrowed_block(constant + batch * 4096, {{0, 2}});
  EXPECT_EQ(block_at(constant)->origin.python, 1U);
  EXPECT_EQ(block_at(owned)->origin.python, 3U);
  EXPECT_TRUE(block_at(constant + 5000 * 4096));
  EXPECT_FALSE(block_at(constant + 4096));
}

TEST(BlockTable, AResultInheritsFromItsInputAsItWasThen) {
  const std::uintptr_t input = region(5), scalar = input + 4096, result = input + 8192, copy = input + 12288;
  add(input, 512, 1);
  add(scalar, 4, 2, kCpu);
  add(result, 512, 3, 0, {scalar, input});
  remove_block(input);
  add(input, 512, 4);
  add(copy, 512, 5, 1, {result, 0});
  EXPECT_EQ(block_at(result)->first_origin, 1U);
  EXPECT_EQ(block_at(copy)->first_origin, 5U);
}

TEST(BlockTable, AFollowerStartsItsOwnHistoryAndKnowsTheFirstTensorThatWasFollowed) {
  const std::uintptr_t leader = region(7), first = leader + 512, second = first + 512, result = second + 512;
  add(leader, 512, 1);
  add_block(first, 512, 0, {{0, 2}, {leader, 0}, Lineage::kFollows});
  add_block(second, 512, 0, {{0, 3}, {first, 0}, Lineage::kFollows});
  add(result, 512, 4, 0, {second, 0});
  note_move(result, 5);
  const Block block = *block_at(result);
  EXPECT_EQ(std::tuple(block.first_origin, block.followed_origin, block.moved_at), std::tuple(3U, 1U, 5U));
  EXPECT_GT(block.sequence, block_at(leader)->sequence);
}

TEST(BlockTable, OnlyNumPyOrATensorFromAnotherLineIsAUseOnTheCpu) {
  const std::uintptr_t table = region(8), twin = table + 512, scalar = twin + 512, other = scalar + 512,
                       array = other + 512;
  add(table, 512, 11, kCpu);
  add(twin, 512, 11, kCpu);
  add(scalar, 4, 12, kCpu);
  add(other, 512, 13, kCpu);
  add(array, 512, 14, kCpu);
  note_use_on_cpu({table, twin});
  note_use_on_cpu({table, scalar});
  EXPECT_FALSE(is_used_on_cpu(11));
  note_use_on_cpu({table, other});
  note_use_on_cpu({array, 0});
  EXPECT_TRUE(is_used_on_cpu(11) && is_used_on_cpu(13) && is_used_on_cpu(14));
}

TEST(BlockTable, FindsABlockThatGrewAtAnOldAddressAndOneOfManyGiB) {
  const std::uintptr_t base = region(6);
  for (const std::size_t size : {std::size_t{512}, 5 * kMiB, std::size_t{512}, 70 * 1024 * kMiB + 512}) {
    add(base, size, 1);
    EXPECT_EQ(find_tensor_block(base + size - 1)->size, size);
    EXPECT_TRUE(holds_tensor_blocks(base + size - 1));
    EXPECT_FALSE(find_tensor_block(base + size));
    remove_block(base);
  }
}

constexpr std::size_t kTableFloor = 512 * 1024;

TEST(BlockMap, TakesAtMost128BytesForEachLiveBlockAsItGrowsAndShrinks) {
  static BlockMap map;
  constexpr std::size_t kCount = 100'000;
  for (std::size_t live = 1; live <= kCount; ++live) {
    map.add(live * 512, 512, 0, {}, live);
    ASSERT_LE(map.table_bytes(), std::max(kTableFloor, 128 * live));
  }
  for (std::size_t key = 1; key <= kCount; ++key) {
    ASSERT_EQ(map.find(key * 512)->first_origin, key);
    map.remove(key * 512);
    ASSERT_LE(map.table_bytes(), std::max(kTableFloor, 128 * (kCount - key)));
  }
}

TEST(BlockMap, FreedAddressesThatNeverComeBackDoNotPileUp) {
  static BlockMap map;
  map.add(kMiB, 512, 0, {}, 1);
  for (std::uintptr_t base = 2 * kMiB; base < 50 * kMiB; base += 512) {
    map.add(base, 512, 0, {}, 2);
    map.remove(base);
    ASSERT_LE(map.table_bytes(), kTableFloor);
  }
  EXPECT_FALSE(map.gpu_block_around(50 * kMiB));
  EXPECT_EQ(map.gpu_block_around(kMiB + 8)->base, kMiB);
}

}  // namespace
}  // namespace devguard::pytorch
