// collective-deadlock: ranks wait for each other in a circle.
#pragma once

#include <optional>

#include "tools/report/merge/collective_replay.h"

namespace devguard::report {

std::optional<CollectiveFinding> find_deadlock(const std::vector<Wait>& circle, bool is_simulated);

}  // namespace devguard::report
