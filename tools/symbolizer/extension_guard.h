// The edit that gives a PyTorch extension's function its device guard.
#pragma once

#include "tools/report/finding/finding.h"

namespace devguard::symbolizer {

// Adds edits to the finding's fix, if it asks for a guard and some function on its stack is plain enough to take one.
void add_guard_edits(report::Finding& finding);

}  // namespace devguard::symbolizer
