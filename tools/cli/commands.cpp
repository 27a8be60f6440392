#include "tools/cli/commands.h"

#include <CLI/CLI.hpp>
#include <set>

#include "tools/report/base/files.h"
#include "tools/report/base/text.h"

namespace devguard::cli {
namespace {

using report::concat;
using report::InputError;
using Words = std::vector<std::string>;

constexpr const char* kUsage =
    R"(Finds wrong-device bugs in GPU programs: which tensor, which line put it there, what to change.

Usage:
  devguard [run] [OPTION...] [--] COMMAND [ARG...]  Run a job under the shim and summarize it
  devguard report [OPTION...] PATH...               Summarize log folders, log files or console output
  devguard rules [RULE]                             List the rules, or explain one
  devguard doctor                                   Say what devguard can and cannot see on this machine

Options end at the first word of COMMAND.
)";

constexpr const char* kRunExamples = R"(
Examples:
  devguard python train.py                          Watch a job on this machine's GPUs
  devguard --simulate 2 --steps 3 python train.py   Try it on two simulated GPUs, for three steps
  devguard --log-dir logs torchrun --nproc-per-node 8 train.py
  devguard --require-cuda --junit devguard.xml pytest tests/gpu
  LD_PRELOAD=$(devguard --print-shim-path) ./app    Use the shim without the CLI

Exit status: the command's own if it is not 0; otherwise 66 if the findings fail the run; otherwise 0.
124 after --timeout, 2 for a wrong call or an incomplete check, 126 and 127 as in a shell.
)";

constexpr const char* kReportUsage =
    R"(Summarizes logs, JSON reports or captured console output, also in folders and archives.
A PATH of - is standard input.

Usage:
  devguard report [OPTION...] PATH...
)";

constexpr const char* kReportExamples = R"(
Examples:
  devguard report logs --html report.html           Merge the logs of every rank
  devguard report slurm-4021.out                    Pick the findings out of console output
  gh run view --log | devguard report -

Exit status: 66 if the findings fail the run, 2 for a wrong call or an unreadable or damaged input, otherwise 0.
)";

const Option& find_option(const std::vector<Option>& known, const std::string& name, const Command& command) {
  std::vector<std::string_view> names;
  for (const auto& option : known) {
    if (option.name == name) return option;
    names.push_back(option.name);
  }
  const auto nearest = report::nearest_word(name, names);
  throw InputError(
      concat("unknown option ", name,
             nearest ? concat("; did you mean ", *nearest, '?') : concat("; see devguard ", command.name, " --help")));
}

void set_option(const Option& option, const std::string& value, Options& options) try {
  const auto choices = report::split(option.value, '|');
  const std::string choice = report::lower_case(value);
  if (choices.size() > 1 && std::ranges::count(choices, choice) == 0) throw InputError("one of " + option.value);
  option.set(options, choices.size() > 1 ? choice : value);
} catch (const InputError& error) {
  throw InputError(concat(option.name, " needs ", error.what(), ", not '", value, "'"));
}

// Gives the options, each as one word, and puts the other words into `options`.
Words take_option_words(const Command& command, const Words& words, Options& options) {
  const auto known = options_of(command.name);
  Words taken;
  bool ended = false;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (ended || *word == "-" || !word->starts_with('-')) {
      options.words.push_back(*word);
      ended = ended || command.name == "run";
    } else if (*word == "--") {
      ended = true;
    } else if (*word == "-h" || *word == "--help") {
      options.print_help = true;
    } else {
      const Option& option = find_option(known, word->substr(0, word->find('=')), command);
      const bool needs_next = !option.value.empty() && *word == option.name;
      if (word->ends_with('=') ||
          (needs_next && (word + 1 == words.end() || word[1].empty() || word[1].starts_with("--")))) {
        throw InputError(concat(option.name, " needs a value: ", option.value));
      }
      taken.push_back(needs_next ? concat(option.name, '=', *++word) : *word);
    }
  }
  return taken;
}

}  // namespace

std::span<const Command> commands() {
  static const Command all[] = {
      {"run", run_command, "Run a job under the shim and summarize it", kUsage, kRunExamples},
      {"report", report_command, "Summarize logs or console output", kReportUsage, kReportExamples},
      {"rules", rules_command, "List the rules, or explain one",
       "Lists the rules, or explains one.\n\nUsage:\n  devguard rules [RULE]\n"},
      {"doctor", doctor_command, "Say what devguard can see on this machine",
       "Says what devguard can and cannot see on this machine.\n\nUsage:\n  devguard doctor [OPTION...]\n"}};
  return all;
}

std::string help_of(const Command& command) {
  constexpr std::size_t kColumn = 32;
  std::string help = command.usage;
  for (const auto& group : option_groups()) {
    if (!group.serves(command.name)) continue;
    report::append(help, '\n', group.title, ":\n");
    for (const auto& option : group.options) {
      std::string left = concat("  ", option.name, ' ', option.value);
      left += left.size() < kColumn ? std::string(kColumn - left.size(), ' ') : '\n' + std::string(kColumn, ' ');
      report::append(help, left, option.help, '\n');
    }
  }
  return help + command.examples;
}

// CLI11 checks the options' form and number. Their values are checked here, to word the errors.
Options parse_options(const Command& command, const Words& words) {
  Options options;
  CLI::App app;
  app.set_help_flag();
  for (const auto& option : options_of(command.name)) {
    const std::string preset = option.variable ? report::variable(option.variable) : "";
    const bool is_off =
        option.value.empty() && std::set<std::string>{"0", "false", "no", "off"}.contains(report::lower_case(preset));
    if (!preset.empty() && !is_off) set_option(option, preset, options);
    const auto apply_each = [option, &options](const CLI::results_t& values) {
      for (const auto& value : values) set_option(option, value, options);
      return true;
    };
    if (option.value.empty()) {
      app.add_flag_callback(option.name, [apply_each] { apply_each({""}); })->disable_flag_override();
    } else {
      app.add_option(option.name, apply_each)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    }
  }
  Words taken = take_option_words(command, words, options);
  std::ranges::reverse(taken);  // As CLI11 takes them.
  app.parse(taken);
  for (const auto& group : option_groups()) {
    if (!group.serves(command.name) || options.print_help) continue;
    for (const auto& option : group.options) {
      if (app.count(option.name) == 0) continue;
      if (group.title == kDryRunGroup && !options.simulate)
        throw InputError(option.name + " is for a dry run: add --simulate N");
      if (group.title == kProtectionGroup && !options.is_protected())
        throw InputError(option.name + " is for a protected run: add --simulate N, --steps N or --batches N");
    }
  }
  if (options.cluster.only_rank >= 0) {
    if (app.count("--values") != 0 && options.values != "none")
      throw InputError("--only-rank has no other ranks to get values from, so --values cpu cannot be given with it");
    options.values = "none";
  }
  return options;
}

}  // namespace devguard::cli
