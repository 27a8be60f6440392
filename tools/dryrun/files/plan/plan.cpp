#include "tools/dryrun/files/plan/plan.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

namespace devguard::dryrun {
namespace {

std::vector<std::string> paths_in(const std::vector<std::string>& command) {
  std::vector<std::string> paths;
  for (const std::string& word : command) {
    // Both `--out DIR` and `--out=DIR`.
    std::string path = real_path_so_far(word.substr(word.find('=') + 1));
    while (!status_of(path)) path = parent_of(path);
    paths.push_back(path);
  }
  return paths;
}

std::shared_ptr<bool> flag_shared_with_children() {
  void* memory = mmap(nullptr, sizeof(bool), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "mmap");
  return {static_cast<bool*>(memory), [](bool* flag) { munmap(flag, sizeof *flag); }};
}

}  // namespace

std::string folder_for(const std::string& option, const std::string& given) {
  std::string folder = real_path_so_far(given);
  if (make_folders(folder)) return folder;
  throw InputError(option + " " + given + ": " + std::strerror(errno == EEXIST ? ENOTDIR : errno));
}

Plan::Plan(const Settings& settings, const Scratch& area)
    : scratch_area(area),
      scratch(area.path()),
      working_folder(real_path(".")),
      real_log_dir(real_path(settings.log_dir)),
      log_dir(join(scratch, "logs")),
      scratch_holds_real_files(flag_shared_with_children()),
      network(settings.allow_network ? nullptr : std::make_shared<NetworkGate>()),
      is_simulated(settings.is_simulated) {
  if (working_folder.empty()) {
    throw InputError(std::string("cannot protect your files: the working folder is unreachable: ") +
                     std::strerror(errno));
  }
  for (const std::string& given : settings.allow_writes) {
    const std::string folder = folder_for("--allow-writes", given);
    std::erase_if(allowed, [&](const std::string& other) { return is_within(other, folder); });
    if (!is_open(folder)) allowed.push_back(folder);
  }
  if (is_open(real_log_dir)) log_dir = real_log_dir;

  named_paths = paths_in(settings.command);
  named_paths.push_back(working_folder);
  std::sort(named_paths.begin(), named_paths.end());
  named_paths.erase(std::unique(named_paths.begin(), named_paths.end()), named_paths.end());

  for (const std::string& path : named_paths) {
    const std::string folder = is_folder(path) ? path : parent_of(path);
    const bool below_top = std::count(folder.begin(), folder.end(), '/') > 2;
    if (below_top && (is_within(folder, "/dev/shm") || is_within(folder, "/run")) && is_system_place(folder)) {
      data_in_system.push_back(folder);
    }
  }
}

bool Plan::is_system_place(const std::string& path) const {
  const auto holds_path = [&](std::string_view folder) { return is_within(path, folder); };
  if (std::any_of(data_in_system.begin(), data_in_system.end(), holds_path)) return false;
  if (holds_path("/run")) {
    // Desktops mount disks and network shares there.
    const bool is_share = path.find("/gvfs") != std::string::npos;
    return !is_share && !holds_path("/run/media") && !holds_path("/run/mount") && !holds_path("/run/host");
  }
  return holds_path("/proc") || holds_path("/sys") || holds_path("/dev");
}

bool Plan::is_open(const std::string& path) const {
  const auto holds_path = [&](const std::string& folder) { return is_within(path, folder); };
  return holds_path(log_dir) || std::ranges::any_of(allowed, holds_path);
}

bool Plan::is_allowed_folder(const std::string& path) const { return std::ranges::count(allowed, path) != 0; }

bool Plan::holds_allowed(const std::string& path) const {
  return std::ranges::any_of(allowed, [&](const std::string& folder) { return is_within(folder, path); });
}

bool Plan::crosses_protection(const std::string& from, const std::string& to) const {
  return is_open(from) != is_open(to) && !is_system_place(is_open(from) ? to : from);
}

void Plan::note_move(const std::string& from, const std::string& to) const {
  if (!(is_open(from) || holds_allowed(from)) || is_open(to) || is_system_place(to)) return;
  *scratch_holds_real_files = true;
  scratch_area.spare_from_other_runs();
}

}  // namespace devguard::dryrun
