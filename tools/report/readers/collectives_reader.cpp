#include "tools/report/readers/collectives_reader.h"

#include <algorithm>

#include "tools/report/base/text.h"
#include "tools/report/merge/collective_text.h"
#include "tools/report/readers/log_reader.h"

namespace devguard::report {
namespace {

// Far below where sums of such numbers would overflow.
std::int64_t amount(const Record& record, std::string_view key) {
  return std::clamp<std::int64_t>(record.number(key).value_or(0), 0, INT64_MAX / 16);
}

std::map<int, std::int64_t> counts_by_peer(const Record& member, std::string_view key) {
  std::map<int, std::int64_t> counts;
  member.for_each(key, [&](const Record& row) { counts[row.index("peer")] = amount(row, "made"); });
  return counts;
}

Membership membership_of(const Record& row) {
  return {.id = std::string(row.text("id")),
          .key = std::string(row.text("key")),
          .rank = row.index("rank"),
          .size = std::max(row.index("size"), 0),
          .device = row.index("device"),
          .made = amount(row, "made"),
          .sent = counts_by_peer(row, "sent"),
          .received = counts_by_peer(row, "received"),
          .has_left = row.boolean("left") == true,
          .is_abandoned = row.boolean("abandoned") == true,
          .is_lost = row.boolean("lost") == true,
          .is_blocked = row.boolean("blocked") == true};
}

}  // namespace

RankHistory& read_history(const Record& record, Collectives& collectives) {
  RankHistory& history = collectives.add_history();
  history.process = process_of(record);
  history.process.started = amount(record, "start");
  history.time = amount(record, "time");
  history.is_paused = record.boolean("paused") == true;
  history.is_final = record.boolean("final") == true;
  history.is_partial = record.boolean("partial") == true;
  history.has_several_callers = record.boolean("threads") == true;
  history.awaited_key = record.text("awaited_key");
  history.awaited_place = record.index("awaited_place");
  record.for_each("members", [&](const Record& row) { history.members[row.index("member")] = membership_of(row); });
  record.for_each("calls", [&](const Record& row) {
    const auto kind = kind_named(row.text("call"));
    if (!kind) return;
    history.calls.push_back({.kind = *kind,
                             .member = row.index("member"),
                             .type = row.index("datatype"),
                             .reduction = row.index("op"),
                             .root = row.index("root"),
                             .peer = row.index("peer"),
                             .place = row.index("place"),
                             .number = amount(row, "number"),
                             .group = amount(row, "group"),
                             .after = amount(row, "after"),
                             .stream = amount(row, "stream"),
                             .count = amount(row, "count")});
  });
  history.calls.shrink_to_fit();
  return history;
}

void read_places(const Record& record, RankHistory& history, Collectives& collectives) {
  for (RelatedPlace& place : record.finding().related) {
    if (const auto label = parse_count(place.label); label && *label < INT32_MAX)
      history.places[static_cast<int>(*label)] = collectives.intern(std::move(place.trace));
  }
}

}  // namespace devguard::report
