#include "tools/report/merge/collective_mismatch.h"

#include <algorithm>
#include <optional>

#include "tools/report/base/text.h"
#include "tools/report/merge/collective_text.h"
#include "tools/schema/rules.h"

namespace devguard::report {
namespace {

using Calls = Seat::Calls;

constexpr std::string_view kRule = rule_named("collective-mismatch").id;
constexpr std::size_t kMaxPartiesShown = 8;

// Ranks that agree.
struct Party {
  Calls calls;
  std::vector<int> ranks;

  const RecordedCall& call() const { return *calls.front(); }
};

template <typename Same>
std::vector<Party> parties_of(const Calls& calls, Same same) {
  std::vector<Party> parties;
  for (const RecordedCall* call : calls) {
    const auto known = std::ranges::find_if(parties, [&](const Party& party) { return same(party.call(), *call); });
    Party& party = known != parties.end() ? *known : parties.emplace_back();
    party.calls.push_back(call);
    add_rank(party.ranks, call->seat->label);
  }
  return parties;
}

bool is_same_line(const RecordedCall& one, const RecordedCall& other) {
  const Frame &first = place_of(one).site, &second = place_of(other).site;
  return first.line == second.line && first.file == second.file;
}

Calls side_by_side(const RecordedCall& call) {
  const Communicator& communicator = *call.seat->communicator;
  Calls calls;
  if (call.is_point_to_point()) {
    const Seat* peer = communicator.seat(call.peer);
    calls = {&call, peer != nullptr ? peer->counterpart(call) : nullptr};
  } else {
    for (const auto& [rank, seat] : communicator.seats) calls.push_back(seat.counterpart(call));
  }
  std::erase(calls, nullptr);
  return calls;
}

bool passes_through(const RecordedCall& call, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(place_of(call).stack, [&](const Frame& frame) {
    return frame.python && frame.framework && std::ranges::any_of(words, [&](std::string_view word) {
             return contains(frame.file, word) || contains(frame.function, word);
           });
  });
}

std::string_view advice_on_place_of(const RecordedCall& call) {
  if (passes_through(call, {"state_dict", "/distributed/checkpoint/", "full_tensor"})) {
    return "Gathering or saving a sharded model is a collective. Have every rank make this call, and put only the "
           "writing of a single file under `if rank == 0`.";
  }
  if (passes_through(call, {"/nn/parallel/", "/fsdp/", "_engine_run_backward"})) {
    return "Each forward and backward pass of a distributed model is a collective, so every rank must run as many as "
           "the others. Give all ranks the same number of batches, as DistributedSampler does, and let none skip a "
           "step alone. To evaluate a DDP model on one rank, call model.module.";
  }
  if (call.is_point_to_point()) return "Give each send one receive in its peer, before that rank ends.";
  return "Have every rank of the communicator make this call, or none. Look for a condition, an early exit or a "
         "number of iterations that depends on the rank or on its data.";
}

// For ranks that are out of step. Either side's call may be the one too many.
std::string advice_on_order(const RecordedCall& odd, const RecordedCall& usual) {
  const std::string_view first = advice_on_place_of(odd), second = advice_on_place_of(usual);
  if (first == second) return std::string(first);
  return concat(first, "\nIf it is the call at ", line_text(usual), " that not all ranks make: ", second);
}

// Whether this party's next call is the one that the other makes now.
bool has_extra_call(const Party& party, const Party& other) {
  const RecordedCall& call = party.call();
  const RecordedCall* next = call.is_point_to_point() ? nullptr : numbered(call.seat->collectives, call.number + 1);
  return next != nullptr && agree(*next, other.call()) && is_same_line(*next, other.call());
}

std::string advice_on_difference(const Party& odd, const Party& usual) {
  const RecordedCall &one = odd.call(), &other = usual.call();
  if (one.is_point_to_point()) return "Give the receive the count and the type that its send has.";
  if (one.kind != other.kind)
    return has_extra_call(odd, usual) ? std::string(advice_on_place_of(one)) : advice_on_order(one, other);
  std::string advice;
  if (one.type != other.type) {
    advice = "Give the buffer the same type on every rank.";
    if (place_of(one).site.python) advice += " torch.tensor(0) is int64 and torch.tensor(0.0) float32, so pass dtype=.";
  } else if (one.count != other.count) {
    advice =
        "Give the buffer the same number of elements on every rank. Where sizes differ, exchange them first and "
        "pad to the largest.";
  } else {
    advice = one.root != other.root ? "Name the same root on every rank." : "Use the same reduction on every rank.";
  }
  if (is_same_line(one, other) && place_of(one).stack.size() == place_of(other).stack.size()) return advice;
  return concat(advice_on_order(one, other), "\nIf these lines are meant to meet: ", advice);
}

// Calls that look alike hide one that is missing or extra until later. Their lines show where it began.
void add_first_parting(const RecordedCall& call, Finding& finding) {
  Calls parted;
  for (std::int64_t number = call.number - 1; number > 0 && !call.is_point_to_point(); --number) {
    const RecordedCall* earlier = numbered(call.seat->collectives, number);
    if (earlier == nullptr) break;
    Calls calls = side_by_side(*earlier);
    if (std::ranges::all_of(calls, [&](const RecordedCall* other) { return is_same_line(*earlier, *other); })) break;
    parted = std::move(calls);
  }
  if (parted.empty()) return;
  std::vector<std::string> lines;
  for (const Party& party : parties_of(parted, is_same_line)) {
    if (lines.size() < kMaxPartiesShown)
      lines.push_back(concat(ranks_label(party.ranks), " at ", line_text(party.call())));
  }
  finding.details.push_back(concat("From collective ", grouped(parted.front()->number),
                                   " on, the ranks' calls came from different lines: ", join(lines, "; "), '.'));
}

void add_parties(const Calls& calls, Finding& finding) {
  const auto is_same = [](const RecordedCall& one, const RecordedCall& other) {
    return one.kind == other.kind && agree(one, other) && is_same_line(one, other);
  };
  const std::vector<Party> parties = parties_of(calls, is_same);
  for (const Party& party : parties) {
    if (finding.related.size() == kMaxPartiesShown) break;
    finding.related.push_back({capitalized(concat(ranks_that(party.ranks, "calls ", "call "), call_text(party.call()))),
                               place_of(party.call())});
  }
  if (parties.size() > kMaxPartiesShown)
    finding.details.push_back(
        concat("The other ranks make ", counted(parties.size() - kMaxPartiesShown, "other call"), '.'));
  add_first_parting(*calls.front(), finding);
}

CollectiveFinding describe_difference(const Calls& calls) {
  std::vector<Party> parties = parties_of(calls, agree);
  std::ranges::stable_sort(parties, {}, [](const Party& party) { return party.calls.size(); });
  if (has_extra_call(parties.back(), parties.front())) std::swap(parties.front(), parties.back());
  const Party &odd = parties.front(), &usual = parties.back();
  Calls ordered;
  for (const Party& party : parties) ordered.insert(ordered.end(), party.calls.begin(), party.calls.end());
  CollectiveFinding found = finding_at(kRule, ordered);
  Finding& finding = found.finding;
  finding.message = concat(ranks_that(odd.ranks, "calls ", "call "), call_text(odd.call()), " where ",
                           ranks_that(usual.ranks, "calls ", "call "), call_text(usual.call()));
  finding.details.push_back(concat("This is ", position_text(odd.call()), '.'));
  if (has_extra_call(odd, usual))
    finding.details.push_back(concat("The call that follows in ", ranks_label(odd.ranks), " is the others', so only ",
                                     ranks_that(odd.ranks, "makes", "make"), " this one."));
  add_parties(ordered, finding);
  finding.hint = advice_on_difference(odd, usual);
  return found;
}

std::optional<CollectiveFinding> find_difference(const Communicator& communicator) {
  std::map<std::int64_t, const RecordedCall*> first_seen;
  const RecordedCall* earliest = nullptr;
  for (const auto& [rank, seat] : communicator.seats) {
    for (const RecordedCall* call : seat.collectives) {
      const RecordedCall* first = first_seen.try_emplace(call->number, call).first->second;
      if (!agree(*first, *call) && (earliest == nullptr || call->number < earliest->number)) earliest = first;
    }
  }
  if (earliest != nullptr) return describe_difference(side_by_side(*earliest));
  for (const auto& [rank, seat] : communicator.seats) {
    for (const auto& [peer, sends] : seat.sends) {
      for (const RecordedCall* send : sends) {
        if (const Calls pair = side_by_side(*send); pair.size() == 2 && !agree(*pair[0], *pair[1]))
          return describe_difference({pair[1], pair[0]});
      }
    }
  }
  return std::nullopt;
}

// Finds a call that some ranks ended without making, though nothing had gone wrong or told them to end.
class Leavers {
 public:
  explicit Leavers(const Endings& endings) : endings_(endings) {}

