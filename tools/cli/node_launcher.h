// Starts the command as each task of the simulated nodes, and ends them all when one fails, as srun --kill-on-bad-exit
// does.
#pragma once

#include <string>
#include <vector>

#include "tools/dryrun/nodes/cluster.h"

namespace devguard::cli {

// The value of a queued signal that the launcher need not pass on.
inline constexpr int kSentToAll = 0x616c6c;

// Call it in the job's first process, once that is protected. It returns in each task, ready for exec, or with the
// reason why none can start. The caller's own process closes `failures`, waits, and exits with the first failure's
// status.
std::string become_tasks(const std::vector<dryrun::Task>& tasks, bool may_mount, int failures);

}  // namespace devguard::cli
