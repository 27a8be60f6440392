#include "shim/pytorch/stack_roles.h"

#include <algorithm>
#include <atomic>
#include <new>

#include "tools/schema/frameworks.h"
#include "tools/schema/pytorch.h"

namespace devguard::pytorch {
namespace {

constexpr std::size_t kFramesLookedAt = 4;

constinit std::atomic<StackRole> g_roles[python::kMaxStackId + 1]{};

[[gnu::noinline]] StackRole work_out_role(python::StackId stack) noexcept try {
  if (python::passes_through(stack, relied::kLoaderFolder)) return StackRole::kLoadsData;
  const std::vector<python::Frame> frames = python::frames_of(stack, kFramesLookedAt);
  // copy.copy goes through pickling's protocol too, but shares the storage.
  const bool is_shallow = std::ranges::any_of(
      frames, [](const python::Frame& frame) { return frame.function == "copy" && frame.file.ends_with("/copy.py"); });
  for (const python::Frame& frame : frames) {
    if (owner_of_python_file(frame.file) != FileOwner::kPyTorch) break;
    if (std::ranges::count(relied::kDefaultSetters, frame.function) != 0) return StackRole::kSetsDefaultDevice;
    if ((frame.function.ends_with("__reduce_ex__") && !is_shallow) || frame.function == relied::kSharesTensor)
      return StackRole::kPickles;
    if (&frame == frames.data() && frame.function.ends_with(relied::kMovesModule) &&
        frame.file.ends_with(relied::kSignOfCheckout))
      return StackRole::kMovesModule;
    if (frame.function.ends_with("__deepcopy__")) return StackRole::kCopiesDeeply;
  }
  return StackRole::kOrdinary;
} catch (const std::bad_alloc&) {
  return StackRole::kNotLookedAt;
}

}  // namespace

StackRole role_of(python::StackId stack) noexcept {
  StackRole role = g_roles[stack].load(std::memory_order_relaxed);
  if (role == StackRole::kNotLookedAt) g_roles[stack].store(role = work_out_role(stack), std::memory_order_relaxed);
  return role;
}

}  // namespace devguard::pytorch
