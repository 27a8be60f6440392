// Which folders a job may really change, and which it is likely to try.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tools/dryrun/files/plan/scratch.h"
#include "tools/dryrun/files/system/paths.h"
#include "tools/dryrun/network/network_gate.h"

namespace devguard::dryrun {

struct Settings {
  std::vector<std::string> allow_writes;  // Folders that the job may really change. Missing ones are made.
  std::string keep_writes;                // Where the diverted files go afterwards, if anywhere.
  std::string log_dir;                    // Must exist. Reports that the CLI writes itself need no mention.
  std::vector<std::string> command;       // The job's words: the paths among them get special care.
  bool allow_network = false;
  bool is_simulated = false;
};

struct Plan {
  // Throws InputError.
  Plan(const Settings& settings, const Scratch& area);

  // True for the places of devices, kernel interfaces, shared memory and services' sockets.
  [[nodiscard]] bool is_system_place(const std::string& path) const;
  // True in the folders that the job really changes: the allowed ones, and `log_dir`.
  [[nodiscard]] bool is_open(const std::string& path) const;
  [[nodiscard]] bool is_allowed_folder(const std::string& path) const;
  // True for an allowed folder, and for those around it.
  [[nodiscard]] bool holds_allowed(const std::string& path) const;
  // True if one path is really changed and the other diverted, so that the kernel may see two file systems.
  [[nodiscard]] bool crosses_protection(const std::string& from, const std::string& to) const;

  // A real file that is moved or linked to a protected place would be lost with the scratch area.
  void note_move(const std::string& from, const std::string& to) const;

  const Scratch& scratch_area;
  std::string scratch;
  std::string working_folder;
  std::vector<std::string> allowed;  // None lies in another.
  std::string real_log_dir;
  std::string log_dir;                      // Another way into that folder, so that its own path stays protected.
  std::vector<std::string> named_paths;     // The working folder, and what exists of the paths in the command.
  std::vector<std::string> data_in_system;  // Folders of the user's that lie in a system place, such as /dev/shm/work.
  std::shared_ptr<bool> scratch_holds_real_files;  // In memory that the helper processes share.
  std::shared_ptr<NetworkGate> network;            // None under --allow-network.
  bool is_simulated;
};

// Makes the folder that an option names, and returns its real path. Throws InputError.
std::string folder_for(const std::string& option, const std::string& given);

}  // namespace devguard::dryrun
