// The options, one row each, and what they set.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/dryrun/nodes/cluster.h"
#include "tools/report/formats/formats.h"
#include "tools/simulator/common/machine.h"

namespace devguard::cli {

struct Options {
  std::vector<std::string> words;  // What is no option: the job's command, the paths or the rule.

  std::optional<Severity> fail_on = Severity::kError;
  bool require_cuda = false;
  std::string suppressions;
  std::string source_root;
  std::string debug_dir;
  std::map<const report::Format*, std::string> outputs;

  bool halt = false;
  bool keep_going = false;
  bool races = false;
  std::string provoke;
  std::string chosen_tests;  // For a trial, one a line. Empty for all.
  std::uint64_t steps = 0;
  std::uint64_t batches = 0;
  double timeout_s = 0;
  std::string log_dir;

  bool simulate = false;
  sim::Machine machine;
  dryrun::Cluster cluster;
  std::string values = "cpu";
  bool no_shim = false;

  std::vector<std::string> allow_writes;
  std::string keep_writes;
  bool allow_network = false;

  bool verbose = false;
  bool print_help = false;
  bool print_version = false;
  bool print_shim_path = false;
  bool install_kernel = false;
  std::string completion_shell;
  std::string python = "python3";

  // Such a job does not do its real work, so what it saves must not replace the real thing.
  bool is_protected() const { return simulate || steps > 0 || batches > 0; }
};

struct Option {
  std::string name;
  std::string value;  // The placeholder, such as FILE. "cpu|none" lists the only values allowed. Empty for a flag.
  std::string help;
  // Throws InputError with what the value should have been.
  std::function<void(Options&, const std::string& value)> set;
  // The shim's variable serves as the default, so that a job's environment means the same with and without the CLI.
  const char* variable = nullptr;
};

struct OptionGroup {
  std::string title;
  std::vector<std::string> commands;
  std::vector<Option> options;

  bool serves(const std::string& command) const;
};

// Its options need the first of them, --simulate.
inline constexpr std::string_view kDryRunGroup = "Dry run";
inline constexpr std::string_view kProtectionGroup = "Protection, with --simulate, --steps or --batches";

const std::vector<OptionGroup>& option_groups();

// In the order of the help.
std::vector<Option> options_of(const std::string& command);

}  // namespace devguard::cli
