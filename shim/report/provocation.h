// What --provoke is doing in this process, as its Python tells us.
#pragma once

#include <string_view>

#include "shim/report/finding.h"

namespace devguard {

// From now on, each finding gets these lines.
void describe_provocation(std::string_view lines) noexcept;

bool is_provoked() noexcept;

// Provoking opens a GPU that stays idle, starts CUDA before any fork, and may leave a model on the CPU.
bool is_caused_by_provoking(std::string_view rule) noexcept;

Finding with_provocation(Finding finding);

}  // namespace devguard
