// Words for collectives.
#pragma once

#include <optional>
#include <string>

#include "tools/report/merge/collectives.h"

namespace devguard::report {

// From the name of any of its entry points.
std::optional<CallKind> kind_named(std::string_view function);
std::string name_of(CallKind kind);

// "ncclReduce (8 float32, sum, root 0)", or "ncclSend (8 int64, to rank 1)"
std::string call_text(const RecordedCall& call);

// "communicator 2 (ranks 0-3)"
std::string name_of(const Communicator& communicator);

// "collective 7 of communicator 2 (ranks 0-3)", or "message 7 from rank 0 to rank 1 in communicator..."
std::string position_text(const RecordedCall& call);

// "train.py:12", or empty.
std::string line_text(const RecordedCall& call);

// "rank 3 calls", or "ranks 0-2 call"
std::string ranks_that(const std::vector<int>& ranks, std::string_view one_does, std::string_view several_do);

std::string capitalized(std::string text);

// With the rule, the call and the site filled in. The first call gives those.
Finding finding_at(std::string_view rule, CallKind kind, const Trace& place);
CollectiveFinding finding_at(std::string_view rule, std::vector<const RecordedCall*> calls);

}  // namespace devguard::report
