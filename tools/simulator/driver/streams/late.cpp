#include "tools/simulator/driver/streams/late.h"

#include <algorithm>
#include <list>

#include "tools/schema/variables.h"
#include "tools/simulator/common/machine.h"
#include "tools/simulator/common/private_api.h"
#include "tools/simulator/driver/base/host_memory.h"
#include "tools/simulator/driver/base/rehearsal.h"

namespace devguard::sim {
namespace {

constexpr int kMostRefusals = 3;

const bool holds_writes = runs_late();

struct HeldWrite {
  unsigned char* address;
  std::vector<unsigned char> bytes;
  unsigned long long stream;
  unsigned long long tick;
  // Until this thread has computed the write, `bytes` is what the memory held before.
  unsigned long long rehearsed_by = 0;

  bool overlaps(const unsigned char* start, size_t size) const {
    return address < start + size && start < address + bytes.size();
  }
};

// All need the lock.
auto& held_writes = *new std::list<HeldWrite>;  // Oldest first.
auto& ended = *new Progress;
auto& rehearsed_reads = *new std::map<unsigned long long, Progress>;  // By thread.
auto& context_work = *new std::map<const Context*, Progress>;         // That of destroyed streams too.
auto& communicator_work = *new std::map<const void*, Progress>;

thread_local Stream* running = nullptr;

bool covers(const Progress& progress, unsigned long long stream, unsigned long long tick) {
  const auto known = progress.ticks.find(stream);
  return known != progress.ticks.end() && known->second >= tick;
}

void land(const Progress& progress) {
  held_writes.remove_if([&](const HeldWrite& write) {
    if (!covers(progress, write.stream, write.tick)) return false;
    // The program may have unmapped registered memory.
    if (write.rehearsed_by == 0 && is_mapped(address_of(write.address))) std::ranges::copy(write.bytes, write.address);
    return true;
  });
}

Stream& entered(CUstream handle) {
  Stream& own = stream_of(handle);
  if ((own.flags & CU_STREAM_NON_BLOCKING) != 0) return own;
  streams.for_each([&](const Stream& other) {
    if (own.joins_implicitly(other)) own.progress.join(other.progress);
  });
  return own;
}

HeldWrite& hold(unsigned char* address, size_t size) {
  return held_writes.emplace_back(
      HeldWrite{address, std::vector<unsigned char>(size), running->id, running->progress.ticks[running->id]});
}

}  // namespace

const bool is_late = holds_writes || std::getenv(env::kRaces.name) != nullptr;

void RunningWork::start(CUstream stream) {
  const Locked lock;
  Stream& own = entered(stream);
  context_work[own.context->home].ticks[own.id] = ++own.progress.ticks[own.id];
  outer_ = std::exchange(running, &own);
}

void RunningWork::end() { running = outer_; }

unsigned char* held_destination(unsigned char* address, size_t size) {
  if (holds_writes && !values_are_computed()) return hold(address, size).bytes.data();
  // Outside a rehearsal, as in a graph's replay, the dry run may go on to use this memory itself.
  land_earlier_writes();
  return address;
}

void add_held_bytes(const unsigned char* source, std::span<unsigned char> copy) {
  for (const HeldWrite& write : held_writes) {
    if (write.rehearsed_by != 0 || !write.overlaps(source, copy.size())) continue;
    if (!covers(running->progress, write.stream, write.tick)) continue;
    const unsigned char* first = std::max<const unsigned char*>(source, write.address);
    const unsigned char* last =
        std::min<const unsigned char*>(source + copy.size(), write.address + write.bytes.size());
    std::copy_n(write.bytes.begin() + (first - write.address), last - first, copy.begin() + (first - source));
  }
  if (values_are_computed()) land_earlier_writes();
}

void land_earlier_writes() {
  if (!is_late) return;
  const Locked lock;
  land(running->progress);
}

Progress progress_so_far() {
  if (!is_late) return {};
  const Locked lock;
  return {running->progress.ticks};
}

void run_behind(const Progress& other) {
  if (!is_late) return;
  const Locked lock;
  running->progress.join(other);
}

void wait_for(const Progress& progress) {
  if (!is_late) return;
  const Locked lock;
  ended.join(progress);
  land(progress);
}

void wait_for(CUstream stream) {
  if (!is_late) return;
  const Locked lock;
  wait_for(entered(stream).progress);
}

void wait_for(const Context& context) {
  if (!is_late) return;
  const Locked lock;
  wait_for(context_work[context.home]);
  streams.for_each([&](const Stream& stream) {
    if (stream.context->home == context.home) wait_for(stream.progress);
  });
}

void wait_for_all() {
  if (!is_late) return;
  const Locked lock;
  for (const auto& [context, progress] : context_work) wait_for(progress);
}

void require_ended(Progress& progress) {
  if (!is_late) return;
  const Locked lock;
  const auto has_ended = [](const auto& work) { return covers(ended, work.first, work.second); };
  require(std::ranges::all_of(progress.ticks, has_ended) || ++progress.refusals > kMostRefusals, CUDA_ERROR_NOT_READY);
  progress.refusals = 0;
  wait_for(progress);
}

void require_ended(CUstream stream) {
  if (!is_late) return;
  const Locked lock;
  require_ended(entered(stream).progress);
}

void note_rehearsed_upload(const unsigned char* source, size_t size) {
  if (!is_late) return;
  const Locked lock;
  if (std::ranges::any_of(held_writes, [&](const HeldWrite& write) { return write.overlaps(source, size); }))
    rehearsed_reads[thread_id()].join(running->progress);
}

void note_rehearsed_download(unsigned char* destination, size_t size) {
  if (!holds_writes) return;
  const Locked lock;
  HeldWrite& write = hold(destination, size);
  std::copy_n(destination, size, write.bytes.begin());
  write.rehearsed_by = thread_id();
}

void start_rehearsal() {
  if (!is_late || !driver_ready) return;
  const Locked lock;
  held_writes.remove_if([](const HeldWrite& write) { return write.rehearsed_by == thread_id(); });
}

void end_rehearsal() {
  if (!is_late || !driver_ready) return;
  const Locked lock;
  if (const auto read = rehearsed_reads.extract(thread_id())) land(read.mapped());
}

}  // namespace devguard::sim

using namespace devguard::sim;

void devguard_sim_hold_back_downloads() {
  if (!is_late || !driver_ready) return;
  const Locked lock;
  for (auto write = held_writes.rbegin(); write != held_writes.rend(); ++write) {
    if (write->rehearsed_by != thread_id()) continue;
    std::swap_ranges(write->bytes.begin(), write->bytes.end(), write->address);
    write->rehearsed_by = 0;
  }
}

CUresult devguard_sim_start_collective(CUstream stream, const void* communicator) {
  if (!is_late) return CUDA_SUCCESS;
  return locked_api([&] {
    const RunningWork work(stream);
    run_behind(communicator_work[communicator]);
    communicator_work[communicator] = progress_so_far();
    land_earlier_writes();
  });
}
