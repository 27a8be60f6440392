// When this process initialized CUDA, and which GPUs it has opened.
#pragma once

#include <array>
#include <atomic>

#include "shim/stacks/stack.h"
#include "shim/state/owner.h"

namespace devguard {

// "GPU-" and the 36 characters that nvidia-smi shows.
using UuidText = std::array<char, 41>;

struct OpenedGpu {
  Stack where;
  UuidText uuid{};
  Stack device_chosen_at;  // By that thread, before this call.
  python::StackId work_started_at = python::kNoStack;
};

struct ProcessState {
  std::atomic<bool> initializing{false};
  std::atomic<bool> initialized{false};  // Publishes the next two.
  Stack initialized_at;
  const char* visible_devices_then = nullptr;
  bool forked_after_initializing = false;

  std::atomic<DeviceSet> opening{0};
  std::atomic<DeviceSet> opened{0};  // Publishes the members of `gpus`.
  std::array<OpenedGpu, kMaxDevices> gpus{};
  std::atomic<DeviceSet> in_communicators{0};
  std::atomic<bool> has_copied{false};
  std::atomic<bool> ran_out_of_memory{false};

  // From the first NCCL communicator that spans processes.
  std::atomic<int> nccl_rank{-1};
  std::atomic<int> nccl_rank_count{0};
};

extern constinit ProcessState process_state;

inline bool has_several_gpus() {
  const DeviceSet opened = process_state.opened.load(std::memory_order_relaxed);
  return (opened & (opened - 1)) != 0;
}

// Empty if the driver does not say.
UuidText uuid_text(int device);

// Whether this process is one of several in a distributed job.
bool is_rank();

void forget_parent_gpus() noexcept;

}  // namespace devguard
