// Reads the file in which a process keeps its last collectives.
#pragma once

#include "tools/report/finding/record.h"
#include "tools/report/merge/collectives.h"

namespace devguard::report {

RankHistory& read_history(const Record& record, Collectives& collectives);

// For the records that follow it in the file.
void read_places(const Record& record, RankHistory& history, Collectives& collectives);

}  // namespace devguard::report
