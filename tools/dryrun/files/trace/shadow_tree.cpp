#include "tools/dryrun/files/trace/shadow_tree.h"

#include <fcntl.h>

#include <algorithm>

#include "tools/dryrun/files/system/helper_process.h"

namespace devguard::dryrun {
namespace {

constexpr int kMostLinks = 40;

void check(bool succeeded) {
  if (!succeeded) throw CallFails{errno};
}

void push_names(const std::string& path, std::vector<std::string>& waiting) {
  const std::vector<std::string> names = split(path, '/');
  waiting.insert(waiting.end(), names.rbegin(), names.rend());
}

}  // namespace

ShadowTree::ShadowTree(const Plan& plan) : plan_(plan), root_(root_in(plan)) {
  require(mkdir(root_.c_str(), 0700) == 0, "making " + root_);
  twins_[id_of(status_of(root_).value())] = {"/"};
}

// Short, because the path of a socket has 108 bytes.
std::string ShadowTree::root_in(const Plan& plan) { return join(plan.scratch, "s"); }

std::string ShadowTree::stored_at(const std::string& path) const { return path == "/" ? root_ : root_ + path; }

std::string ShadowTree::seen_as(const std::string& host) const {
  if (!is_within(host, root_)) return host;
  return host == root_ ? "/" : host.substr(root_.size());
}

std::string ShadowTree::name_of_open(const std::string& host) const {
  const auto moved = moved_.find(host);
  return moved != moved_.end() ? moved->second : seen_as(host);
}

std::string ShadowTree::counterpart_of(const std::string& host) const {
  if (is_within(host, root_)) return status_of(seen_as(host)) ? seen_as(host) : "";
  return !host.starts_with('/') || plan_.is_open(host) || plan_.is_system_place(host) ? ""
                                                                                      : stored_at(name_of_open(host));
}

ShadowTree::Twin* ShadowTree::twin_at(const std::string& stored) {
  const auto status = status_of(stored);
  const auto found = status ? twins_.find(id_of(*status)) : twins_.end();
  return found == twins_.end() ? nullptr : &found->second;
}

Place ShadowTree::child_of(const Place& folder, const std::string& name) {
  Place child{join(folder.path, name), join(folder.host, name), std::nullopt};
  if (plan_.is_open(child.path) || plan_.is_system_place(child.path)) {
    const bool is_log = is_within(child.path, plan_.log_dir);
    child.host = is_log ? plan_.real_log_dir + child.path.substr(plan_.log_dir.size()) : child.path;
    child.is_protected = false;
  } else if (folder.path == plan_.scratch) {
    return child;  // Looks empty to the job.
  } else if (!folder.is_protected || is_within(folder.host, root_)) {
    // Under a system place, the twin of `folder` exists only once something in it has changed.
    const std::string stored = stored_at(child.path);
    Twin* parent = twin_at(stored_at(folder.path));
    if (!status_of(stored) && parent != nullptr && !parent->is_placeholder) {
      // Another program may have made it since the twin was filled.
      add_placeholder(stored_at(folder.path), *parent, name);
    }
    const Twin* twin = twin_at(stored);
    if (twin != nullptr && twin->is_placeholder) {
      child.host = twin->origin;
    } else if (status_of(stored)) {
      child.host = stored;
    }
  }
  child.status = status_of(child.host);
  check(child.status || errno == ENOENT);
  return child;
}

// Empty for a link that only the kernel can follow.
std::string ShadowTree::link_in(pid_t process, const Place& link) const {
  if (link.path == "/proc/self") return std::to_string(process_of(process));
  if (link.path == "/proc/thread-self") return std::to_string(process_of(process)) + "/task/" + std::to_string(process);
  std::string target = link_target(link.host);
  if (!is_within(link.path, "/proc") || parent_of(link.path) == "/proc") return target;
  // Pipes and deleted files have no path, and a descriptor that is open for writing was inherited or is diverted.
  const bool is_writing = parent_of(link.path).ends_with("/fd") && (link.status->st_mode & S_IWUSR) != 0;
  return !is_writing && target.starts_with('/') && status_of(target) ? name_of_open(target) : "";
}

Place ShadowTree::find(pid_t process, const std::string& path, bool follow) {
  const std::string top = twin_at(root_)->is_placeholder ? "/" : root_;
  std::vector<Place> trail = {{"/", top, status_of(top), true}};
  std::vector<std::string> waiting;
  push_names(seen_as(path), waiting);
  for (int links = 0; !waiting.empty();) {
    const std::string name = std::move(waiting.back());
    waiting.pop_back();
    if (!trail.back().status) throw CallFails{ENOENT};
    if (!S_ISDIR(trail.back().status->st_mode)) throw CallFails{ENOTDIR};
    if (name == ".." && trail.size() > 1) trail.pop_back();
    if (name == "." || name == "..") continue;

    Place next = child_of(trail.back(), name);
    const bool is_followed = next.status && S_ISLNK(next.status->st_mode) && (follow || !waiting.empty());
    const std::string target = is_followed ? seen_as(link_in(process, next)) : "";
    if (target.empty()) {
      trail.push_back(std::move(next));
      continue;
    }
    if (++links > kMostLinks) throw CallFails{ELOOP};
    if (target.starts_with('/')) trail.resize(1);
    push_names(target, waiting);
  }
  return trail.back();
}

bool ShadowTree::add_placeholder(const std::string& folder, Twin& twin, const std::string& name) {
  if (twin.names.contains(name)) return true;
  const std::string origin = join(twin.origin, name), stored = join(folder, name);
  const auto status = status_of(origin);
  if (!status || origin == plan_.scratch + "/s") return true;
  const mode_t type = status->st_mode & S_IFMT, mode = status_of(folder).value().st_mode;
  if ((mode & S_IWUSR) == 0) chmod(folder.c_str(), mode | S_IWUSR);
  const int made = S_ISDIR(type)   ? mkdir(stored.c_str(), 0700)
                   : S_ISLNK(type) ? symlink(link_target(origin).c_str(), stored.c_str())
                                   : mknod(stored.c_str(), (S_ISFIFO(type) || S_ISSOCK(type) ? type : 0) | 0600, 0);
  if ((mode & S_IWUSR) == 0) chmod(folder.c_str(), mode);
  if (made != 0) return false;
  twin.names.insert(name);
  twins_[id_of(status_of(stored).value())] = {origin};
  return true;
}

// Turns a placeholder into the job's own copy. Anything else stays as it is.
void ShadowTree::fill(const std::string& stored, bool keep_contents) {
  Twin* twin = twin_at(stored);
  if (twin == nullptr || !twin->is_placeholder) return;
  auto original = status_of(twin->origin);
  check(original.has_value());
  if (S_ISDIR(original->st_mode)) {
    for (const std::string& name : names_in(twin->origin)) check(add_placeholder(stored, *twin, name));
  } else if (S_ISREG(original->st_mode) && keep_contents) {
    if (const int error = copy_contents(twin->origin, stored)) throw CallFails{error};
  }
  if (original->st_uid != geteuid()) {
    // The copy is ours: give its owner the rights that we have to the original.
    original->st_mode = (original->st_mode & ~S_IWUSR) | (is_writable(twin->origin) ? S_IWUSR : 0);
  }
  copy_attributes(*original, stored);
  twin->is_placeholder = false;
  if (!S_ISDIR(original->st_mode)) twins_.erase(id_of(status_of(stored).value()));
}

// Gives `path` a placeholder, if it has nothing in the scratch area yet.
void ShadowTree::reach(const std::string& path) {
  if (path == "/") return;
  reach(parent_of(path));
  const std::string folder = stored_at(parent_of(path));
  fill(folder, true);
  if (Twin* twin = twin_at(folder)) check(add_placeholder(folder, *twin, path.substr(path.rfind('/') + 1)));
}

void ShadowTree::fill_below(const std::string& stored, bool files_too) {
  const bool folder = is_folder(stored);
  if (folder || files_too) fill(stored, true);
  if (!folder) return;
  for (const std::string& name : names_in(stored)) fill_below(join(stored, name), files_too);
}

void ShadowTree::forget_below(const std::string& stored, std::vector<FileId>& inodes) const {
  if (const auto status = status_of(stored)) inodes.push_back(id_of(*status));
  if (!is_folder(stored)) return;
  for (const std::string& name : names_in(stored)) forget_below(join(stored, name), inodes);
}

std::string ShadowTree::for_changing(const Place& place, bool keep_contents) {
  if (!place.status) throw CallFails{ENOENT};
  if (!place.is_protected || is_within(place.host, root_)) return place.host;
  reach(place.path);
  fill(stored_at(place.path), keep_contents);
  return stored_at(place.path);
}

std::string ShadowTree::for_creating(const Place& place) {
  if (!place.status) show_allowed_folder(place.path, true);
  if (!place.is_protected) return place.host;
  if (place.status) throw CallFails{EEXIST};
  return for_unlinking(place);
}

// An allowed folder really comes and goes, and the twin of the folder around it has to list it accordingly.
void ShadowTree::show_allowed_folder(const std::string& path, bool exists) {
  if (!plan_.is_allowed_folder(path)) return;
  reach(parent_of(path));
  fill(stored_at(parent_of(path)), true);
  const std::string stored = stored_at(path);
  if (const auto status = status_of(stored)) twins_.erase(id_of(*status));
  exists ? mkdir(stored.c_str(), 0700) : rmdir(stored.c_str());
  if (Twin* parent = twin_at(parent_of(stored))) parent->names.insert(path.substr(path.rfind('/') + 1));
}

std::string ShadowTree::for_unlinking(const Place& place) {
  if (place.path == plan_.scratch || place.path == join(plan_.scratch, "logs") || place.path == "/")
    throw CallFails{EBUSY};
  if (!place.is_protected) return place.host;
  const Twin* parent = twin_at(stored_at(parent_of(place.path)));
  // Twins are writable for us on a read-only file system too.
  const std::string real_parent = parent != nullptr ? parent->origin : parent_of(place.host);
  if (!is_writable(real_parent) && errno == EROFS) throw CallFails{EROFS};
  reach(place.path);
  return stored_at(place.path);
}

// Removing and renaming are done here, not by the job, because a freed inode's number must be forgotten at once.
void ShadowTree::remove(const Place& place, bool folder) {
  if (!place.status) throw CallFails{ENOENT};
  const std::string target = for_unlinking(place);
  if (folder && place.is_protected && is_folder(target)) fill(target, true);
  const auto status = status_of(target);
  check(unlinkat(AT_FDCWD, target.c_str(), folder ? AT_REMOVEDIR : 0) == 0);
  if (place.is_protected && status) twins_.erase(id_of(*status));
  show_allowed_folder(place.path, false);
}

void ShadowTree::follow_move(const std::string& stored) {
  if (const Twin* twin = twin_at(stored)) moved_[twin->origin] = seen_as(stored);
  if (!is_folder(stored)) return;
  for (const std::string& name : names_in(stored)) follow_move(join(stored, name));
}

// An allowed folder's contents travel with the folder around it.
void ShadowTree::take_in_allowed_folders(const std::string& around) {
  for (const std::string& folder : plan_.allowed) {
    if (folder == around || !is_within(folder, around) || !status_of(folder)) continue;
    show_allowed_folder(folder, false);
    if (const int error = move_entry(folder, stored_at(folder), 0)) throw CallFails{error};
  }
}

// Whatever has come to lie in the place of an allowed folder becomes real.
void ShadowTree::give_back_allowed_folders(const std::string& around) {
  for (const std::string& folder : plan_.allowed) {
    const std::string stored = stored_at(folder);
    if (folder == around || !is_within(folder, around) || status_of(folder) || !status_of(stored)) continue;
    if (real_path(parent_of(stored)) != parent_of(stored)) continue;  // A link may lead to real files.
    fill_below(stored, true);
    std::vector<FileId> leaving;
    forget_below(stored, leaving);
    if (const int error = move_entry(stored, folder, 0)) throw CallFails{error};
    for (const FileId& inode : leaving) twins_.erase(inode);
    show_allowed_folder(folder, true);
  }
}

void ShadowTree::rename(const Place& from, const Place& to, unsigned flags) {
  if (!from.status) throw CallFails{ENOENT};
  if (from.path == to.path) return;
  const bool exchange = (flags & RENAME_EXCHANGE) != 0;
  // The kernel cannot tell, where an allowed folder keeps the two apart.
  if (is_within(to.path, from.path)) throw CallFails{EINVAL};
  if (is_within(from.path, to.path)) throw CallFails{exchange ? EINVAL : ENOTEMPTY};
  plan_.note_move(from.path, to.path);
  if (exchange) plan_.note_move(to.path, from.path);
  std::optional<CallFails> failure;
  try {
    take_in_allowed_folders(from.path);
    if (exchange) take_in_allowed_folders(to.path);
    move(from, to, flags);
  } catch (const CallFails& thrown) {
    failure = thrown;
  }
  give_back_allowed_folders(from.path);
  give_back_allowed_folders(to.path);
  if (failure) throw CallFails{*failure};
}

bool ShadowTree::link_across_protection(const Place& from, const Place& to) {
  if (!is_regular_file(from.host) || !plan_.crosses_protection(from.path, to.path)) return false;
  const std::string target = for_creating(to);
  plan_.note_move(from.path, to.path);
  if (const int error = link_file(for_changing(from, true), target)) throw CallFails{error};
  return true;
}

void ShadowTree::move(const Place& from, const Place& to, unsigned flags) {
  const std::string source = for_unlinking(from), target = for_unlinking(to);
  const bool exchange = (flags & RENAME_EXCHANGE) != 0;
  // Whatever moves needs a twin, so that a descriptor of the real thing can be followed to its new path.
  if (from.is_protected) fill_below(source, !to.is_protected);
  if (to.is_protected && exchange) fill_below(target, !from.is_protected);
  if (to.is_protected && is_folder(target)) fill(target, true);

  std::vector<FileId> leaving;
  if (from.is_protected && !to.is_protected) forget_below(source, leaving);
  if (to.is_protected && !(exchange && from.is_protected)) forget_below(target, leaving);
  if (const int error = move_entry(source, target, flags)) throw CallFails{error};
  for (const FileId& inode : leaving) twins_.erase(inode);
  if (to.is_protected) follow_move(target);
  if (from.is_protected && exchange) follow_move(source);
  show_allowed_folder(from.path, exchange);
  show_allowed_folder(to.path, true);
}

void ShadowTree::list(const std::string& folder, const Twin& twin, std::vector<Diversion>& found) const {
  for (const std::string& name : twin.names) {
    const std::string path = join(folder, name);
    if (status_of(stored_at(path)) || !status_of(path)) continue;
    found.push_back({Diversion::Kind::deleted, is_folder(path) ? path + '/' : path});
  }
  for (const std::string& name : names_in(stored_at(folder))) {
    const std::string path = join(folder, name);
    const auto status = status_of(stored_at(path));
    if (!status) continue;
    const auto child = twins_.find(id_of(*status));
    if (child == twins_.end() || child->second.origin != path) {
      const auto kind = twin.names.contains(name) ? Diversion::Kind::changed : Diversion::Kind::created;
      found.push_back({kind, S_ISDIR(status->st_mode) ? path + '/' : path});
    } else if (!child->second.is_placeholder) {
      list(path, child->second, found);
    }
  }
}

std::vector<Diversion> ShadowTree::diversions() const {
  std::vector<Diversion> found;
  list("/", twins_.at(id_of(status_of(root_).value())), found);
  return found;
}

std::vector<std::pair<std::string, std::string>> ShadowTree::renamed_originals() const {
  std::vector<std::pair<std::string, std::string>> found;
  for (const auto& [inode, twin] : twins_) {
    if (twin.is_placeholder && moved_.contains(twin.origin)) found.emplace_back(moved_.at(twin.origin), twin.origin);
  }
  return found;
}

}  // namespace devguard::dryrun
