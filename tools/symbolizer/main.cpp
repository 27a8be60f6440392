// The shim's helper: reads one raw finding and answers with its record and report. See README.md beside it.
#include <unistd.h>

#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/report/finding/finding_text.h"
#include "tools/report/finding/privacy.h"
#include "tools/report/finding/record.h"
#include "tools/report/finding/suppressions.h"
#include "tools/schema/runner_commands.h"
#include "tools/symbolizer/symbolize.h"

namespace devguard::symbolizer {
namespace {

using report::concat;
using report::InputError;

// The good lines of a file still apply. The shim passes on what is said here about the others, once.
void apply_suppressions(const std::string& path, report::Finding& finding) {
  report::Suppressions suppressions;
  try {
    suppressions = report::Suppressions::load(path);
  } catch (const InputError& error) {
    suppressions.problems.emplace_back(error.what());
  }
  if (const auto* match = suppressions.first_match(finding)) finding.suppressed = match->text;
  for (const auto& problem : suppressions.problems) {
    report::write_all(STDERR_FILENO, concat("devguard: ignoring suppressions: ", report::printable(problem), '\n'));
  }
}

std::string with_lines(const std::string& folder) {
  const DebugFiles files = find_debug_files(folder);
  const std::string input = report::read_descriptor(STDIN_FILENO, SIZE_MAX).value_or("");
  std::string output;
  report::Record record;
  for (const std::string_view line : report::split(report::trim(input), '\n')) {
    if (const auto problem = record.parse(line)) throw InputError("a finding is " + *problem);
    report::Finding finding = record.finding();
    add_lines(finding, files);
    mask_secrets(finding);
    output += with_finding("{}", finding);
  }
  return output;
}

std::string answer(int argc, char** argv) {
  if (argc == 3 && std::string_view(argv[1]) == "--debug-dir") return with_lines(argv[2]);
  report::Style style{.colour = false, .folder = report::current_folder()};
  std::string suppressions;
  for (int i = 1; i < argc; ++i) {
    const std::string_view option = argv[i];
    if (option == "--colour") {
      style.colour = true;
    } else if (option == "--suppressions" && i + 1 < argc) {
      suppressions = argv[++i];
    } else {
      throw InputError("usage: devguard-symbolizer [--colour] [--suppressions FILE] < FINDING");
    }
  }
  report::Record record;
  const std::string input = report::read_descriptor(STDIN_FILENO, report::kMaxLineBytes + 1).value_or("");
  if (const auto problem = record.parse(input)) throw InputError("the finding is " + *problem);

  report::Finding finding = record.finding();
  symbolize(finding);
  mask_secrets(finding);
  const bool is_bare_stack = finding.rule.empty();
  if (!suppressions.empty() && !is_bare_stack) apply_suppressions(suppressions, finding);

  const std::string head = concat(finding.fingerprint, finding.suppressed.empty() ? " shown\n" : " suppressed\n",
                                  with_finding(input, finding));
  return head + without_runner_commands(
                    is_bare_stack ? "devguard: stack, innermost first:\n" + folded_stack(finding.trace.stack, {}, style)
                                  : concat(console_line(finding, style), '\n', explanation(finding, style)));
}

}  // namespace
}  // namespace devguard::symbolizer

int main(int argc, char** argv) {
  using namespace devguard;
  try {
    return report::write_all(STDOUT_FILENO, symbolizer::answer(argc, argv)) ? 0 : 1;
  } catch (const std::exception& error) {
    report::write_all(STDERR_FILENO, report::concat("devguard-symbolizer: ", error.what(), '\n'));
    return 2;
  }
}
