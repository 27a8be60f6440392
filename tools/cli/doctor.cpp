#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <functional>

#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/installation.h"
#include "tools/cli/job.h"
#include "tools/cli/log_folder.h"
#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/schema/processor/processor.h"
#include "tools/schema/variables.h"
#include "tools/simulator/launch/launch.h"

namespace devguard::cli {
namespace {

using report::concat;
using report::contains;
using Words = std::vector<std::string>;

struct Diagnosis {
  enum class State { kOk, kLimited, kBroken };
  State state;
  std::string text;
};
using enum Diagnosis::State;

struct Output {
  bool succeeded;
  std::string text;
};

// Runs `body` in a child, so that a broken driver or library can neither crash the doctor nor hang it.
Output in_child(const std::function<bool()>& body, std::string_view input = {}) {
  constexpr unsigned kPatienceS = 60;
  int from_child[2];
  int to_child[2];
  if (pipe2(from_child, O_CLOEXEC) != 0 || pipe2(to_child, O_CLOEXEC) != 0) report::throw_errno("cannot make a pipe");
  report::write_all(to_child[1], input);
  close(to_child[1]);
  const pid_t child = fork();
  if (child < 0) report::throw_errno("cannot start a process");
  if (child == 0) {
    dup2(to_child[0], STDIN_FILENO);
    dup2(from_child[1], STDOUT_FILENO);
    dup2(from_child[1], STDERR_FILENO);
    alarm(kPatienceS);
    _exit(body() ? 0 : 1);
  }
  close(to_child[0]);
  close(from_child[1]);
  const std::string text = report::read_descriptor(from_child[0], 1 << 20).value_or("");
  close(from_child[0]);
  int status = 1;
  waitpid(child, &status, 0);
  return {status == 0, std::string(report::trim(text))};
}

void answer(const std::string& text) { report::write_all(STDOUT_FILENO, text); }

Output run_program(const Words& words, const sim::Variables& variables = {}, std::string_view input = {}) {
  return in_child(
      [&] {
        for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
        exec_words(words);
        answer("it cannot be run");
        return false;
      },
      input);
}

std::string first_line(const Output& output) {
  return report::shortened(output.text.substr(0, output.text.find('\n')), 300);
}

Diagnosis examine_shim() {
  const std::string shim = preloadable_shim();
  const Output maps = run_program({"cat", "/proc/self/maps"}, {{"LD_PRELOAD", preload_list(shim)}});
  if (!maps.succeeded || !contains(maps.text, "/libdevguard.so\n") || contains(maps.text, "cannot be preloaded")) {
    return {kBroken, concat(shim, " does not load: ", first_line(maps))};
  }
  const std::string inherited = report::variable("LD_PRELOAD");
  return {kOk, concat(shim, inherited.empty() ? "" : "\nYour LD_PRELOAD is kept: ", inherited)};
}

Diagnosis examine_stacks() {
  const std::string symbolizer = private_dir() + "/devguard-symbolizer";
  const Output output = run_program({symbolizer}, {}, R"({"rule":"invalid-device"})");
  if (!output.succeeded)
    return {kBroken, concat(symbolizer, " fails, so findings will have no lines: ", first_line(output))};
  const auto can_open = [](const std::string& name) { return dlopen(name.c_str(), RTLD_LAZY) != nullptr; };
  if (DEVGUARD_USES_LIBUNWIND &&
      !in_child([&] { return can_open(private_dir() + "/libunwind.so.8") || can_open("libunwind.so.8"); }).succeeded) {
    return {kLimited, "libunwind.so.8 is missing. Install it for native stacks at full speed."};
  }
  return {kOk, "Native code built with -g gets files and lines; other code gets functions or offsets."};
}

template <typename... Arguments>
int call_driver(void* driver, const char* name, Arguments... arguments) {
  void* function = dlsym(driver, name);
  return function ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) : -1;
}

// Prints the driver's version, and then a line for each GPU. Opens no context.
bool describe_driver() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  int version = 0;
  int count = 0;
  if (!driver || call_driver(driver, "cuDriverGetVersion", &version) != 0) return false;
  answer(concat(version, '\n'));
  if (call_driver(driver, "cuInit", 0U) != 0 || call_driver(driver, "cuDeviceGetCount", &count) != 0) return true;
  for (int device = 0; device < count; ++device) {
    char name[256] = {};
    call_driver(driver, "cuDeviceGetName", &name[0], int{sizeof name - 1}, device);
    answer(concat("cuda:", device, " is ", &name[0], '\n'));
  }
  return true;
}

