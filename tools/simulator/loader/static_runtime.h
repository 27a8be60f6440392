// NVIDIA's runtime cannot start on the simulator. So where it is linked into a module, and the module's symbol table
// names its public functions, each is given a jump to the stand-in's function of that name. The file stays as it is.
#pragma once

#include <link.h>

namespace devguard::sim {

// For each module, once it is mapped and before any of its code runs. `stand_ins` is their folder, and must last.
void redirect_static_runtime(const link_map& module, const char* stand_ins);

}  // namespace devguard::sim
