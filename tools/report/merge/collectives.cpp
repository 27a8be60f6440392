#include "tools/report/merge/collectives.h"

#include <algorithm>
#include <tuple>

#include "tools/report/base/files.h"
#include "tools/report/base/text.h"

namespace devguard::report {
namespace {

constexpr std::size_t kMaxPlaces = 5000;
constexpr int kFirstUserReduction = 5;

std::int64_t count_for(const std::map<int, std::int64_t>& by_peer, int peer) {
  const auto found = by_peer.find(peer);
  return found == by_peer.end() ? 0 : found->second;
}

// A rank learns its number in a split at its first call there. Those that made none take the seats that are left.
bool fill_seats(Communicator& communicator, const std::vector<Seat>& seats) {
  std::vector<Seat> unplaced;
  for (const Seat& seat : seats) {
    if (seat.member->size == 0) {
      unplaced.push_back(seat);
      continue;
    }
    if (communicator.size == 0) communicator.size = seat.member->size;
    const bool fits = seat.member->size == communicator.size && seat.rank >= 0 && seat.rank < communicator.size;
    if (!fits || !communicator.seats.emplace(seat.rank, seat).second) return false;
  }
  if (communicator.seats.empty()) return false;
  if (std::ssize(seats) != communicator.size) return true;
  int rank = 0;
  for (Seat& seat : unplaced) {
    while (communicator.seats.contains(rank)) ++rank;
    seat.rank = rank;
    communicator.seats.emplace(rank, seat);
  }
  return true;
}

void label_seats(Communicator& communicator) {
  std::set<int> job_ranks;
  for (const auto& [rank, seat] : communicator.seats) job_ranks.insert(seat.history->process.rank);
  const bool has_job_ranks = job_ranks.size() == communicator.seats.size() && *job_ranks.begin() >= 0;
  for (auto& [rank, seat] : communicator.seats) seat.label = has_job_ranks ? seat.history->process.rank : rank;
}

}  // namespace

std::int64_t RecordedCall::bytes() const {
  constexpr int kSizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return std::min(count, INT64_MAX / 8) * (type >= 0 && type < std::ssize(kSizes) ? kSizes[type] : 1);
}

const RecordedCall* numbered(const Seat::Calls& calls, std::int64_t number) {
  const auto found = std::ranges::lower_bound(calls, number, {}, &RecordedCall::number);
  return found != calls.end() && (*found)->number == number ? *found : nullptr;
}

const RecordedCall* Seat::counterpart(const RecordedCall& call) const {
  if (!call.is_point_to_point()) return numbered(collectives, call.number);
  const auto& by_peer = call.kind == CallKind::kSend ? receives : sends;
  const auto found = by_peer.find(call.seat->rank);
  return found == by_peer.end() ? nullptr : numbered(found->second, call.number);
}

bool Seat::lacks(const RecordedCall& call) const {
  const auto& by_peer = call.kind == CallKind::kSend ? member->received : member->sent;
  return !member->is_lost &&
         call.number >= (call.is_point_to_point() ? count_for(by_peer, call.seat->rank) : member->made);
}

const Seat* Communicator::seat(int rank) const {
  const auto found = seats.find(rank);
  return found == seats.end() ? nullptr : &found->second;
}

std::vector<int> Communicator::labels() const {
  std::vector<int> labels;
  for (const auto& [rank, seat] : seats) add_rank(labels, seat.label);
  return labels;
}

const Trace* Collectives::intern(Trace trace) {
  // A library makes the call on the program's behalf, and it is the program that has to change.
  const auto is_own = [](const Frame& frame) {
    return frame.python && !frame.framework && !installed_path(frame.file);
  };
  if (const auto own = std::ranges::find_if(trace.stack, is_own); own != trace.stack.end()) trace.site = *own;
  std::string identity;
  for (const Frame& frame : trace.stack) append(identity, frame.file, frame.line, frame.module, frame.offset, '\n');
  if (places_.size() >= kMaxPlaces) {
    trace.stack = {trace.site};
    identity = concat(trace.site.file, trace.site.line, trace.site.module, trace.site.offset);
  }
  if (places_.size() >= 10 * kMaxPlaces) return nullptr;
  return &places_.try_emplace(stable_hash(identity), std::move(trace)).first->second;
}

void Collectives::line_up(const std::vector<Process>& processes) {
  const auto identity = [](const Process& process) { return std::tuple(process.host, process.pid, process.started); };
  std::map<std::tuple<std::string, int, std::int64_t>, const Process*> logged;
  for (const Process& process : processes) logged.emplace(identity(process), &process);
  for (RankHistory& history : histories_) {
    if (const auto found = logged.find(identity(history.process)); found != logged.end())
      history.process = *found->second;
  }
  std::ranges::stable_sort(histories_, {}, [](const RankHistory& history) { return history.process.rank; });

  std::map<std::string, std::vector<Seat>> by_id;
  std::vector<std::pair<int, const std::vector<Seat>*>> in_order;
  for (const RankHistory& history : histories_) {
    for (const auto& [index, member] : history.members) {
      std::vector<Seat>& seats = by_id[member.id];
      if (seats.empty()) in_order.emplace_back(index, &seats);
      Seat& seat = seats.emplace_back();
      seat.history = &history;
      seat.member = &member;
      seat.rank = member.rank;
    }
  }
  std::ranges::stable_sort(in_order, {}, [](const auto& entry) { return entry.first; });
  std::map<const Membership*, Seat*> seat_of;
  for (const auto& [index, seats] : in_order) {
    Communicator& communicator = communicators_.emplace_back();
    if (!fill_seats(communicator, *seats)) {
      communicators_.pop_back();
      continue;
    }
    communicator.number = static_cast<int>(communicators_.size());
    label_seats(communicator);
    for (auto& [rank, seat] : communicator.seats) {
      seat.communicator = &communicator;
      seat_of[seat.member] = &seat;
    }
  }
  for (RankHistory& history : histories_) {
    std::map<int, Seat*> seats;
    for (const auto& [index, member] : history.members) seats[index] = seat_of[&member];
    std::erase_if(history.calls, [&](const RecordedCall& call) { return seats[call.member] == nullptr; });
    for (RecordedCall& call : history.calls) {
      Seat& seat = *seats[call.member];
      call.seat = &seat;
      auto& by_peer = call.kind == CallKind::kSend ? seat.sends : seat.receives;
      Seat::Calls& calls = call.is_point_to_point() ? by_peer[call.peer] : seat.collectives;
      if (calls.empty() || calls.back()->number < call.number) calls.push_back(&call);
    }
  }
}

const Trace& RankHistory::place(int number) const {
  static const Trace unknown;
  const auto found = places.find(number);
  return found == places.end() || found->second == nullptr ? unknown : *found->second;
}

bool agree(const RecordedCall& one, const RecordedCall& other) {
  if (one.kind != other.kind && !one.is_point_to_point()) return false;
  // Each rank has its own handle for a reduction of the user's. Data that is only moved may pass for bytes.
  const bool is_plain_bytes = one.reduction < 0 && std::min(one.type, other.type) <= 1;
  return one.root == other.root && one.bytes() == other.bytes() && (one.type == other.type || is_plain_bytes) &&
         std::min(one.reduction, kFirstUserReduction) == std::min(other.reduction, kFirstUserReduction);
}

}  // namespace devguard::report