  std::optional<CollectiveFinding> find(const Communicator& communicator) const {
    std::int64_t made_by_all = INT64_MAX;
    for (const auto& [rank, seat] : communicator.seats) {
      if (!seat.member->is_lost) made_by_all = std::min(made_by_all, seat.member->made);
    }
    for (const auto& [rank, seat] : communicator.seats) {
      if (std::ssize(communicator.seats) != communicator.size) break;
      const RecordedCall* call = numbered(seat.collectives, made_by_all);
      if (call == nullptr || !is_witness(*call)) continue;
      if (auto found = judge(*call)) return found;
      break;
    }
    for (const auto& [rank, seat] : communicator.seats) {
      for (const auto* by_peer : {&seat.sends, &seat.receives}) {
        for (const auto& [peer, calls] : *by_peer) {
          const Seat* other = communicator.seat(peer);
          if (other == nullptr || !other->lacks(*calls.back()) || !has_ended(*other)) continue;
          const auto* call =
              *std::ranges::find_if(calls, [&](const RecordedCall* each) { return other->lacks(*each); });
          if (is_witness(*call)) return describe({call}, {other->label}, !other->history->process.exited);
        }
      }
    }
    return std::nullopt;
  }

 private:
  // On GPUs, destroying a communicator can wait for ranks that still use it.
  bool has_ended(const Seat& seat) const {
    const RankHistory& history = *seat.history;
    if (history.process.exited)
      return endings_.was_chosen(history.process) && (seat.member->has_left || history.is_final);
    return seat.member->has_left && seat.member->is_blocked && history.is_paused &&
           endings_.was_calm(history.process, history.time);
  }

