// Recognizes the few places inside PyTorch that change what a call means, or how a tensor's history is recorded.
#pragma once

#include <cstdint>

#include "shim/python/frames.h"

namespace devguard::pytorch {

enum class StackRole : std::uint8_t {
  kNotLookedAt,
  kOrdinary,
  kLoadsData,
  kSetsDefaultDevice,
  kMovesModule,
  kPickles,
  kCopiesDeeply
};

// Takes an id from capture_stack. One load after the first call for a stack.
StackRole role_of(python::StackId stack) noexcept;

}  // namespace devguard::pytorch
