#include "tools/report/merge/collective_replay.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace devguard::report {
namespace {

// The default of NCCL_BUFFSIZE. A smaller send is taken to end without its receive.
constexpr std::int64_t kBufferedBytes = 4 << 20;
constexpr int kNone = -1;

// Each node happens once all that it needs has happened.
class Graph {
 public:
  int add_node(int needs = 0) {
    nodes_.push_back({needs, kNone});
    return static_cast<int>(nodes_.size()) - 1;
  }

  void add_need(int node, int needed) {
    if (needed == kNone) return;
    ++nodes_[node].needs;
    edges_.push_back({node, std::exchange(nodes_[needed].first_edge, static_cast<int>(edges_.size()))});
  }

  void start() {
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      if (nodes_[node].needs == 0) ready_.push_back(node);
    }
  }

  // For a node that was added with one need of no other node.
  void release(int node) {
    if (!has_happened(node) && --nodes_[node].needs == 0) ready_.push_back(node);
  }

  template <typename Visit>
  void run(Visit on_happening) {
    while (!ready_.empty()) {
      const int node = ready_.back();
      ready_.pop_back();
      on_happening(node);
      for (int edge = nodes_[node].first_edge; edge != kNone; edge = edges_[edge].next) release(edges_[edge].node);
    }
  }

  bool has_happened(int node) const { return node == kNone || nodes_[node].needs == 0; }

 private:
  struct Node {
    int needs;
    int first_edge;
  };
  struct Edge {
    int node;
    int next;
  };

  std::vector<Node> nodes_;
  std::vector<Edge> edges_;
  std::vector<int> ready_;
};

// The one rank that a call must hear from. kNone for nobody, and kAll for everybody.
constexpr int kAll = -2;
int rank_needed_by(const RecordedCall& call) {
  const bool is_root = call.root == call.seat->rank;
  switch (call.kind) {
    case CallKind::kSend: return call.bytes() > kBufferedBytes ? call.peer : kNone;
    case CallKind::kReceive: return call.peer;
    case CallKind::kBroadcast:
    case CallKind::kScatter: return is_root ? kNone : call.root;
    case CallKind::kReduce:
    case CallKind::kGather: return is_root ? kAll : kNone;
    default: return kAll;
  }
}

class Player {
 public:
  explicit Player(const Collectives& collectives) : collectives_(collectives) {
    // The calls of one group on one GPU start together, and end together. Their nodes come first, in pairs.
    for (const RankHistory& history : collectives.histories()) add_launches(history);
    for (const RankHistory& history : collectives.histories()) {
      for (const RecordedCall& call : history.calls) add_needs(call);
    }
  }

  Replay play() {
    Replay result;
    graph_.start();
    graph_.run([](int) {});
    std::set<const RankHistory*> busy;
    for (const RankHistory& history : collectives_.histories()) {
      const RecordedCall* call = first_unfinished(history);
      if (call != nullptr) std::ranges::copy(waits_of(*call), std::back_inserter(result.waits));
      if (call != nullptr) busy.insert(&history);
    }
    for (const RankHistory& history : collectives_.histories()) {
      for (const auto& [seat, node] : hosts_[&history]) {
        if (!busy.contains(&history) || !is_blocked(*seat)) graph_.release(node);
      }
    }
    // Which of its calls a blocked thread waits for is not known, so the end of any may free it.
    graph_.run([&](int node) {
      if (node >= 2 * std::ssize(owners_) || node % 2 == 0) return;
      for (const auto& [seat, host] : hosts_[owners_[node / 2]]) graph_.release(host);
    });
    for (const RankHistory& history : collectives_.histories()) {
      if (const RecordedCall* call = first_unfinished(history)) {
        result.circle = circle_from(call);
        break;
      }
    }
    return result;
  }

 private:
  static bool is_blocked(const Seat& seat) {
    return seat.member->is_blocked && seat.history->is_paused && !seat.history->process.succeeded;
  }

  int start_of(const RecordedCall& call) const {
    const RankHistory* history = call.seat->history;
    return starts_.at(history)[&call - history->calls.data()];
  }
  int end_of(const RecordedCall& call) const { return start_of(call) + 1; }

  void add_launches(const RankHistory& history) {
    std::map<std::pair<std::int64_t, int>, int> by_group;
    std::map<std::int64_t, int> last_in_stream;
    std::map<const Seat*, int> last_of_seat;
    std::vector<int>& starts = starts_[&history];
    for (const RecordedCall& call : history.calls) {
      const int device = call.seat->member->device;
      const auto [launch, is_new] = by_group.try_emplace({call.group, device});
      if (is_new) {
        launch->second = graph_.add_node();
        graph_.add_need(graph_.add_node(), launch->second);
        owners_.push_back(&history);
      }
      const int start = launch->second;
      starts.push_back(start);
      const auto follow = [&](int earlier) {
        if (earlier != kNone && earlier < start) graph_.add_need(start, earlier + 1);
      };
      follow(std::exchange(last_of_seat.try_emplace(call.seat, kNone).first->second, start));
      if (call.stream != 0) follow(std::exchange(last_in_stream.try_emplace(call.stream, kNone).first->second, start));
      if (const auto earlier = by_group.find({call.after, device}); earlier != by_group.end()) follow(earlier->second);
    }
  }

