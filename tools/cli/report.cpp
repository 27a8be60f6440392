#include <unistd.h>

#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/outputs.h"
#include "tools/cli/symbolizing.h"
#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/report/formats/summary.h"
#include "tools/report/readers/job_reader.h"

namespace devguard::cli {

int report_command(const Options& options) {
  if (options.words.empty())
    throw report::InputError("report needs a PATH: a log folder, a log file, console output, or - for standard input");
  const report::Suppressions suppressions = load_suppressions(options);
  for (const auto& path : options.words) {
    if (path != "-" && !report::exists(path)) report::throw_errno("cannot read " + path);
  }
  check_outputs(options);
  check_outputs_in_input_folders(options);
  report::JobReader reader(suppressions, say, say_if_verbose);
  for (const auto& [format, path] : options.outputs) reader.exclude(path);
  for (const auto& path : options.words) reader.read_path(path);
  if (!reader.recognized()) return kTroubleStatus;
  report::JobReport result = reader.finish();
  locate_first_read(result);
  if (!options.debug_dir.empty()) add_lines_from(options.debug_dir, result);
  result.read_back = true;
  result.fail_on = options.fail_on;
  result.require_cuda = options.require_cuda;
  result.exit_code = result.verdict();

  const int console = writes_to_standard_output(options) ? STDERR_FILENO : STDOUT_FILENO;
  const bool written = write_outputs(options, result, console);
  report::write_all(console, full_summary(result, style_for(console)));
  return result.exit_code == 0 && !written ? kTroubleStatus : result.exit_code;
}

}  // namespace devguard::cli
