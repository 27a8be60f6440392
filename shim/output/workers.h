// Ties a worker to the process that started it, whose exit status says whether the worker's end was meant.
// A pool kills its workers as a matter of course, and its own process may have no log. Only a job without the CLI
// needs this.
#pragma once

#include <string>

namespace devguard {

void remember_ancestry();

// If this process is a worker: the name of its starter, which is marked as unfinished. Otherwise empty.
std::string mark_starter();

// Turns this process's mark, if it has one and has succeeded, into a log. Safe in a signal handler.
void mark_finished(int status) noexcept;

}  // namespace devguard
