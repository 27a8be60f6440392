// Finds ranks that wait for a communicator to start which never will.
//
// Who has yet to join one is not known. So this takes the whole job: each rank must be waiting, or have ended.
#pragma once

#include <optional>

#include "tools/report/merge/collective_replay.h"
#include "tools/report/merge/endings.h"

namespace devguard::report {

std::optional<CollectiveFinding> find_standstill(const Collectives& collectives, const std::vector<Wait>& waits,
                                                 const std::vector<Process>& processes, const Endings& endings);

}  // namespace devguard::report
