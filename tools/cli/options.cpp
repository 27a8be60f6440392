#include "tools/cli/options.h"

#include <algorithm>
#include <cstdlib>

#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/schema/variables.h"

namespace devguard::cli {
namespace {

using report::concat;
using report::InputError;
using Value = const std::string&;

std::int64_t whole_number(const std::string& value, std::int64_t most, const std::string& wanted) {
  const auto number = report::contains(value, ",") ? std::nullopt : report::parse_count(value);
  if (!number || *number < 1 || *number > most) throw InputError(wanted);
  return *number;
}

// A positive number, times the factor of the unit that follows it.
double quantity(const std::string& value, const std::map<std::string, double>& units, const std::string& wanted) {
  char* rest = nullptr;
  const double number = std::strtod(value.c_str(), &rest);
  const auto unit = units.find(report::lower_case(report::trim(rest)));
  if (unit == units.end() || !(number > 0) || number * unit->second > 1e15) throw InputError(wanted);
  return number * unit->second;
}

std::uint64_t memory_size(const std::string& value) {
  constexpr auto kMiB = static_cast<double>(sim::kMiB);
  constexpr auto kGiB = static_cast<double>(sim::kGiB);
  const double bytes =
      quantity(value, {{"m", kMiB}, {"mb", kMiB}, {"mib", kMiB}, {"g", kGiB}, {"gb", kGiB}, {"gib", kGiB}},
               "a size with a unit, such as 24G or 512M");
  return std::max<std::uint64_t>(static_cast<std::uint64_t>(bytes), 1);
}

int gpu_count(const std::string& value) {
  return static_cast<int>(
      whole_number(value, sim::kMaxDevices, concat("a number of GPUs from 1 to ", sim::kMaxDevices)));
}

int count_up_to(int most, const std::string& value) {
  return static_cast<int>(whole_number(value, most, concat("a number from 1 to ", most)));
}

int rank_number(const std::string& value) {
  return value == "0" ? 0 : static_cast<int>(whole_number(value, INT32_MAX, "a rank, from 0 up"));
}

double seconds(const std::string& value) {
  return quantity(value, {{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}}, "a time, such as 90, 10m or 2h");
}

std::string gpu_choices() {
  std::vector<std::string> ids;
  for (const auto& model : sim::gpu_models()) ids.emplace_back(model.id);
  return report::join(ids, "|");
}

auto sets(bool Options::*flag) {
  return [flag](Options& options, Value) { options.*flag = true; };
}

auto sets(std::string Options::*text) {
  return [text](Options& options, Value value) { options.*text = value; };
}

std::vector<Option> after_formats(Option last) {
  std::vector<Option> rows;
  for (const auto& format : report::kFormats)
    rows.push_back({format.option, "FILE", format.help, [&format](Options& o, Value v) { o.outputs[&format] = v; }});
  rows.push_back(std::move(last));
  return rows;
}

}  // namespace

const std::vector<OptionGroup>& option_groups() {
  // clang-format off
  static const std::vector<OptionGroup> groups = {
    {"Running", {"run"}, {
      {"--halt", "", env::kHalt.help, sets(&Options::halt), env::kHalt.name},
      {"--keep-going", "", env::kKeepGoing.help, sets(&Options::keep_going), env::kKeepGoing.name},
      {"--races", "", env::kRaces.help, sets(&Options::races), env::kRaces.name},
      {"--provoke", "inputs|other-gpu|split", "Give a library's tests cuda:1, to show the bugs that they never trigger",
       sets(&Options::provoke)},
      {"--batches", "N", "End each pass over a DataLoader after N batches",
       [](Options& o, Value v) { o.batches = whole_number(v, INT64_MAX, "a number from 1 up"); }},
      {"--steps", "N", "End the job after N optimizer steps",
       [](Options& o, Value v) { o.steps = whole_number(v, INT64_MAX, "a number from 1 up"); }},
      {"--timeout", "SECONDS", "End the job after this time, and show its stacks",
       [](Options& o, Value v) { o.timeout_s = seconds(v); }},
      {"--log-dir", "DIR", env::kLogDir.help, sets(&Options::log_dir), env::kLogDir.name},
    }},
    {"Verdict", {"run", "report"}, {
      {"--fail-on", "error|warning|never", "Which findings fail the run (default: error)",
       [](Options& o, Value v) { o.fail_on = parse_severity(v); }},
      {"--require-cuda", "", "Fail if no launch, copy or library call was seen", sets(&Options::require_cuda)},
      {"--suppressions", "FILE", env::kSuppressions.help, sets(&Options::suppressions), env::kSuppressions.name},
    }},
    {"Reports", {"run", "report"}, after_formats(
      {"--source-root", "DIR", "Make paths in reports relative to DIR (default: the checkout)",
       sets(&Options::source_root)}
    )},
    {"Stripped programs", {"report"}, {
      {"--debug-dir", "DIR", "Give native frames their lines from the debug files under DIR", sets(&Options::debug_dir)},
    }},
    {std::string(kDryRunGroup), {"run"}, {
      {"--simulate", "N", "Run on N simulated GPUs, leaving your files as they were",
       [](Options& o, Value v) { o.machine.devices = gpu_count(v); o.simulate = true; }},
      {"--values", "cpu|none", "Compute PyTorch's results on the CPU (default), or not at all", sets(&Options::values)},
      {"--gpu", gpu_choices(), concat("The model of the GPUs (default: ", sim::Machine().gpu, ')'),
       [](Options& o, Value v) { o.machine.gpu = v; }},
      {"--gpu-memory", "SIZE", "The memory of each GPU, such as 24G (default: the model's)",
       [](Options& o, Value v) { o.machine.memory_bytes = memory_size(v); }},
      {"--no-peer-access", "", "GPUs that cannot be peers", [](Options& o, Value) { o.machine.peers = false; }},
      {"--pageable-access", "", "GPUs that can read pageable host memory",
       [](Options& o, Value) { o.machine.pageable_access = true; }},
      {"--nodes", "N", "Run COMMAND on each of N nodes, which have --simulate GPUs each",
       [](Options& o, Value v) { o.cluster.nodes = count_up_to(dryrun::kMaxNodes, v); }},
      {"--tasks-per-node", "N", "Run COMMAND N times on each node, as srun would",
       [](Options& o, Value v) { o.cluster.tasks_per_node = count_up_to(dryrun::kMaxTasks, v); }},
      {"--only-rank", "R", "Run one rank of those nodes, with no values, to see whether it fits",
       [](Options& o, Value v) { o.cluster.only_rank = rank_number(v); }},
      {"--no-shim", "", "The simulator alone, as a baseline", sets(&Options::no_shim)},
    }},
    {std::string(kProtectionGroup), {"run"}, {
      {"--allow-writes", "DIR", "Let the job really change files under DIR (repeatable)",
       [](Options& o, Value v) { o.allow_writes.push_back(v); }},
      {"--keep-writes", "DIR", "Put the diverted files under DIR instead of discarding them", sets(&Options::keep_writes)},
      {"--allow-network", "", "Let the job change things over the network, and not only download",
       sets(&Options::allow_network)},
    }},
    {"Troubleshooting", {"run", "report"}, {
      {"--verbose", "", env::kVerbose.help, sets(&Options::verbose), env::kVerbose.name},
    }},
    {"Other", {"run"}, {
      {"--version", "", "Print the version", sets(&Options::print_version)},
      {"--print-shim-path", "", "Print the shim's path, for LD_PRELOAD", sets(&Options::print_shim_path)},
      {"--install-kernel", "", "Install a Jupyter kernel that runs COMMAND, a Python, with these options",
       sets(&Options::install_kernel)},
      {"--completion", "bash|zsh|fish", "Print a completion script for the shell", sets(&Options::completion_shell)},
    }},
    {"Options", {"doctor"}, {
      {"--python", "FILE", "The interpreter to examine (default: python3 on the PATH)", sets(&Options::python)},
    }},
  };
  // clang-format on
  return groups;
}

std::vector<Option> options_of(const std::string& command) {
  std::vector<Option> options;
  for (const auto& group : option_groups()) {
    if (group.serves(command)) options.insert(options.end(), group.options.begin(), group.options.end());
  }
  return options;
}

bool OptionGroup::serves(const std::string& command) const { return std::ranges::count(commands, command) > 0; }

}  // namespace devguard::cli