  // A program may post a receive that it never comes to need, or give a communicator up and go on without the rank.
  static bool is_witness(const RecordedCall& call) {
    const Seat& seat = *call.seat;
    return !seat.member->is_abandoned && (seat.history->is_current() || seat.member->has_left) &&
           (call.kind != CallKind::kReceive || seat.member->is_blocked || !seat.history->process.succeeded);
  }

  std::optional<CollectiveFinding> judge(const RecordedCall& call) const {
    std::vector<int> leavers;
    bool is_leaving = false;
    for (const auto& [rank, seat] : call.seat->communicator->seats) {
      if (!seat.lacks(call)) continue;
      if (!has_ended(seat)) return std::nullopt;
      add_rank(leavers, seat.label);
      is_leaving |= !seat.history->process.exited;
    }
    if (leavers.empty()) return std::nullopt;
    return describe(side_by_side(call), leavers, is_leaving);
  }

  static CollectiveFinding describe(const Calls& calls, const std::vector<int>& leavers, bool is_leaving) {
    std::vector<int> makers;
    for (const RecordedCall* call : calls) add_rank(makers, call->seat->label);
    CollectiveFinding found = finding_at(kRule, calls);
    Finding& finding = found.finding;
    const RecordedCall& call = *calls.front();
    const char* omission = call.kind == CallKind::kSend      ? "receiving it"
                           : call.kind == CallKind::kReceive ? "sending it"
                                                             : "making that call";
    finding.message = concat(ranks_that(makers, "calls ", "call "), call_text(call), ", but ",
                             ranks_that(leavers, is_leaving ? "leaves" : "ends", is_leaving ? "leave" : "end"),
                             " without ", omission);
    finding.details.push_back(concat("This is ", position_text(call), '.'));
    if (is_leaving)
      finding.details.emplace_back("If an error made a rank destroy its communicator, that error comes first.");
    add_parties(calls, finding);
    finding.hint = advice_on_place_of(call);
    return found;
  }

  const Endings& endings_;
};

}  // namespace

std::vector<CollectiveFinding> find_mismatches(const Collectives& collectives, const Endings& endings) {
  std::vector<CollectiveFinding> found;
  for (const Communicator& communicator : collectives.communicators()) {
    if (auto difference = find_difference(communicator)) found.push_back(std::move(*difference));
  }
  if (!found.empty()) return found;
  // A rank that is gone is missed in each of its communicators. The first call that missed it says most.
  std::map<const RankHistory*, CollectiveFinding> by_witness;
  const Leavers leavers(endings);
  for (const Communicator& communicator : collectives.communicators()) {
    auto missed = leavers.find(communicator);
    if (!missed) continue;
    const RecordedCall& call = *missed->calls.front();
    const auto [known, is_new] = by_witness.try_emplace(call.seat->history, *missed);
    if (call.group < known->second.calls.front()->group) known->second = std::move(*missed);
  }
  for (const RankHistory& history : collectives.histories()) {
    if (const auto missed = by_witness.find(&history); missed != by_witness.end()) found.push_back(missed->second);
  }
  return found;
}

}  // namespace devguard::report
