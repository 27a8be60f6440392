// Ties a worker to the process that started it, whose exit status says whether the worker's end was meant.
// A pool kills its workers as a matter of course, and its own process may have no log. Only a job without the CLI
// needs this.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace devguard {

void remember_ancestry();

// If this process is a worker: its starter's id. That process is marked as unfinished.
std::optional<pid_t> mark_starter(const std::vector<std::string>& command);

// Removes this process's mark, if it has one and has succeeded. Safe in a signal handler.
void mark_finished(int status) noexcept;

}  // namespace devguard
