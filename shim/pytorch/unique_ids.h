// Sees PyTorch's ranks hand NCCL's unique ids to each other through their store.
//
// A group's first collective waits there for the group's first rank, before any call of NCCL's.
#pragma once

#include <string_view>

namespace devguard::pytorch {

// Each takes any key. The second is for one that was set, or has arrived, so a wait that throws never ends.
void start_store_wait(std::string_view key) noexcept;
void note_store_key(std::string_view key) noexcept;

}  // namespace devguard::pytorch
