// A collective or point-to-point operation, as the messages that one rank sends and receives.
#pragma once

#include <optional>

#include "tools/simulator/libraries/nccl/group.h"

namespace devguard::sim::nccl {

// Which ranks a rank exchanges data with.
enum class Peers { kNone, kAll, kRoot, kAllIfRoot };

// Which part of a buffer belongs to a peer.
enum class Part {
  kWhole,
  // The buffer holds `count` elements for each rank.
  kBlock,
  // The buffer's `count` elements are shared out evenly.
  kShare,
};

struct Pattern {
  Peers receivers;
  Part sent;
  Peers senders;
  // What arrives is either put in the sender's part, or reduced into the rank's own. Shares are then passed to all.
  Part received;
  bool reduces;
};

constexpr Pattern kAllReduce{Peers::kAll, Part::kShare, Peers::kAll, Part::kShare, true};
constexpr Pattern kReduce{Peers::kRoot, Part::kWhole, Peers::kAllIfRoot, Part::kWhole, true};
constexpr Pattern kReduceScatter{Peers::kAll, Part::kBlock, Peers::kAll, Part::kWhole, true};
constexpr Pattern kBroadcast{Peers::kAllIfRoot, Part::kWhole, Peers::kRoot, Part::kWhole, false};
constexpr Pattern kAllGather{Peers::kAll, Part::kWhole, Peers::kAll, Part::kBlock, false};
constexpr Pattern kAllToAll{Peers::kAll, Part::kBlock, Peers::kAll, Part::kBlock, false};
constexpr Pattern kGather{Peers::kRoot, Part::kWhole, Peers::kAllIfRoot, Part::kBlock, false};
constexpr Pattern kScatter{Peers::kAllIfRoot, Part::kBlock, Peers::kRoot, Part::kWhole, false};
// In these two, the peer stands in the root's place.
constexpr Pattern kSend{Peers::kRoot, Part::kWhole, Peers::kNone, Part::kWhole, false};
constexpr Pattern kReceive{Peers::kNone, Part::kWhole, Peers::kRoot, Part::kWhole, false};

struct Operation {
  Pattern pattern;
  const void* input;
  void* output;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t reduction;
  int root;
  ncclComm* comm;
  std::optional<Premultiplier> premultiplier = std::nullopt;
  // No values are computed, so this rank's messages are empty. An empty message leaves its destination as it was.
  bool is_spared = false;

  bool involves(Peers peers, int peer) const;
  bool involves_anyone(Peers peers) const { return involves(peers, root); }
  ncclResult_t operator()(Stage stage) const;
};

}  // namespace devguard::sim::nccl
