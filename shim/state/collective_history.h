// This process's communicators and its last calls on them, in bounded memory. Only the report can compare ranks.
#pragma once

#include <atomic>
#include <map>
#include <vector>

#include "shim/api/call.h"

namespace devguard::collectives {

// One rank of a communicator.
struct Member {
  Word handle = 0;        // 0 until NCCL has given it, and once it is destroyed.
  Word handle_at = 0;     // Where NCCL will put it.
  std::uint64_t id = 0;   // The same in every rank.
  std::uint64_t key = 0;  // Under which the unique id was handed over, if that was seen.
  int rank = -1;          // Those of a split are known from its first use on.
  int size = 0;
  int device = -1;
  std::uint64_t made = 0;  // Collectives, of which joining is the first.
  std::uint64_t splits = 0;
  std::map<int, std::uint64_t> sent;  // By peer.
  std::map<int, std::uint64_t> received;
  const ThreadState* last_thread = nullptr;
  bool has_left = false;
  bool was_aborted = false;
  bool is_abandoned = false;  // The job went on after the abort.
  bool is_lost = false;       // A call failed or was captured, so later ones can no longer be counted.
};

struct Made {
  const Entry* entry = nullptr;
  std::uint32_t member = 0;
  std::uint64_t number = 0;  // Among the member's collectives, or its sends to or receives from the peer.
  std::uint64_t group = 0;   // Calls that NCCL launches together have the same.
  std::uint64_t after = 0;   // The latest group that its stream was behind.
  std::uint64_t count = 0;
  Word stream = 0;
  int type = -1;
  int reduction = -1;
  int root = -1;
  int peer = -1;
  Stack stack;
  python::StackId backward = python::kNoStack;  // What started the backward pass that was running.
};

struct History {
  // About as many launches as CUDA lets a host get ahead of a GPU that is stuck.
  static constexpr std::size_t kMaxCalls = 1024;
  static constexpr std::size_t kMaxMembers = 256;

  std::map<std::uint32_t, Member> members;  // By the order of their making.
  std::vector<Made> calls;                  // Oldest first.
  std::uint64_t awaited_key = 0;            // Of a unique id that a thread is waiting for,
  Made id_wait;                             // with its stack.
  bool has_unrecorded_member = false;
  bool has_several_callers = false;  // Threads, not counting those of a backward pass.
};

struct Progress {
  std::uint64_t changes = 0;
  bool has_live_member = false;  // Or one that waits for its unique id.
  bool was_interrupted = false;  // Since the last call, an abort or a failure has let waiting threads go.
};

// The stack that started the backward pass that is running, if any. Autograd's threads have no frames of their own.
inline constinit std::atomic<python::StackId> backward_caller{python::kNoStack};

// Each of these comes before its call, which may never return.
void add_join(const Call& call, int device);
void add_joins(const Call& call);
void add_split(const Call& call);
void add_operation(const Call& call, int device);
void add_leave(const Call& call);

// And these after.
void take_handles();
void withdraw(const Call& failed);
void add_end(const Call& call);

// For a library that hands unique ids over. This thread's next communicator is the one that the key stands for.
void start_id_wait(std::uint64_t key);
void note_id_key(std::uint64_t key);

Progress progress();
History history();

void forget_parent_history() noexcept;

}  // namespace devguard::collectives