Diagnosis examine_gpus() {
  const Output output = in_child(describe_driver);
  const auto lines = report::split(output.text, '\n');
  const auto version = report::parse_count(lines[0]);
  if (!output.succeeded || !version)
    return {kLimited, "No NVIDIA driver was found, so there is no GPU to watch. Use --simulate N."};
  const std::size_t gpus = lines.size() - 1;
  Diagnosis result{kOk, concat(report::counted(gpus, "visible GPU"), ", and a driver for CUDA ", *version / 1000, '.',
                               *version % 1000 / 10, output.text.substr(lines[0].size()))};
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES"))
    report::append(result.text, "\nCUDA_VISIBLE_DEVICES is '", visible, "'.");
  if (gpus < 2)
    result = {kLimited, result.text + "\nBugs between two GPUs cannot happen here. Use --simulate 2 to find them."};
  if (*version < 12040) {
    result = {kLimited,
              result.text +
                  "\nDrivers before 12.4 do not give kernels' argument sizes, so fewer kernel arguments are checked."};
  }
  return result;
}

// Reads PyTorch's version without importing it, which would take seconds.
constexpr const char* kDescribePython = R"(
import sys
print("%d %d %s" % (sys.version_info[0], sys.version_info[1], sys.executable))
import importlib.util, os, runpy
spec = importlib.util.find_spec("torch")
if spec and spec.origin:
    version = runpy.run_path(os.path.join(os.path.dirname(spec.origin), "version.py"))
    print(version["__version__"], version.get("cuda"))
)";

// The shim tests itself at the first exception that mentions a device, and says on standard error what has failed.
constexpr const char* kTestPyTorch = R"(
import sys, torch
RuntimeError("device")
native = sys.modules.get("_devguard.native")
if not (native and native.has_tested_pytorch()):
    sys.exit("devguard: the shim could not test this PyTorch")
from _devguard.pytorch import self_test
self_test.run()
)";

Diagnosis test_pytorch(const std::string& python, const std::string& version) try {
  const Output output = run_program(
      {python, "-W", "ignore", "-c", kTestPyTorch},
      {{"LD_PRELOAD", preload_list(preloadable_shim())}, {env::kLogDir.name, ""}, {env::kVerbose.name, ""}});
  constexpr std::string_view kLead = "devguard: ";
  const auto lines = report::split(output.text, '\n');
  std::string losses;
  for (const std::string_view line : lines) {
    if (line.starts_with(kLead)) report::append(losses, "\nSelf-test: ", line.substr(kLead.size()), '.');
  }
  if (!losses.empty()) return {kLimited, version + losses};
  if (output.succeeded) return {kOk, version + "\nThe self-test passes."};
  const std::string reason = output.text.empty() ? "it crashed, or took over a minute" : std::string(lines.back());
  return {kLimited, concat(version, "\nThe self-test did not finish: ", report::shortened(reason, 300))};
} catch (const report::InputError&) {
  return {kLimited, version + "\nThe self-test needs the shim."};
}

std::pair<Diagnosis, Diagnosis> examine_python(const std::string& python) {
  const Output output = run_program({python, "-W", "ignore", "-c", kDescribePython});
  const auto lines = report::split(output.text, '\n');
  const auto interpreter = report::split(lines[0], ' ');
  const Diagnosis no_torch{kLimited, "Not found. Name your job's interpreter with --python FILE."};
  if (interpreter.size() < 3 || !report::parse_count(interpreter[1]))
    return {{kLimited, concat(python, " does not answer: ", first_line(output))}, no_torch};
  const auto minor = report::parse_count(interpreter[1]).value_or(0);
  const bool known = interpreter[0] == "3" && minor >= 8 && minor <= 15;
  const Diagnosis frames{
      known ? kOk : kLimited,
      concat(interpreter[0], '.', minor, " at ", lines[0].substr(interpreter[0].size() + interpreter[1].size() + 2),
             known ? "" : "\nPython frames and PyTorch's errors are explained only on 3.8 to 3.15.")};
  const auto torch = report::split(lines.back(), ' ');
  if (!output.succeeded || lines.size() < 2 || torch.size() != 2) return {frames, no_torch};
  if (torch[1] == "None")
    return {frames, {kLimited, concat(torch[0], " is not built for CUDA. Even a dry run needs a CUDA build.")}};
  const bool old = torch[0].starts_with("0.") || (torch[0].starts_with("1.") && torch[0].substr(3).starts_with('.'));
  const std::string version = concat(torch[0], " for CUDA ", torch[1]);
  if (old) return {frames, {kLimited, version + "\nIts errors are explained only from 1.10 on."}};
  return {frames, test_pytorch(python, version)};
}

