// stream-race: two streams use the same memory, one writes, and nothing orders them. Only with --races.
#include <algorithm>
#include <deque>
#include <map>
#include <mutex>

#include "shim/base/options.h"
#include "shim/inspect/accesses.h"
#include "shim/inspect/advice.h"
#include "shim/state/current_stream.h"
#include "shim/state/order.h"
#include "shim/tensors/running_operator.h"
#include "shim/tensors/tensor_blocks.h"
#include "tools/schema/pytorch.h"

namespace devguard {
namespace {

constexpr std::size_t kRememberedAccesses = 4096;  // For each stream.

struct PastAccess {
  Word address;
  std::size_t size;
  std::uint64_t tick;
  const Kernel* kernel;
  std::uint64_t integers;
  const Entry* entry;
  Stack stack;
  std::uint32_t tensor;  // Zero if the memory is no known tensor's.
  bool writes;
  bool is_exact;
  bool may_be_counter;
  bool ignores_current_stream;  // It is in the default stream, while PyTorch's current one is another.
};

struct History {
  Word stream = 0;
  Owner owner;
  std::deque<PastAccess> accesses;
};

struct Race {
  Access access;
  PastAccess now;
  PastAccess earlier;
  Word stream;
  Owner owner;
};

constinit Lock lock;

// By timeline. Needs the lock.
std::map<int, History>& histories() {
  static constinit std::map<int, History>* all = nullptr;
  if (all == nullptr) all = new std::map<int, History>;
  return *all;
}

bool points_to_integers(const Access& access) {
  const KernelParameter* parameter = access.argument.parameter;
  return parameter != nullptr && (parameter->type.ends_with("int*") || parameter->type.ends_with("long*"));
}

// Two kernels with different whole numbers may have been given different parts, and counters are updated atomically.
bool kernels_meet(const PastAccess& one, const PastAccess& other) {
  const std::uint64_t shared = one.integers & other.integers;
  if (shared != one.integers && shared != other.integers) return false;
  return !one.writes || !other.writes || (one.kernel != other.kernel && !one.may_be_counter);
}

// Streams often share out one buffer by offsets that only their kernels know. A whole buffer leaves no such doubt.
bool is_certain(const PastAccess& one, const PastAccess& other) {
  if (one.is_exact && other.is_exact) return true;
  if (one.kernel != nullptr && other.kernel != nullptr) return kernels_meet(one, other);
  const PastAccess& exact = one.is_exact ? one : other;
  const auto allocation = ledger().memory.find(exact.address);
  return exact.size == 1 || !allocation || exact.size >= allocation->size || pytorch::g_take_running_operator.load();
}

std::optional<Race> find_race(const Access& access, const PastAccess& now, const order::Work& work) {
  for (const auto& [timeline, history] : histories()) {
    for (auto past = history.accesses.rbegin(); past != history.accesses.rend(); ++past) {
      if (work.after.covers(order::Point{timeline, past->tick})) break;
      const bool overlaps = past->address < now.address + now.size && now.address < past->address + past->size;
      // An allocator reuses memory once its own query, or that of NCCL's watchdog, has found the last use finished.
      const bool is_safely_reused =
          (now.tensor == 0 || now.tensor != past->tensor) && work.polled.covers(order::Point{timeline, past->tick});
      if (overlaps && !is_safely_reused && (past->writes || now.writes) && is_certain(*past, now))
        return Race{access, now, *past, history.stream, history.owner};
    }
  }
  return std::nullopt;
}

std::string stream_name(Word stream, Owner owner) {
  return (stream == 0                        ? "the default stream of "
          : stream == cuda::kPerThreadStream ? "a thread's default stream on "
                                             : "a stream of ") +
         name_of(owner);
}

std::string hint_for(const Finding& finding, const Race& race, const order::Work& work) {
  // Told to make its current stream wait for the other, it would make that stream wait for itself.
  if (race.now.ignores_current_stream || (race.now.tensor != 0 && pytorchs_current_stream(work.owner) == race.stream &&
                                          race.owner == work.owner && race.now.entry->library != Library::kNccl)) {
    return how_to_use_current_stream(finding.stack);
  }
  if (race.earlier.ignores_current_stream)
    return "The fault is in the other work. " + how_to_use_current_stream(race.earlier.stack);
  if (race.access.is_new) {
    return "The allocator reused the memory of a tensor that was freed while the other stream could still use it. Call "
           "tensor.record_stream(stream) on that tensor, or keep it until this stream has waited for the other.";
  }
  if (!is_from_pytorch(finding.stack))
    return "Record an event in the other stream after its work, and make this stream wait for it with "
           "cudaStreamWaitEvent.";
  return race.earlier.entry->library == Library::kNccl
             ? "Call .wait() on the handle that the collective returned, before this line."
             : "Make this stream wait before this line: torch.cuda.current_stream().wait_stream(other_stream).";
}

void report_race(Inspection& inspection, const Race& race, const order::Work& work, const Kernel* kernel) {
  const AddressArgument& argument = race.access.argument;
  // Lightning builds DDP in a side stream and never waits for its first broadcast, which no user can change.
  const bool is_note = python::passes_through(race.earlier.stack.python, relied::kInputMoverFile);
  inspection.report({race.owner, work.owner, argument.position, kernel, is_note}, [&](Finding& finding) {
    const Whereabouts memory = whereabouts_of(argument.address);
    const PastAccess& earlier = race.earlier;
    const std::string other =
        earlier.kernel != nullptr ? "kernel " + earlier.kernel->name : std::string(earlier.entry->name());
    blame(finding, "the memory", memory.owner, memory.origin);
    // Pinned and managed memory belong to no GPU, whichever was current when they were allocated.
    if (memory.kind == MemoryKind::kShared) {
      const Allocation shared = ledger().memory.find(argument.address).value_or(Allocation{});
      const bool is_hosts = shared.is_pinned != 0 || shared.is_registered != 0;
      finding.culprit->name = is_hosts ? "the pinned memory" : "the managed memory";
      finding.culprit->device = is_hosts ? "cpu" : "";
    }
    finding.message = runner_of(inspection.call(), kernel) + (race.access.writes ? " writes" : " reads") +
                      " memory in " + stream_name(work.stream, work.owner) + ", while " + other + " may still " +
                      (earlier.writes ? "write" : "read") + " it in " + stream_name(race.stream, race.owner);
    finding.related.push_back({"The other stream was given its work", earlier.stack});
    if (const auto stream = ledger().streams.find(race.stream))
      finding.related.push_back({"That stream was created", stream->origin});
    std::erase_if(finding.related, [](const RelatedPlace& place) { return !place.stack.known(); });
    finding.details.emplace_back("No event or wait orders the two, so the result depends on timing.");
    finding.hint = hint_for(finding, race, work);
  });
}

// A pool orders the reuse of its memory by itself.
void forget_memory(Inspection& inspection) {
  if (!options().races) return;
  const Word base = inspection.call().result(), size = inspection.call().word(Role::kSize);
  const std::lock_guard held(lock);
  for (auto& [timeline, history] : histories())
    std::erase_if(history.accesses, [&](const PastAccess& past) { return past.address - base < size; });
}

void check_accesses(Inspection& inspection) {
  if (!options().races) return;
  const Call& call = inspection.call();
  const order::Work work = order::enqueue(call);
  const Accesses accesses = accesses_of(call);
  if (!work || accesses.list.empty()) return;
  std::vector<std::uint32_t> tensors;
  tensors.reserve(accesses.list.size());
  for (const Access& access : accesses.list)
    tensors.push_back(pytorch::find_tensor_block(access.argument.address).value_or(pytorch::TensorBlock{}).sequence);
  const bool ignores_current_stream = work.stream <= cuda::kPerThreadStream && std::ranges::max(tensors) != 0 &&
                                      pytorchs_current_stream(work.owner) > cuda::kPerThreadStream;
  // Unwinding through PyTorch would cost more than the launch, and its own frames say nothing.
  const Stack stack = pytorch::g_take_running_operator.load() && !ignores_current_stream
                          ? Stack{0, python::capture_stack()}
                          : call.stack();
  std::optional<Race> race;
  {
    const std::lock_guard held(lock);
    History& own = histories()[work.point.timeline];
    own.stream = work.stream;
    own.owner = work.owner;
    for (const Access& access : accesses.list) {
      const PastAccess now{access.argument.address,
                           access.size,
                           work.point.tick,
                           accesses.kernel,
                           accesses.integers,
                           &call.outermost().entry,
                           stack,
                           tensors[&access - accesses.list.data()],
                           access.writes,
                           access.is_exact,
                           points_to_integers(access),
                           ignores_current_stream};
      if (!race) race = find_race(access, now, work);
      if (own.accesses.size() == kRememberedAccesses) own.accesses.pop_front();
      own.accesses.push_back(now);
    }
  }
  if (!race) return;
  order::take_all_as_finished();
  report_race(inspection, *race, work, accesses.kernel);
}

DEVGUARD_CHECK("stream-race", kBefore, check_accesses, Action::kLaunch, Action::kCompute, Action::kCollective,
               Action::kCopy, Action::kFill);
DEVGUARD_CHECK("stream-race", kDone, forget_memory, Action::kAllocateFromPool);

}  // namespace
}  // namespace devguard
