#include "shim/state/collective_history.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "shim/base/hash.h"
#include "shim/base/lock.h"
#include "shim/base/modules.h"
#include "shim/base/symbols.h"
#include "shim/state/stream_marks.h"
#include "shim/state/thread_state.h"

namespace devguard::collectives {
namespace {

struct State {
  History known;  // Without its calls.
  std::array<Made, History::kMaxCalls> ring;
  std::uint64_t call_count = 0;
  std::uint32_t member_count = 0;
  std::unordered_map<Word, std::uint32_t> by_handle;
  std::vector<std::uint32_t> awaiting_handles;
  const ThreadState* first_caller = nullptr;
  Progress progress;
};

constinit Lock lock;
constinit State* state = nullptr;
constinit std::atomic<std::uint64_t> group_count{0};
constinit thread_local std::uint64_t open_group = 0;
constinit thread_local std::uint64_t next_key = 0;

// The rest of this namespace needs the lock, except where it says otherwise.

void take_arrived_handles() {
  std::erase_if(state->awaiting_handles, [](std::uint32_t index) {
    Member& member = state->known.members.at(index);
    if (!is_readable(member.handle_at)) return true;
    member.handle = load<Word>(member.handle_at);
    if (member.handle != 0) state->by_handle[member.handle] = index;
    return member.handle != 0;
  });
}

std::optional<std::uint32_t> find(Word handle) {
  if (state == nullptr) return std::nullopt;
  if (!state->by_handle.contains(handle)) take_arrived_handles();
  const auto found = state->by_handle.find(handle);
  return found != state->by_handle.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<std::uint32_t> add_member(const Member& member) {
  if (state == nullptr) state = new State;
  auto& members = state->known.members;
  if (members.size() == History::kMaxMembers) {
    state->known.has_unrecorded_member = true;
    const auto is_over = [](const auto& entry) { return entry.second.has_left && entry.second.handle == 0; };
    const auto oldest = std::ranges::find_if(members, is_over);
    if (oldest == members.end()) return std::nullopt;
    members.erase(oldest);
  }
  // A handle that never came must not be taken from the next call that is given the same place.
  take_arrived_handles();
  std::erase_if(state->awaiting_handles,
                [&](std::uint32_t index) { return members.at(index).handle_at == member.handle_at; });
  members.emplace(++state->member_count, member);
  ++state->progress.changes;
  return state->member_count;
}

// The members of this thread's calls whose `handle_at` is not to be read yet: NCCL has not cleared it.
constinit thread_local std::uint32_t first_unreturned = 0;
constinit thread_local std::uint32_t last_unreturned = 0;

void await_handle(std::uint32_t index, bool is_first) {
  if (is_first) first_unreturned = index;
  last_unreturned = index;
}

std::uint64_t group_of(const Call& call) {
  if (call.thread.open_groups == 0) return ++group_count;
  return open_group != 0 ? open_group : open_group = ++group_count;
}

void add(Made made, const Call& call) {
  Member& member = state->known.members.at(made.member);
  // A graph repeats its calls unseen.
  if (call.thread.capture && !std::exchange(member.is_lost, true)) ++state->progress.changes;
  if (member.is_lost) return;
  auto& by_peer = call.entry.name() == "ncclSend" ? member.sent : member.received;
  made.number = (made.peer < 0 ? member.made : by_peer[made.peer])++;
  made.entry = &call.entry;
  member.last_thread = &call.thread;
  state->ring[state->call_count++ % History::kMaxCalls] = made;
  ++state->progress.changes;
}

void note_that_the_job_goes_on() {
  if (!std::exchange(state->progress.was_interrupted, false)) return;
  for (auto& [index, member] : state->known.members) member.is_abandoned = member.was_aborted;
}

// These two need no lock. Unwinding is the costly part, so Python's frames stand alone where there are any.
Stack stack_of(const Call& call, python::StackId backward = python::kNoStack) {
  if (const python::StackId own = python::capture_stack(); own != python::kNoStack) return {0, own};
  return backward != python::kNoStack ? Stack{} : call.stack();
}

// These queries only read the communicator, and the call is about to do the same.
void ask_for_place_of_split(const Call& call) {
  const Word handle = call.word(Role::kCommunicator);
  std::unique_lock held(lock);
  const auto index = find(handle);
  if (!index || state->known.members.at(*index).size != 0 || state->known.members.at(*index).is_lost) return;
  held.unlock();
  const auto ask = [&](const char* name) {
    auto* query = reinterpret_cast<int (*)(Word, int*)>(find_function_beside(call.real, name));
    int answer = -1;
    return query != nullptr && query(handle, &answer) == cuda::kSuccess ? answer : -1;
  };
  const int rank = ask("ncclCommUserRank");
  const int size = ask("ncclCommCount");
  held.lock();
  if (find(handle) != index) return;
  Member& member = state->known.members.at(*index);
  member.rank = rank;
  member.size = std::max(size, 0);
  member.is_lost = rank < 0 || size < 2;
}

int number_or_none(const Call& call, Role role) { return call.has(role) ? call.number(role) : -1; }

}  // namespace

void add_join(const Call& call, int device) {
  const python::StackId backward = backward_caller.load();
  const Word unique_id = call.has(Role::kUniqueId) ? call.word(Role::kUniqueId) : call.word(Role::kUniqueIds);
  if (unique_id == 0 || call.word(Role::kOut) == 0) return;
  const Stack stack = stack_of(call, backward);
  const std::uint64_t id = hash_text({reinterpret_cast<const char*>(unique_id), sizeof(roles::UniqueId::Type)});
  // With NCCL_COMM_ID all communicators have the same id.
  const bool is_anonymous = std::getenv("NCCL_COMM_ID") != nullptr;
  const std::lock_guard held(lock);
  if (state == nullptr) state = new State;
  state->known.has_unrecorded_member |= is_anonymous;
  if (is_anonymous) return;
  const auto index = add_member({.handle_at = call.word(Role::kOut),
                                 .id = id,
                                 .key = std::exchange(next_key, 0),
                                 .rank = call.number(Role::kRank),
                                 .size = call.number(Role::kRankCount),
                                 .device = device});
  if (!index) return;
  await_handle(*index, true);
  note_that_the_job_goes_on();
  add({.member = *index, .group = group_of(call), .stack = stack, .backward = backward}, call);
}

void add_joins(const Call& call) {
  const int size = call.number(Role::kRankCount);
  if (size < 2 || size > kMaxDevices || call.word(Role::kOut) == 0) return;
  const Stack stack = stack_of(call);
  const std::uint64_t group = group_of(call);
  const std::uint64_t id = mix(mix(getpid(), std::chrono::system_clock::now().time_since_epoch().count()), group);
  const std::lock_guard held(lock);
  for (int rank = 0; rank < size; ++rank) {
    const auto index = add_member({.handle_at = call.word(Role::kOut) + rank * sizeof(Word),
                                   .id = id,
                                   .rank = rank,
                                   .size = size,
                                   .device = call.listed_device(rank)});
    if (!index) return;
    await_handle(*index, rank == 0);
    add({.member = *index, .group = group, .stack = stack}, call);
  }
}

void add_split(const Call& call) {
  ask_for_place_of_split(call);
  const Stack stack = stack_of(call);
  const std::lock_guard held(lock);
  const auto index = find(call.word(Role::kCommunicator));
  if (!index) return;
  add({.member = *index, .group = group_of(call), .stack = stack}, call);
  Member& parent = state->known.members.at(*index);
  const int colour = call.number(Role::kColour);
  const std::uint64_t id = mix(mix(parent.id, ++parent.splits), colour);
  if (colour < 0 || call.word(Role::kOut) == 0) return;
  if (const auto child = add_member({.handle_at = call.word(Role::kOut), .id = id, .device = parent.device, .made = 1}))
    await_handle(*child, true);
}

void add_operation(const Call& call, int device) {
  const python::StackId backward = backward_caller.load();
  // NCCL drops a call with nothing to move.
  if (!call.has(Role::kDataType) || call.touches_no_data()) return;
  ask_for_place_of_split(call);
  const Stack stack = stack_of(call, backward);
  const std::uint64_t group = group_of(call);
  const Word stream = stream_key(call, device);
  const std::uint64_t after = mark_stream(stream, group);
  const std::lock_guard held(lock);
  const auto index = find(call.word(Role::kCommunicator));
  if (!index) return;
  const Member& member = state->known.members.at(*index);
  const int peer = number_or_none(call, Role::kPeerRank);
  if (call.has(Role::kPeerRank) && (peer < 0 || peer >= member.size)) return;
  if (backward == python::kNoStack) {
    if (state->first_caller == nullptr) state->first_caller = &call.thread;
    state->known.has_several_callers |= state->first_caller != &call.thread;
  }
  note_that_the_job_goes_on();
  add({.member = *index,
       .group = group,
       .after = after,
       .count = call.word(Role::kExtent64),
       .stream = stream,
       .type = call.number(Role::kDataType),
       .reduction = number_or_none(call, Role::kReduction),
       .root = number_or_none(call, Role::kRoot),
       .peer = peer,
       .stack = stack,
       .backward = backward},
      call);
}

void add_leave(const Call& call) {
  const std::lock_guard held(lock);
  const auto index = find(call.word(Role::kCommunicator));
  if (!index) return;
  Member& member = state->known.members.at(*index);
  member.has_left = true;
  member.was_aborted = call.entry.name() == "ncclCommAbort";
  ++state->progress.changes;
}

void take_handles() {
  const std::uint32_t first = std::exchange(first_unreturned, 0);
  const std::lock_guard held(lock);
  if (state == nullptr) return;
  for (std::uint32_t index = first; first != 0 && index <= last_unreturned; ++index) {
    if (state->known.members.contains(index)) state->awaiting_handles.push_back(index);
  }
  take_arrived_handles();
}

// NCCL launches none of a group's calls if one is refused, and after any other failure the communicator is unusable.
void withdraw(const Call& failed) {
  first_unreturned = 0;
  const std::lock_guard held(lock);
  if (state == nullptr) return;
  const auto own = find(failed.word(Role::kCommunicator));
  const bool is_grouped = failed.entry.action == Action::kEndGroup || failed.thread.open_groups > 0;
  const std::uint64_t oldest = state->call_count - std::min<std::uint64_t>(state->call_count, History::kMaxCalls);
  for (std::uint64_t at = state->call_count; at > oldest; --at) {
    Made& made = state->ring[(at - 1) % History::kMaxCalls];
    const auto found = state->known.members.find(made.member);
    if (made.entry == nullptr || found == state->known.members.end()) continue;
    Member& member = found->second;
    const bool is_its_own = made.entry == &failed.entry && member.last_thread == &failed.thread && !member.is_lost &&
                            (own ? made.member == *own : member.handle == 0 && !member.has_left);
    if (is_grouped ? made.group != open_group : !is_its_own) continue;
    auto& by_peer = made.entry->name() == "ncclSend" ? member.sent : member.received;
    (made.peer < 0 ? member.made : by_peer[made.peer]) = made.number;
    member.is_lost = true;
    member.has_left |= member.handle == 0;
    made.entry = nullptr;
  }
  state->progress.was_interrupted = true;
  ++state->progress.changes;
}

void add_end(const Call& call) {
  if (call.entry.action == Action::kEndGroup) {
    if (call.thread.open_groups == 0) open_group = 0;
    return;
  }
  const std::lock_guard held(lock);
  const auto index = find(call.word(Role::kCommunicator));
  if (!index) return;
  Member& member = state->known.members.at(*index);
  state->by_handle.erase(std::exchange(member.handle, 0));
  state->progress.was_interrupted |= member.was_aborted;
}

void start_id_wait(std::uint64_t key) {
  const python::StackId backward = backward_caller.load();
  const Stack stack{0, python::capture_stack()};
  const std::lock_guard held(lock);
  if (state == nullptr) state = new State;
  state->known.awaited_key = key;
  state->known.id_wait = {.stack = stack, .backward = backward};
  ++state->progress.changes;
}

void note_id_key(std::uint64_t key) {
  next_key = key;
  const std::lock_guard held(lock);
  if (state == nullptr || state->known.awaited_key != key) return;
  state->known.awaited_key = 0;
  ++state->progress.changes;
}

Progress progress() {
  const std::lock_guard held(lock);
  if (state == nullptr) return {};
  state->progress.has_live_member =
      state->known.awaited_key != 0 || std::ranges::any_of(state->known.members, [](const auto& entry) {
        return entry.second.handle != 0 || !entry.second.has_left;
      });
  return state->progress;
}

History history() {
  const std::lock_guard held(lock);
  if (state == nullptr) return {};
  History copy = state->known;
  for (auto at = state->call_count - std::min<std::uint64_t>(state->call_count, History::kMaxCalls);
       at < state->call_count; ++at) {
    const Made& made = state->ring[at % History::kMaxCalls];
    if (made.entry != nullptr && copy.members.contains(made.member)) copy.calls.push_back(made);
  }
  return copy;
}

void forget_parent_history() noexcept { state = nullptr; }

}  // namespace devguard::collectives
