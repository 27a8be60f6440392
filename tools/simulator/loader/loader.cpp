// An audit module (see rtld-audit(7)) that gives a job the stand-ins wherever it asks for NVIDIA's libraries: by
// SONAME, through an RPATH or by absolute path. Every process of the job loads it, so it does without the C library.
#include <link.h>

#include "tools/simulator/loader/static_runtime.h"
#include "tools/simulator/loader/text.h"

using namespace devguard::sim;

namespace {

constexpr const char* kStandIns[] = {
#include "stand_ins.inc"
    nullptr};

// The stand-ins' folder, then the name of the one last asked for. The dynamic linker holds its lock while it uses it.
char stand_in_path[kMaxPath + kMaxName];
size_t folder_length;
char folder[kMaxPath];

// Skips the hash in a name such as libcudart-1b2c3d4e.so.12, which wheels give the copies that they bundle.
const char* skip_hash(const char* text) {
  if (*text != '-' && *text != '.') return text;
  for (int i = 1; i <= 8; ++i) {
    if ((text[i] < '0' || text[i] > '9') && (text[i] < 'a' || text[i] > 'f')) return text;
  }
  return text + 9;
}

// Whether `name` means the library `soname`: libcudart.so.12, libcudart.so.12.8.90 and libcudart.so all mean the first.
bool means(const char* name, const char* soname, bool allow_hash) {
  for (; *soname != '.'; ++soname, ++name) {
    if (*name != *soname) return false;
  }
  if (allow_hash) name = skip_hash(name);
  const char* version = after(name, ".so");
  if (version == nullptr) return false;
  if (*version == '\0') return true;
  const char* rest = after(name, soname);
  if (rest != nullptr) return *rest == '\0' || *rest == '.';
  // CUDA 11 kept the SONAME libcudart.so.11.0 for files such as libcudart.so.11.2.152.
  return after(soname, ".so.11.0") != nullptr && after(name, ".so.11.") != nullptr;
}

__attribute__((constructor)) void read_folder(int /*argc*/, char** /*argv*/, char** environment) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (const char* given = after(*environment, "DEVGUARD_SIM_LIBRARIES=")) {
      copy(folder, given, kMaxPath - 1);
      folder_length = copy(stand_in_path, folder, kMaxPath - 1);
      stand_in_path[folder_length++] = '/';
    }
  }
}

}  // namespace

extern "C" __attribute__((visibility("default"))) unsigned la_version(unsigned version) { return version; }

extern "C" __attribute__((visibility("default"))) char* la_objsearch(const char* path, uintptr_t* /*cookie*/,
                                                                     unsigned /*flag*/) {
  const char* name = file_name(path);
  // A hashed name is replaced only once the search has made a path of it. Replaced at the start, the dynamic linker
  // would forget it if the stand-in is already loaded, and then fail its check of symbol versions.
  const bool allow_hash = name != path;
  const char* found = nullptr;
  for (const char* const* soname = kStandIns; folder_length != 0 && *soname != nullptr; ++soname) {
    if (means(name, *soname, allow_hash)) found = *soname;
  }
  if (found == nullptr || path == stand_in_path) return const_cast<char*>(path);
  copy(stand_in_path + folder_length, found, kMaxName);
  return stand_in_path;
}

extern "C" __attribute__((visibility("default"))) unsigned la_objopen(link_map* module, Lmid_t space,
                                                                      uintptr_t* /*cookie*/) {
  if (folder_length != 0 && space == LM_ID_BASE && after(module->l_name, folder) == nullptr)
    redirect_static_runtime(*module, folder);
  return 0;
}
