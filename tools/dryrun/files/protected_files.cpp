#include "tools/dryrun/files/protected_files.h"

#include <algorithm>
#include <cstring>

#include "tools/dryrun/files/compile_caches.h"
#include "tools/dryrun/files/kept_files.h"

namespace devguard::dryrun {
namespace {

constexpr off_t kMiB = 1 << 20;
constexpr off_t kLargeFile = 16 * kMiB;
// Without a limit, each run from a terminal would leave its checkpoints on the disk.
constexpr off_t kLargestKeptUnasked = 64 * kMiB;

std::string size_text(off_t bytes) { return std::to_string((bytes + kMiB / 2) / kMiB) + " MiB"; }

bool has_terminal() { return isatty(STDIN_FILENO) != 0; }

std::string chosen_mechanism() {
  std::string chosen = variable("DEVGUARD_PROTECTION");
  if (chosen.empty() || chosen == "overlay" || chosen == "trace") return chosen;
  throw InputError("DEVGUARD_PROTECTION is '" + chosen + "', but must be 'overlay' or 'trace'.");
}

std::string refusal(const Plan& plan, const std::string& failures) {
  if (plan.is_open("/"))
    return "cannot keep the job from writing over the network, so the job does not start." + failures +
           " --allow-network runs it all the same.";
  return "cannot protect your files, so the job does not start." + failures +
         (variable("DEVGUARD_PROTECTION").empty() ? "" : " DEVGUARD_PROTECTION rules out the other mechanism.") +
         " Allow user namespaces or ptrace (for Docker: --cap-add SYS_PTRACE), or pass --allow-writes / where nothing"
         " needs protecting, as in a throwaway container.";
}

// Libraries keep their own files in hidden and temporary folders.
void put_users_own_first(const Plan& plan, std::vector<Diversion>& diverted) {
  const std::array temporary = {cache_home(), real_path(variable("TMPDIR")), std::string("/tmp")};
  std::ranges::sort(diverted, {}, [&](const Diversion& diversion) {
    const std::string_view path = diversion.path;
    const auto holds_path = [&](const std::string& folder) { return !folder.empty() && is_within(path, folder); };
    const bool is_near = holds_path(plan.working_folder);
    const bool is_hidden = path.find("/.", is_near ? plan.working_folder.size() - 1 : 0) != path.npos;
    return std::tuple(is_hidden, !is_near, !is_near && std::ranges::any_of(temporary, holds_path), path);
  });
}

std::string some_of(const std::vector<std::string>& paths) {
  return paths[0] + (paths.size() > 1 ? " and " + std::to_string(paths.size() - 1) + " more" : "");
}

}  // namespace

ProtectedFiles::ProtectedFiles(const Settings& settings) : plan_(settings, scratch_) {
  const std::string mechanism = chosen_mechanism();
  if (!settings.keep_writes.empty()) {
    keep_dir_ = folder_for("--keep-writes", settings.keep_writes);
    if (!is_writable(keep_dir_)) report::throw_errno("--keep-writes " + settings.keep_writes);
  }
  if (has_terminal() || !keep_dir_.empty()) scratch_.spare_from_other_runs();
  const bool allows_all_writes = plan_.is_open("/");
  if (allows_all_writes && !plan_.network) return;
  try {
    if (mechanism != "trace")
      protection_ = allows_all_writes ? protect_network_only(plan_) : protect_with_overlay(plan_);
  } catch (const std::exception& error) {
    failures_ = std::string(allows_all_writes ? " Seccomp: " : " Overlay mounts: ") + error.what() + ".";
  }
  try {
    if (!protection_ && mechanism != "overlay") protection_ = protect_with_tracer(plan_);
  } catch (const std::exception& error) {
    failures_ += std::string(" Tracing: ") + error.what() + ".";
  }
  if (!protection_) throw InputError(refusal(plan_, failures_));
}

std::string ProtectedFiles::enter() const {
  try {
    if (protection_) protection_->enter();
    return "";
  } catch (const std::exception& error) {
    return refusal(plan_, failures_ + (failures_.empty() ? " " : " Tracing: ") + error.what() + ".");
  }
}

bool ProtectedFiles::diverts(const std::string& path) const {
  return protection_ && !plan_.is_open(path) && !plan_.is_system_place(path);
}

void ProtectedFiles::discard() { protection_->finish(); }

std::string ProtectedFiles::warning() const {
  if (plan_.is_open("/") || !has_terminal() || !keep_dir_.empty()) return "";
  return "what the job saves does not reach your folders, and files over " + size_text(kLargestKeptUnasked) +
         " are lost without --keep-writes DIR";
}

std::vector<std::string> ProtectedFiles::network_notices() const {
  return plan_.network ? plan_.network->journal().sentences() : std::vector<std::string>();
}

std::vector<std::pair<std::string, std::string>> ProtectedFiles::environment() const {
  auto variables = caches_apart_from_real_runs(plan_);
  if (!plan_.network) return variables;
  // huggingface_hub then downloads through Python, and not with native code that could upload as well.
  variables.insert(variables.end(),
                   {{"DEVGUARD_GATES_NETWORK", "1"}, {"HF_HUB_DISABLE_XET", "1"}, {"HF_HUB_ENABLE_HF_TRANSFER", "0"}});
  return variables;
}

bool ProtectedFiles::holds_notebook(const std::string& path) const {
  const std::string source = protection_->source_of(path);
  if (!is_folder(source)) return path.ends_with(".ipynb");
  return std::ranges::any_of(names_in(source), [&](const auto& name) { return holds_notebook(join(path, name)); });
}

// Both mechanisms must copy a file when it is opened for update, before they can know whether it will be written.
void ProtectedFiles::report_needless_copies(FileChanges& changes) const {
  const auto state = [](const struct stat& file) {
    return std::tuple(file.st_size, file.st_mode, file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
  };
  std::vector<std::string> copied;
  off_t bytes = 0;
  std::erase_if(changes.diverted, [&](const Diversion& diversion) {
    const auto real = status_of(diversion.path), copy = status_of(protection_->source_of(diversion.entry()));
    if (!real || !copy || !S_ISREG(real->st_mode) || real->st_size < kLargeFile || state(*real) != state(*copy))
      return false;
    copied.push_back(diversion.path);
    bytes += real->st_size;
    return true;
  });
  if (copied.empty()) return;
  changes.notices.push_back("Copied " + size_text(bytes) + " to the scratch area, because the job opened " +
                            some_of(copied) +
                            " for update without writing. Opening read-only, as with mode=\"r\", copies nothing.");
}

void ProtectedFiles::keep(FileChanges& changes, bool is_real_work) {
  const bool keeps_all = is_real_work || !keep_dir_.empty() || *plan_.scratch_holds_real_files;
  std::vector<std::string> paths;
  for (const Diversion& diversion : changes.diverted) {
    const bool is_wanted = keeps_all || !is_within(diversion.path, cache_home());
    if (is_wanted && diversion.kind != Diversion::Kind::deleted) paths.push_back(diversion.entry());
  }
  const auto is_notebook = [&](const std::string& path) { return holds_notebook(path); };
  if (paths.empty() || !(keeps_all || has_terminal() || std::ranges::any_of(paths, is_notebook))) return;

  KeptFiles files{plan_, *protection_, keeps_all ? INT64_MAX : kLargestKeptUnasked};
  std::string folder = keep_dir_;
  if (folder.empty() || !names_in(folder).empty()) {
    folder = join(folder.empty() ? parent_of(scratch_.path()) : folder, "devguard-kept-XXXXXX");
    if (mkdtemp(folder.data()) == nullptr) files.failure = parent_of(folder) + ": " + std::strerror(errno);
  }
  if (files.failure.empty()) {
    for (const std::string& path : paths) files.keep(path, folder + path);
    if (folder == keep_dir_ || rmdir(folder.c_str()) != 0) changes.kept_in = folder;
  }
  if (*plan_.scratch_holds_real_files) {
    changes.holds_only_copies = true;
    changes.notices.emplace_back(
        "The job moved or linked files out of an --allow-writes folder: the kept copies may be the only ones.");
  }
  if (is_real_work && !changes.kept_in.empty()) {
    changes.holds_only_copies = true;
    changes.notices.emplace_back("Neither --steps nor --batches cut the job short, so what it wrote is not discarded.");
  }
  if (!files.too_large.empty()) {
    changes.notices.push_back("Discarded for being over " + size_text(kLargestKeptUnasked) + ": " +
                              some_of(files.too_large) + ". --keep-writes DIR keeps files of any size.");
  }
  if (!files.failure.empty()) {
    scratch_.preserve();
    changes.kept_in = scratch_.path();
    changes.notices.push_back("Could not copy the diverted files to " + files.failure +
                              ". The scratch area stays until you remove it.");
  }
}

FileChanges ProtectedFiles::finish(bool is_real_work) {
  if (plan_.is_open("/")) return {{}, "", network_notices()};
  FileChanges changes{protection_->finish(), "", {}};
  std::erase_if(changes.diverted, [&](const Diversion& diversion) {
    const bool is_allowed_folder = diversion.path.ends_with('/') && plan_.is_open(diversion.path);
    return is_allowed_folder || diversion.path.find("/__pycache__/") != std::string::npos;
  });
  changes.notices = add_to_compile_caches(plan_, *protection_, changes.diverted);
  put_users_own_first(plan_, changes.diverted);
  report_needless_copies(changes);
  keep(changes, is_real_work);
  std::ranges::copy(network_notices(), std::back_inserter(changes.notices));
  return changes;
}

}  // namespace devguard::dryrun
