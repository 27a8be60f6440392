#include "tools/simulator/driver/streams/background.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <mutex>
#include <span>

#include "tools/simulator/common/private_api.h"

namespace devguard::sim {
namespace {

// A GPU's queue of launches is about this long, and a host that has filled it waits.
constexpr int kMostOpen = 1024;

struct OpenWork {
  Tickets before;
  std::set<int> devices;
  std::set<const void*> communicators;
  std::promise<void> closing;
  std::shared_future<void> closed = closing.get_future();
};

// Not the driver's lock, so that work can end while a thread that waits for it holds that.
auto& mutex = *new std::mutex;
auto& open_work = *new std::map<uint64_t, OpenWork>;

template <typename Predicate>
Tickets open_tickets(Predicate is_wanted) {
  const std::lock_guard held(mutex);
  Tickets tickets;
  for (const auto& [ticket, work] : open_work) {
    if (is_wanted(work)) tickets.insert(ticket);
  }
  return tickets;
}

Tickets still_open(Tickets tickets) {
  const std::lock_guard held(mutex);
  std::erase_if(tickets, [](uint64_t ticket) { return !open_work.contains(ticket); });
  return tickets;
}

// A communicator's work ends in order, so its latest stands for all.
Tickets latest_of(const void* communicator) {
  const std::lock_guard held(mutex);
  for (auto work = open_work.rbegin(); work != open_work.rend(); ++work) {
    if (work->second.communicators.contains(communicator)) return {work->first};
  }
  return {};
}

bool await_for(const Tickets& tickets, int milliseconds) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds);
  return std::ranges::all_of(tickets, [&](uint64_t ticket) {
    std::unique_lock held(mutex);
    const auto work = open_work.find(ticket);
    if (work == open_work.end()) return true;
    const std::shared_future<void> closed = work->second.closed;
    held.unlock();
    if (milliseconds < 0) closed.wait();
    return closed.wait_until(limit) == std::future_status::ready;
  });
}

}  // namespace

Tickets background_before(CUstream stream) {
  if (!any_background_work()) return {};
  const Locked lock;
  const Stream& own = stream_of(stream);
  Tickets tickets = own.behind;
  streams.for_each([&](const Stream& other) {
    if (own.joins_implicitly(other)) tickets.insert(other.behind.begin(), other.behind.end());
  });
  return still_open(tickets);
}

Tickets background_on(int device) {
  if (!any_background_work()) return {};
  Tickets tickets = open_tickets([&](const OpenWork& work) { return work.devices.contains(device); });
  const Locked lock;
  streams.for_each([&](const Stream& stream) {
    if (stream.context->device == device) tickets.insert(stream.behind.begin(), stream.behind.end());
  });
  return tickets;
}

void put_behind(CUstream stream, const Tickets& tickets) {
  if (tickets.empty()) return;
  const Locked lock;
  Tickets& behind = stream_of(stream).behind;
  behind.insert(tickets.begin(), tickets.end());
  behind = still_open(behind);
}

void await(const Tickets& tickets) {
  if (!tickets.empty()) await_for(tickets, -1);
}

void require_ended(const Tickets& tickets) {
  if (!tickets.empty()) require(await_for(tickets, 0), CUDA_ERROR_NOT_READY);
}

}  // namespace devguard::sim

using namespace devguard::sim;

uint64_t devguard_sim_open_work(const DevguardSimOperation* operations, size_t count) {
  if (background_count >= kMostOpen) await(latest_of(operations->communicator));
  const Locked lock;
  const uint64_t ticket = next_id();
  OpenWork work;
  for (const DevguardSimOperation& operation : std::span(operations, count)) {
    work.devices.insert(operation.device);
    work.communicators.insert(operation.communicator);
    work.before.merge(latest_of(operation.communicator));
    // A thread with no context has no default stream.
    api([&] { work.before.merge(background_before(operation.stream)); });
  }
  {
    const std::lock_guard held(mutex);
    open_work.emplace(ticket, std::move(work));
    ++background_count;
  }
  for (const DevguardSimOperation& operation : std::span(operations, count))
    api([&] { stream_of(operation.stream).behind = {ticket}; });
  return ticket;
}

int devguard_sim_await_turn(uint64_t ticket, int milliseconds) {
  std::unique_lock held(mutex);
  const auto work = open_work.find(ticket);
  const Tickets before = work != open_work.end() ? work->second.before : Tickets();
  held.unlock();
  return await_for(before, milliseconds) ? 1 : 0;
}

void devguard_sim_close_work(uint64_t ticket) {
  const std::lock_guard held(mutex);
  auto work = open_work.extract(ticket);
  --background_count;
  work.mapped().closing.set_value();
}

int devguard_sim_await_work(uint64_t ticket, int milliseconds) { return await_for({ticket}, milliseconds) ? 1 : 0; }

void devguard_sim_await_communicator(const void* communicator, int milliseconds) {
  if (!any_background_work()) return;
  await_for(communicator != nullptr ? latest_of(communicator) : open_tickets([](const OpenWork&) { return true; }),
            milliseconds);
}