struct OtherLibrary {
  const char* topic;
  const char* package;
  const char* support;
};

constexpr OtherLibrary kOtherLibraries[] = {
    {"CuPy", "cupy", "Its launches and copies are checked. In a dry run its kernels compute nothing."},
    {"numba", "numba", "Its launches and copies are checked. In a dry run its kernels compute nothing."},
    {"JAX", "jax", "With its CUDA plugin, its launches and copies are checked. In a dry run they compute nothing."},
};

std::vector<OtherLibrary> installed_libraries(const std::string& python) {
  std::vector<OtherLibrary> found;
  for (const OtherLibrary& library : kOtherLibraries) {
    const std::string look = concat("import importlib.util as u; u.find_spec('", library.package, "').origin[0]");
    if (run_program({python, "-W", "ignore", "-c", look}).succeeded) found.push_back(library);
  }
  return found;
}

Diagnosis examine_dry_run() {
  if (const std::string problem = sim::check_installation(private_dir()); !problem.empty()) return {kBroken, problem};
  const Output output = run_program({report::real_path("/proc/self/exe"), "--simulate", "2", "--no-shim", "--", "true"},
                                    {{"GITHUB_ACTIONS", ""}, {env::kLogDir.name, ""}, {env::kSuppressions.name, ""}});
  if (!output.succeeded) return {kLimited, "--simulate would not start:\n" + output.text};
  return {kOk, concat("Up to ", sim::kMaxDevices, " simulated GPUs, with your files protected.")};
}

constexpr const char* kBlindSpots = R"(
devguard cannot see:
  - what a kernel does with pointers that it reads from memory, since only its arguments are checked
  - programs that are linked statically or setuid, or started without LD_PRELOAD (env -i, sudo, ssh, docker run)
  - code that the job does not reach
  - in a dry run, the results of CUDA C++ kernels, and stripped programs with NVIDIA's runtime linked in
  - the errors that CuPy, numba and JAX raise themselves: of these libraries only the CUDA calls are checked
)";

}  // namespace

int doctor_command(const Options& options) {
  if (!options.words.empty())
    throw report::InputError(concat("doctor takes no argument, but got '", options.words[0], "'"));
  std::signal(SIGCHLD, SIG_DFL);
  const report::Style style = style_for(STDOUT_FILENO);
  bool broken = false;
  const auto show = [&](std::string_view topic, const Diagnosis& diagnosis) {
    using Tone = report::Style::Tone;
    constexpr std::pair<Tone, const char*> kStates[] = {
        {Tone::kFix, "ok     "}, {Tone::kWarning, "limited"}, {Tone::kError, "broken "}};
    const auto [tone, word] = kStates[static_cast<int>(diagnosis.state)];
    std::string lead = concat("  ", style.paint(tone, word), "  ", topic, std::string(10 - topic.size(), ' '));
    for (const auto line : report::split(diagnosis.text, '\n')) {
      answer(concat(lead, report::printable(line), '\n'));
      lead.assign(21, ' ');
    }
    broken |= diagnosis.state == kBroken;
  };
  answer(concat("devguard " DEVGUARD_VERSION " on ", report::printable(host_name()), ", glibc ", gnu_get_libc_version(),
                "\n\n"));
  try {
    show("Shim", examine_shim());
  } catch (const report::InputError& error) {
    show("Shim", {kBroken, error.what()});
  }
  show("Stacks", examine_stacks());
  show("GPUs", examine_gpus());
  const auto [python, torch] = examine_python(options.python);
  show("Python", python);
  show("PyTorch", torch);
  for (const OtherLibrary& library : installed_libraries(options.python))
    show(library.topic, {kLimited, library.support});
  show("Dry run", examine_dry_run());
  answer(kBlindSpots);
  return broken ? 1 : 0;
}

}  // namespace devguard::cli
