// Runs devguard-symbolizer, which reads debug information and source files outside the job's process.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace devguard {

struct Symbolized {
  std::string fingerprint;
  bool suppressed = false;
  std::string record;
  std::string line;
  std::string rest;
};

// What the symbolizer takes from the environment. A thread of the shim's own must be given this, because reading the
// environment there would race with the job's setenv.
struct SymbolizerSetup {
  bool wants_colour = false;
  std::vector<std::string> environment;

  static SymbolizerSetup from_environment();
};

// Gives nothing, and one warning, if the symbolizer is missing, crashes or hangs.
std::optional<Symbolized> symbolize(const std::string& raw_record,
                                    const SymbolizerSetup& setup = SymbolizerSetup::from_environment());

}  // namespace devguard
