#include "tools/simulator/libraries/nccl/operation.h"

#include <algorithm>

#include "tools/simulator/common/driver_api.h"
#include "tools/simulator/libraries/nccl/imagined.h"
#include "tools/simulator/libraries/nccl/reduction.h"

namespace devguard::sim::nccl {
namespace {

// The default of NCCL_BUFFSIZE. A send that is larger cannot end before its receive has begun.
constexpr size_t kBufferedBytes = 4 << 20;

struct ByteRange {
  size_t offset;
  size_t size;
};

ByteRange range_of(const Operation& operation, Part part, size_t rank) {
  const size_t element = element_size(operation.type);
  const size_t count = operation.count;
  if (part != Part::kShare) return {part == Part::kBlock ? rank * count * element : 0, count * element};
  const size_t begin = count * rank / operation.comm->ranks;
  const size_t end = count * (rank + 1) / operation.comm->ranks;
  return {begin * element, (end - begin) * element};
}

bool is_point_to_point(const Pattern& pattern) {
  return pattern.senders == Peers::kNone || pattern.receivers == Peers::kNone;
}

Lane first_lane(const Pattern& pattern) { return is_point_to_point(pattern) ? Lane::kPointToPoint : Lane::kCollective; }

bool needs_receipt(const Operation& operation) {
  return is_point_to_point(operation.pattern) && operation.count * element_size(operation.type) > kBufferedBytes;
}

// Alike for ranks whose calls match.
uint64_t signature_of(const Operation& operation) {
  const Pattern& pattern = operation.pattern;
  uint64_t signature = operation.count * element_size(operation.type);
  if (!is_point_to_point(pattern)) {
    for (const int field : {static_cast<int>(pattern.receivers), static_cast<int>(pattern.sent),
                            pattern.reduces ? operation.reduction + 1 : 0, operation.root}) {
      signature = signature * 1031 + field;
    }
  }
  const bool is_plain_bytes = !pattern.reduces && (operation.type == ncclInt8 || operation.type == ncclUint8);
  return signature * (kTypeBits + 1) + (is_plain_bytes ? 0 : operation.type + 1);
}

void note_spared_message() { DRIVER(devguard_sim_leave_uncomputed)("large copies"); }

std::byte* output_at(const Operation& operation, ByteRange range) {
  return static_cast<std::byte*>(operation.output) + range.offset;
}

ncclResult_t send_input(const Operation& operation) {
  std::vector<std::byte> scaled;
  for (int peer = 0; peer < operation.comm->ranks; ++peer) {
    if (!operation.involves(operation.pattern.receivers, peer)) continue;
    const ByteRange range = operation.is_spared ? ByteRange{} : range_of(operation, operation.pattern.sent, peer);
    const std::byte* bytes = static_cast<const std::byte*>(operation.input) + range.offset;
    if (const auto& factor = operation.premultiplier) {
      scaled.resize(range.size);
      multiply(operation.type, factor->on_device != nullptr ? factor->on_device : &factor->immediate, bytes,
               scaled.data(), range.size / element_size(operation.type));
      bytes = scaled.data();
    }
    const ncclResult_t result =
        operation.comm->send(peer, first_lane(operation.pattern), signature_of(operation), bytes, range.size);
    if (result != ncclSuccess) return result;
  }
  return ncclSuccess;
}

ncclResult_t receive_parts(const Operation& operation, Lane lane) {
  for (int peer = 0; peer < operation.comm->ranks; ++peer) {
    if (!operation.involves(operation.pattern.senders, peer)) continue;
    Message message;
    const ncclResult_t result = operation.comm->receive(peer, lane, signature_of(operation), message);
    if (result != ncclSuccess) return result;
    const ByteRange range = range_of(operation, operation.pattern.received, peer);
    if (message.size < range.size) note_spared_message();
    std::copy_n(message.bytes.get(), std::min(range.size, message.size), output_at(operation, range));
    // A sender that has gone no longer needs it.
    if (needs_receipt(operation)) {
      const ncclComm& comm = *operation.comm;
      send(comm.members[peer].process, {comm.channel, comm.rank, peer, Lane::kReceipt}, 0, nullptr, 0);
    }
  }
  return ncclSuccess;
}

ncclResult_t reduce_own_part(const Operation& operation) {
  ncclComm& comm = *operation.comm;
  if (!operation.involves_anyone(operation.pattern.senders)) return ncclSuccess;
  ByteRange own = range_of(operation, operation.pattern.received, comm.rank);
  std::vector<Message> inputs(comm.ranks);
  for (int peer = 0; peer < comm.ranks; ++peer) {
    const ncclResult_t result = comm.receive(peer, Lane::kCollective, signature_of(operation), inputs[peer]);
    if (result != ncclSuccess) return result;
    if (inputs[peer].size != own.size) own.size = 0;
  }
  if (own.size == 0 && range_of(operation, operation.pattern.received, comm.rank).size != 0) note_spared_message();
  reduce(operation.type, operation.reduction, inputs, output_at(operation, own),
         own.size / element_size(operation.type));
  for (int peer = 0; operation.pattern.received == Part::kShare && peer < comm.ranks; ++peer) {
    const ncclResult_t result =
        comm.send(peer, Lane::kReduced, signature_of(operation), output_at(operation, own), own.size);
    if (result != ncclSuccess) return result;
  }
  return ncclSuccess;
}

}  // namespace

bool Operation::involves(Peers peers, int peer) const {
  return peers == Peers::kAll || (peers == Peers::kRoot && peer == root) ||
         (peers == Peers::kAllIfRoot && comm->rank == root);
}

ncclResult_t Operation::operator()(Stage stage) const {
  if (const ncclResult_t state = comm->await_members(); state != ncclSuccess) return state;
  if (comm->is_imagined) {
    if (stage == Stage::kReceive) run_with_imagined_ranks(*this);
    return ncclSuccess;
  }
  if (stage == Stage::kSend) return send_input(*this);
  if (stage == Stage::kReceive)
    return pattern.reduces ? reduce_own_part(*this) : receive_parts(*this, first_lane(pattern));
  if (Message receipt; pattern.senders == Peers::kNone && needs_receipt(*this))
    return comm->receive(root, Lane::kReceipt, 0, receipt);
  return pattern.received == Part::kShare ? receive_parts(*this, Lane::kReduced) : ncclSuccess;
}

}  // namespace devguard::sim::nccl
