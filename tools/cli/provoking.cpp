#include "tools/cli/provoking.h"

#include <ranges>

#include "tools/cli/installation.h"
#include "tools/dryrun/values/environment.h"
#include "tools/report/base/files.h"
#include "tools/report/base/text.h"

namespace devguard::cli {

using report::InputError;

Options prepared_for_provoking(Options options) {
  if (options.provoke.empty()) return options;
  if (options.simulate && options.machine.devices < 2) throw InputError("--provoke needs two GPUs: give --simulate 2");
  if (options.halt || options.no_shim)
    throw InputError("--provoke repairs what the tests themselves get wrong, which --halt and --no-shim rule out");
  options.keep_going = true;
  return options;
}

void add_provoking_variables(const Options& options, JobSettings& job) {
  if (options.provoke.empty() && options.chosen_tests.empty()) return;
  if (!options.is_protected())
    std::ranges::move(dryrun::python_startup(private_dir()), std::back_inserter(job.environment));
  job.environment.emplace_back("DEVGUARD_PROVOKE", options.provoke);
  job.environment.emplace_back("DEVGUARD_CHOSEN_TESTS", options.chosen_tests);
}

int verdict_of_provoked_run(report::JobReport& report, int command_status) {
  // Under the plugin, a finding fails its test.
  const bool is_explained = command_status == 1 && report.provoked.tests > 0 &&
                            report.count(Severity::kError) + report.count(Severity::kWarning) > 0;
  if (command_status != 0 && !is_explained) report.add_gap("The provoked command did not run to its end.");
  return report.verdict();
}

Options with_failed_tests_chosen(Options options, const report::JobReport& report) {
  constexpr std::size_t kTestsForEachFinding = 20;
  constexpr std::size_t kMaxBytes = 100 << 10;  // They travel in one variable.
  std::set<std::string> tests;
  for (const auto& merged : report.findings) {
    if (merged.finding.severity == Severity::kNote) continue;
    std::ranges::copy(merged.tests | std::views::take(kTestsForEachFinding), std::inserter(tests, tests.end()));
  }
  const std::string chosen = report::join({tests.begin(), tests.end()}, "\n");
  if (!options.provoke.empty() && chosen.size() < kMaxBytes) options.chosen_tests = chosen;
  return options;
}

}  // namespace devguard::cli
