// collective-mismatch: ranks disagree on a call, or one ends without making it.
#pragma once

#include "tools/report/merge/collectives.h"
#include "tools/report/merge/endings.h"

namespace devguard::report {

// At most one for each communicator: what follows the first difference is its consequence.
std::vector<CollectiveFinding> find_mismatches(const Collectives& collectives, const Endings& endings);

}  // namespace devguard::report
