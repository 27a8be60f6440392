#include "shim/python/frames.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <new>

#include "shim/base/hot_data.h"
#include "shim/python/frame_walk.h"
#include "shim/python/lasting_frame.h"
#include "shim/python/stack_store.h"

namespace devguard::python {
namespace {

// Maps the hash of a stack's raw positions to its id, so that a stack seen before costs one walk and no lock.
// The top bits of the hash choose a pair of entries, and an entry holds its low 45 bits above the id.
constexpr int kMostPairBits = 15;
constexpr int kIdBits = std::bit_width(kMaxStackId);
constinit std::atomic<std::uint64_t> g_recent[2 << kMostPairBits]{};

// The part in use grows with the misses, so that a job with few stacks touches few pages.
DEVGUARD_HOT_DATA constinit std::atomic<int> g_pair_bits{8};
constinit std::atomic<unsigned> g_misses{0};

constexpr std::uint64_t kMultiplier = 0x9e3779b97f4a7c15;
constexpr std::uint8_t kFirstNativeOwner = 3;

std::uint64_t with_word(std::uint64_t hash, std::uint64_t word) { return std::rotl((hash ^ word) * kMultiplier, 29); }

[[gnu::noinline]] std::uint64_t hash_whole_stack(const Layout& layout, const void* frame, std::uint64_t hash) {
  for (std::size_t left = kMaxStackDepth; frame != nullptr && left > 0; frame = caller_of(layout, frame), --left)
    hash = with_word(hash, position_of(layout, frame));
  return hash;
}

std::uint64_t hash_stack(const Layout& layout, const void* frame) {
  std::uint64_t hash = g_code_generation.load(std::memory_order_relaxed) * kMultiplier;
  if (layout.minor_version < 11) [[unlikely]]
    return hash_whole_stack(layout, frame, hash);
  const int position = layout.frame_position, previous = layout.frame_previous;
  const void* lasting = t_lasting_frame.frame;
  std::size_t left = kMaxStackDepth;
  do {
    hash = with_word(hash, field<std::uint64_t>(frame, position));
    if (frame == lasting && is_marked(layout, frame)) [[unlikely]]
      return with_word(hash, t_lasting_frame.hash_of_callers);
    frame = field<const void*>(frame, previous);
  } while (frame != nullptr && --left != 0);
  return hash;
}

const char* bytecode_of(const Layout& layout, const void* frame, Object* code) {
  const int copy = layout.frame_copy >= 0 ? field<int>(frame, layout.frame_copy) : 0;
  if (copy == 0) return reinterpret_cast<const char*>(code) + layout.code_bytecode;
  // Another thread may replace the table, and Python frees the old one without waiting for threads in native code.
  const std::atomic_ref table(slot<const char**>(code, layout.code_copies));
  for (;;) {
    const char** entries = table.load();
    const char* bytecode = std::atomic_ref(entries[1 + copy]).load();  // The first word is the table's size.
    if (table.load() == entries) return bytecode;
  }
}

LiveFrame read_frame(const Layout& layout, const void* frame) {
  // Since 3.14 the lowest bit is a tag.
  auto* code = reinterpret_cast<Object*>(field<std::uintptr_t>(frame, layout.frame_code) & ~std::uintptr_t{1});
  if (layout.minor_version < 11) {
    const int instruction = field<int>(frame, layout.frame_position);
    return {code, layout.minor_version == 10 ? instruction * 2 : instruction, true};
  }
  const auto offset =
      static_cast<int>(field<const char*>(frame, layout.frame_position) - bytecode_of(layout, frame, code));
  return {code, offset, layout.minor_version == 11 && field<bool>(frame, layout.frame_kind)};
}

StackId intern_stack(const Interpreter& python, const void* frame) noexcept {
  const Layout& layout = python.layout;
  LiveFrame frames[kMaxStackDepth];
  std::size_t count = 0;
  for (std::size_t left = kMaxStackDepth; frame != nullptr && left > 0; frame = caller_of(layout, frame), --left) {
    // Since 3.12 each call of the interpreter's loop starts with a frame of its own, which has no code.
    if (layout.minor_version >= 12 && field<std::uint8_t>(frame, layout.frame_kind) >= kFirstNativeOwner) {
      if (count > 0) frames[count - 1].entry = true;
    } else {
      frames[count++] = read_frame(layout, frame);
    }
  }
  try {
    return intern_live_frames(python, {frames, count});
  } catch (const std::bad_alloc&) {
    return kNoStack;
  }
}

[[gnu::cold, gnu::noinline]] StackId intern_as_recent(const Interpreter& python, const void* frame, std::uint64_t tag,
                                                      std::atomic<std::uint64_t>* pair) noexcept {
  const StackId stack = intern_stack(python, frame);
  if (stack > kMaxStackId) return kNoStack;
  if (const int bits = g_pair_bits.load(); bits < kMostPairBits && ++g_misses > 1U << bits) {
    g_misses = 0;
    g_pair_bits = bits + 1;
  }
  pair[1].store(pair[0].load(std::memory_order_relaxed), std::memory_order_relaxed);
  pair[0].store(tag | stack, std::memory_order_relaxed);
  return stack;
}

}  // namespace

std::uint64_t hash_of_frames(const Layout& layout, const void* frame) noexcept {
  return hash_whole_stack(layout, frame, kMultiplier);
}

[[gnu::noinline]] StackId capture_stack() noexcept {
  const Interpreter* python = interpreter();
  if (python == nullptr) return kNoStack;
  const FrameReading reading;
  const void* frame = innermost_frame(*python);
  return frame != nullptr ? capture_stack_from(*python, frame) : kNoStack;
}

[[gnu::hot]] StackId capture_stack_from(const Interpreter& python, const void* frame) noexcept {
  const std::uint64_t hash = hash_stack(python.layout, frame) * kMultiplier;
  const std::uint64_t tag = hash << kIdBits;
  std::atomic<std::uint64_t>* pair = &g_recent[(hash >> (64 - g_pair_bits.load(std::memory_order_relaxed))) * 2];
  const std::uint64_t nearer =
      std::min(pair[0].load(std::memory_order_relaxed) ^ tag, pair[1].load(std::memory_order_relaxed) ^ tag);
  return nearer <= kMaxStackId ? nearer : intern_as_recent(python, frame, tag, pair);
}

}  // namespace devguard::python
