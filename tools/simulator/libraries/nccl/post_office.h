// Messages between the ranks of one machine, in the same process or not.
//
// Processes talk over abstract Unix sockets, which leave no file behind and close when a process dies. A thread in
// each process takes in whatever arrives, so a sender never waits for the receiving rank to call NCCL.
#pragma once

#include <atomic>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

namespace devguard::sim::nccl {

// Random, and the name of the process's socket.
using ProcessId = uint64_t;
constexpr ProcessId kAnyProcess = 0;

enum class Lane : uint64_t {
  kJoin,
  kRoster,
  kPointToPoint,
  kCollective,
  kReduced,
  // Tells the sender of a large message that it has been received.
  kReceipt,
  // Tells a rank that nothing more will come from the sender.
  kFarewell,
};

// Messages with the same label arrive in the order in which they were sent.
struct Label {
  uint64_t channel;
  int32_t from;
  int32_t to;
  Lane lane;

  auto operator<=>(const Label&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it.
};

struct Message {
  // Lets the receiver check that the sender made the same call.
  uint64_t signature = 0;
  size_t size = 0;
  std::unique_ptr<std::byte[]> bytes;
};

// The thread takes none of the job's signals.
void start_background_thread(std::function<void()> body);

uint64_t random_id();

// kAnyProcess if the socket could not be opened.
ProcessId this_process();

// False if the receiving process is gone.
bool send(ProcessId receiver, const Label& label, uint64_t signature, const void* bytes, size_t size);

// Waits for a message. Gives up once the sender has said farewell or its process is gone, or `cancelled` is set.
std::optional<Message> receive(ProcessId sender, const Label& label, const std::atomic<bool>& cancelled);

// Waits a few milliseconds at most, and tells whether receive() would now return at once.
bool is_settled(ProcessId sender, const Label& label);

bool is_gone(ProcessId process);

// Drops the messages that wait for a rank, and makes receivers look at their `cancelled` again.
void close_mailbox(uint64_t channel, int rank);

}  // namespace devguard::sim::nccl