  // What must happen before the other rank takes part in the call. One process may have a thread for each rank, and
  // which thread is to make a call is not known.
  int node_for(const RecordedCall& call, const Seat* other) {
    if (other == nullptr) return kNone;
    if (const RecordedCall* counterpart = other->counterpart(call)) return start_of(*counterpart);
    if (!other->lacks(call) || other->history == call.seat->history) return kNone;
    const auto [host, is_new] = hosts_[other->history].try_emplace(other);
    return is_new ? host->second = graph_.add_node(1) : host->second;
  }

  // A rank that is so far ahead that it has forgotten the call has seen it end.
  bool is_long_past(const RecordedCall& call) {
    const Communicator* communicator = call.seat->communicator;
    const auto [oldest, is_new] = oldest_known_.try_emplace(communicator, 0);
    for (const auto& [rank, seat] : communicator->seats) {
      if (!is_new) break;
      const std::int64_t first = seat.collectives.empty() ? seat.member->made : seat.collectives.front()->number;
      oldest->second = std::max(oldest->second, first);
    }
    return call.number < oldest->second;
  }

  void add_needs(const RecordedCall& call) {
    const Communicator& communicator = *call.seat->communicator;
    const int needed = rank_needed_by(call);
    if (needed != kAll) return graph_.add_need(end_of(call), node_for(call, communicator.seat(needed)));
    if (is_long_past(call)) return;
    const auto [meeting, is_new] = meetings_.try_emplace({&communicator, call.number});
    if (is_new) {
      meeting->second = graph_.add_node();
      for (const auto& [rank, seat] : communicator.seats) graph_.add_need(meeting->second, node_for(call, &seat));
    }
    graph_.add_need(end_of(call), meeting->second);
  }

  // The earliest has started, since it can only be behind earlier ones.
  const RecordedCall* first_unfinished(const RankHistory& history, int device = kNone) {
    for (const RecordedCall& call : history.calls) {
      if (device != kNone && call.seat->member->device != device) continue;
      if (!graph_.has_happened(end_of(call)) && !waits_of(call, 1).empty()) return &call;
    }
    return nullptr;
  }

  std::vector<Wait> waits_of(const RecordedCall& call, std::size_t most = SIZE_MAX) {
    std::vector<Wait> waits;
    const int needed = rank_needed_by(call);
    if (needed == kAll && is_long_past(call)) return waits;
    const auto consider = [&](const Seat* seat) {
      if (!graph_.has_happened(node_for(call, seat))) waits.push_back({&call, seat, seat->counterpart(call)});
    };
    if (needed != kAll) consider(call.seat->communicator->seat(needed));
    for (const auto& [rank, seat] : call.seat->communicator->seats) {
      if (needed != kAll || waits.size() == most) break;
      consider(&seat);
    }
    return waits;
  }

  // The earliest unfinished call that the rank's side of `wait` is behind, as far as can be told.
  const RecordedCall* obstacle_of(const Wait& wait) {
    return first_unfinished(*wait.on->history, wait.counterpart != nullptr ? wait.on->member->device : kNone);
  }

  std::vector<Wait> circle_from(const RecordedCall* call) {
    std::vector<Wait> path;
    std::map<const RecordedCall*, std::size_t> visited;
    for (; call != nullptr && visited.emplace(call, path.size()).second; call = obstacle_of(path.back()))
      path.push_back(waits_of(*call, 1).front());
    if (call == nullptr) return {};
    return {path.begin() + static_cast<std::ptrdiff_t>(visited.at(call)), path.end()};
  }

  const Collectives& collectives_;
  Graph graph_;
  std::unordered_map<const RankHistory*, std::vector<int>> starts_;  // By call.
  std::vector<const RankHistory*> owners_;                           // By launch.
  // These nodes stand for a rank's going on to calls that it had not made.
  std::unordered_map<const RankHistory*, std::map<const Seat*, int>> hosts_;
  std::map<std::pair<const Communicator*, std::int64_t>, int> meetings_;
  std::unordered_map<const Communicator*, std::int64_t> oldest_known_;
};

}  // namespace

Replay replay(const Collectives& collectives) {
  if (std::ranges::none_of(collectives.histories(), &RankHistory::is_paused)) return {};
  return Player(collectives).play();
}

}  // namespace devguard::report
