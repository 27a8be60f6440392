// The ranks' last collectives, lined up by communicator. docs/reference/formats.md describes the records.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "tools/report/merge/job_report.h"

namespace devguard::report {

enum class CallKind : std::uint8_t {
  kJoin,
  kSplit,
  kAllReduce,
  kReduceScatter,
  kAllGather,
  kAllToAll,
  kReduce,
  kGather,
  kBroadcast,
  kScatter,
  kSend,
  kReceive,
};

struct Seat;

struct RecordedCall {
  CallKind kind = CallKind::kJoin;
  int member = -1;
  int type = -1;
  int reduction = -1;
  int root = -1;
  int peer = -1;
  int place = -1;
  std::int64_t number = 0;
  std::int64_t group = 0;
  std::int64_t after = 0;  // A group that its stream waits for.
  std::int64_t stream = 0;
  std::int64_t count = 0;
  const Seat* seat = nullptr;

  bool is_point_to_point() const { return kind == CallKind::kSend || kind == CallKind::kReceive; }
  std::int64_t bytes() const;
};

struct Membership {
  std::string id;
  std::string key;
  int rank = -1;
  int size = 0;
  int device = -1;
  std::int64_t made = 0;
  std::map<int, std::int64_t> sent;
  std::map<int, std::int64_t> received;
  bool has_left = false;
  bool is_abandoned = false;
  bool is_lost = false;
  bool is_blocked = false;
};

// What one process wrote last.
struct RankHistory {
  Process process;  // Once lined up, as its log gives it.
  std::int64_t time = 0;
  bool is_paused = false;
  bool is_final = false;
  bool is_partial = false;
  bool has_several_callers = false;
  std::string awaited_key;  // Of a communicator's unique id.
  int awaited_place = -1;
  std::map<int, Membership> members;
  std::vector<RecordedCall> calls;  // Oldest first.
  std::map<int, const Trace*> places;

  // Empty if it is not known.
  const Trace& place(int number) const;

  // It made no later call, as far as anyone can tell.
  bool is_current() const { return is_paused || is_final; }
};

struct Communicator;

// One rank of one communicator.
struct Seat {
  using Calls = std::vector<const RecordedCall*>;

  const Communicator* communicator = nullptr;
  const RankHistory* history = nullptr;
  const Membership* member = nullptr;
  int rank = -1;
  int label = -1;  // The rank that the user knows it by: in the job, where that is known.
  Calls collectives;
  std::map<int, Calls> sends;  // By peer.
  std::map<int, Calls> receives;

  // This rank's side of another rank's call. Null if it is not made, or no longer recorded.
  const RecordedCall* counterpart(const RecordedCall& call) const;

  // Whether it had not got to its side of the call.
  bool lacks(const RecordedCall& call) const;
};

struct Communicator {
  int number = 0;  // From 1, in the order of their making.
  int size = 0;
  std::map<int, Seat> seats;  // By rank. Those whose records are missing have none.

  const Seat* seat(int rank) const;
  std::vector<int> labels() const;
};

class Collectives {
 public:
  RankHistory& add_history() { return histories_.emplace_back(); }

  // Ranks run the same code, so they share their places.
  const Trace* intern(Trace trace);

  void line_up(const std::vector<Process>& processes);

  const std::deque<RankHistory>& histories() const { return histories_; }
  const std::deque<Communicator>& communicators() const { return communicators_; }

 private:
  std::deque<RankHistory> histories_;
  std::deque<Communicator> communicators_;
  std::map<std::uint64_t, Trace> places_;
};

const RecordedCall* numbered(const Seat::Calls& calls, std::int64_t number);

inline const Trace& place_of(const RecordedCall& call) { return call.seat->history->place(call.place); }

// Whether NCCL can pair the two.
bool agree(const RecordedCall& one, const RecordedCall& other);

// A finding that only the whole job shows.
struct CollectiveFinding {
  Finding finding;
  std::vector<const RecordedCall*> calls;          // Those at fault, or that wait.
  std::vector<const RankHistory*> awaiting_ids{};  // Ranks that wait before their first call.
};

}  // namespace devguard::report
