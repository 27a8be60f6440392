// Answers the few calls that would not behave under overlays as they do without: renames of folders without root,
// renames and links between mounts, removing and making an allowed folder, and locks. It also puts socket calls to the
// network gate.
#pragma once

#include "tools/dryrun/files/plan/plan.h"

namespace devguard::dryrun {

// Throws if the kernel cannot hand calls over. Files are protected even then, but the network is not.
void require_call_service();

// Makes this process's calls wait for an answer on a descriptor, which it sends through `service`.
void hand_over_calls(const Plan& plan, bool kernel_renames_folders, int service);

// Answers until no process is left to ask. `real_root` leads to the files below the overlays.
void serve_calls(const Plan& plan, int listener, const std::string& real_root);

}  // namespace devguard::dryrun
