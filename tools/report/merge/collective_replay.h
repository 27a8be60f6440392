// Plays the recorded calls against each other, to learn which of them cannot have ended.
//
// Whatever the records do not show is taken to have gone well.
#pragma once

#include "tools/report/merge/collectives.h"

namespace devguard::report {

struct Wait {
  const RecordedCall* call;
  const Seat* on;
  // The other rank's side, if it has made that. It is then held up by an earlier call.
  const RecordedCall* counterpart;
};

struct Replay {
  // The first call of each rank that another had not got to, with one entry for each rank that it waits for.
  std::vector<Wait> waits;
  // Each of these waits for the rank of the next, whatever the job does from now on. Empty if there is no such circle.
  std::vector<Wait> circle;
};

Replay replay(const Collectives& collectives);

}  // namespace devguard::report
