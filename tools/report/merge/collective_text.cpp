#include "tools/report/merge/collective_text.h"

#include <cctype>

#include "tools/report/base/files.h"
#include "tools/report/base/text.h"

namespace devguard::report {
namespace {

// In the order of CallKind, ncclDataType_t and ncclRedOp_t.
constexpr std::string_view kCalls[] = {"ncclCommInitRank", "ncclCommSplit", "ncclAllReduce", "ncclReduceScatter",
                                       "ncclAllGather",    "ncclAlltoAll",  "ncclReduce",    "ncclGather",
                                       "ncclBroadcast",    "ncclScatter",   "ncclSend",      "ncclRecv"};
constexpr std::string_view kTypes[] = {"int8",    "uint8",   "int32",   "uint32",   "int64",       "uint64",
                                       "float16", "float32", "float64", "bfloat16", "float8_e4m3", "float8_e5m2"};
constexpr std::string_view kReductions[] = {"sum", "product", "max", "min", "average"};

int label_of(const RecordedCall& call, int rank) {
  const Seat* seat = call.seat->communicator->seat(rank);
  return seat != nullptr ? seat->label : rank;
}

}  // namespace

std::optional<CallKind> kind_named(std::string_view function) {
  if (function.starts_with("ncclCommInit")) return CallKind::kJoin;
  if (function == "ncclBcast") return CallKind::kBroadcast;
  if (function.ends_with("Config")) function.remove_suffix(std::string_view("Config").size());
  for (std::size_t kind = 0; kind < std::size(kCalls); ++kind) {
    if (function == kCalls[kind]) return static_cast<CallKind>(kind);
  }
  return std::nullopt;
}

std::string name_of(CallKind kind) { return std::string(kCalls[static_cast<int>(kind)]); }

std::string call_text(const RecordedCall& call) {
  if (call.type < 0) return name_of(call.kind);
  std::string text = concat(name_of(call.kind), " (", grouped(call.count), ' ');
  text += call.type < std::ssize(kTypes) ? std::string(kTypes[call.type]) : concat("of type ", call.type);
  if (call.reduction >= 0)
    append(text, ", ", call.reduction < std::ssize(kReductions) ? kReductions[call.reduction] : "scaled sum");
  if (call.root >= 0) append(text, ", root ", label_of(call, call.root));
  if (call.peer >= 0)
    append(text, call.kind == CallKind::kSend ? ", to rank " : ", from rank ", label_of(call, call.peer));
  return text + ')';
}

std::string name_of(const Communicator& communicator) {
  const bool is_whole = std::ssize(communicator.seats) == communicator.size;
  return concat("communicator ", communicator.number, " (",
                is_whole ? ranks_label(communicator.labels()) : counted(communicator.size, "rank"), ')');
}

std::string position_text(const RecordedCall& call) {
  const std::string communicator = name_of(*call.seat->communicator);
  if (call.kind == CallKind::kJoin) return "the start of " + communicator;
  if (!call.is_point_to_point()) return concat("collective ", grouped(call.number), " of ", communicator);
  const int own = call.seat->label, peer = label_of(call, call.peer);
  const bool sends = call.kind == CallKind::kSend;
  return concat("message ", grouped(call.number + 1), " from rank ", sends ? own : peer, " to rank ",
                sends ? peer : own, " in ", communicator);
}

std::string line_text(const RecordedCall& call) {
  const Frame& site = place_of(call).site;
  return site.file.empty() ? "" : concat(base_name(site.file), ':', site.line);
}

std::string ranks_that(const std::vector<int>& ranks, std::string_view one_does, std::string_view several_do) {
  return concat(ranks_label(ranks), ' ', ranks.size() == 1 ? one_does : several_do);
}

std::string capitalized(std::string text) {
  if (!text.empty()) text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return text;
}

Finding finding_at(std::string_view rule, CallKind kind, const Trace& place) {
  Finding finding;
  finding.rule = rule;
  finding.call = name_of(kind);
  finding.trace = place;
  const Frame& site = finding.trace.site;
  const std::string where = site.file.empty() ? concat(base_name(site.module), '\n', site.offset, finding.call)
                                              : concat(base_name(site.file), '\n', site.line, '\n', site.source);
  finding.fingerprint = hex(stable_hash(concat(rule, '\n', where)), 16);
  return finding;
}

CollectiveFinding finding_at(std::string_view rule, std::vector<const RecordedCall*> calls) {
  Finding finding = finding_at(rule, calls.front()->kind, place_of(*calls.front()));
  return {std::move(finding), std::move(calls)};
}

}  // namespace devguard::report
