#include "tools/simulator/loader/static_runtime.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <iterator>

#include "tools/schema/processor/jumps.h"
#include "tools/simulator/loader/module_file.h"
#include "tools/simulator/loader/text.h"

extern "C" [[gnu::visibility("hidden")]] void devguard_bind_slot();

namespace devguard::sim {
namespace {

using processor::kNearJumpSize;
using processor::kSlotJumpSize;

// From NVIDIA's headers. An array of arrays needs no relocations, which every process would pay for.
constexpr char kFunctions[][72] = {
#include "runtime_functions.inc"
};
constexpr std::size_t kFunctionCount = std::size(kFunctions);

struct Runtime {
  const char* soname;
  const char* sign;  // A function that this version has, and those after it lack.
};
constexpr Runtime kRuntimes[] = {{"libcudart.so.11.0", "cudaBindTexture"},
                                 {"libcudart.so.12", "cudaThreadExit"},
                                 {"libcudart.so.13", "cudaGetLastError"}};

void* slots[std::size(kRuntimes) * kFunctionCount];
const char* folder;

// The job's own, which this module cannot be linked to.
decltype(&dlmopen) open_library;
decltype(&dlvsym) find_function;

void remember_dynamic_linking(const link_map& module, const SymbolTable& exports) {
  for (const Elf64_Sym& symbol : exports.symbols) {
    if (symbol.st_shndx == SHN_UNDEF) continue;
    const Elf64_Addr address = module.l_addr + symbol.st_value;
    if (equal(exports.name_of(symbol), "dlmopen")) open_library = reinterpret_cast<decltype(&dlmopen)>(address);
    if (equal(exports.name_of(symbol), "dlvsym")) find_function = reinterpret_cast<decltype(&dlvsym)>(address);
  }
}

// kFunctionCount for any other name.
std::size_t number_of(const char* name) {
  if (after(name, "cuda") == nullptr && after(name, "__cuda") == nullptr) return kFunctionCount;
  std::size_t number = 0;
  while (number < kFunctionCount && !equal(name, kFunctions[number])) ++number;
  return number;
}

// A runtime has to open the driver. This spares the search of large symbol tables, such as PyTorch's.
bool may_hold_runtime(const SymbolTable& dynamic) {
  bool opens_libraries = false;
  for (const Elf64_Sym& symbol : dynamic.symbols) {
    if (symbol.st_shndx != SHN_UNDEF) continue;
    if (equal(dynamic.name_of(symbol), "cudaGetLastError")) return false;
    opens_libraries |= equal(dynamic.name_of(symbol), "dlopen");
  }
  return opens_libraries;
}

// A library that exports such a function is an interposer, or a runtime in its own right.
bool is_private(const Elf64_Sym& symbol) {
  return ELF64_ST_BIND(symbol.st_info) == STB_LOCAL || ELF64_ST_VISIBILITY(symbol.st_other) == STV_HIDDEN;
}

struct Survey {
  std::size_t runtime = std::size(kRuntimes);
  bool registers_kernels = false;
  bool is_simulators_own = false;
  Elf64_Addr start = ~Elf64_Addr{0}, end = 0;
};

Survey survey(const ModuleFile& file, const SymbolTable& table) {
  Survey found;
  for (const Elf64_Sym& symbol : table.symbols) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || !is_private(symbol)) continue;
    const char* name = table.name_of(symbol);
    found.is_simulators_own |= equal(name, "devguard_sim_not_supported") || equal(name, "devguard_sim_unmodelled");
    if (number_of(name) == kFunctionCount || !file.is_code(symbol)) continue;
    found.registers_kernels |= equal(name, "__cudaRegisterFatBinary");
    for (std::size_t version = 0; version < found.runtime; ++version) {
      if (equal(name, kRuntimes[version].sign)) found.runtime = version;
    }
    if (symbol.st_value < found.start) found.start = symbol.st_value;
    if (symbol.st_value + symbol.st_size > found.end) found.end = symbol.st_value + symbol.st_size;
  }
  return found;
}

bool protect(Elf64_Addr start, Elf64_Addr end, int access) {
  // The size of a page is not known here, and the kernel refuses an address that starts none.
  for (Elf64_Addr page = 4 << 10; page <= 64 << 10; page *= 4) {
    const Elf64_Addr first = start & ~(page - 1);
    if (processor::system_call(SYS_mprotect, static_cast<long>(first), static_cast<long>(end - first), access) == 0)
      return true;
  }
  return false;
}

void write_jumps(const link_map& module, const ModuleFile& file, const SymbolTable& table, std::size_t runtime) {
  const auto for_each_function = [&](auto visit) {
    for (const Elf64_Sym& symbol : table.symbols) {
      const std::size_t number =
          file.is_code(symbol) && is_private(symbol) ? number_of(table.name_of(symbol)) : kFunctionCount;
      if (number == kFunctionCount) continue;
      void*& slot = slots[runtime * kFunctionCount + number];
      if (slot == nullptr) slot = reinterpret_cast<void*>(&devguard_bind_slot);
      visit(std::span(reinterpret_cast<unsigned char*>(module.l_addr + symbol.st_value), symbol.st_size), &slot);
    }
  };
  // A function that is too short for the jump gets its own in the rest of the longest, which will never run.
  std::span<unsigned char> room;
  for_each_function([&](std::span<unsigned char> code, void** slot) {
    if (code.size() < kSlotJumpSize) return;
    processor::write_slot_jump(code.data(), slot);
    if (code.size() - kSlotJumpSize > room.size()) room = code.subspan(kSlotJumpSize);
  });
  for_each_function([&](std::span<unsigned char> code, void** slot) {
    if (code.size() >= kSlotJumpSize || code.size() < kNearJumpSize || room.size() < kSlotJumpSize) return;
    processor::write_slot_jump(room.data(), slot);
    processor::write_near_jump(code.data(), room.data());
    room = room.subspan(kSlotJumpSize);
  });
}

int not_supported() {
  constexpr int kCudaErrorNotSupported = 801;
  return kCudaErrorNotSupported;
}

}  // namespace

// Called at a function's first use, which is the first moment at which libraries may be loaded.
extern "C" [[gnu::used, gnu::visibility("hidden")]] void* devguard_choose_for_slot(void** slot) {
  const char* name = kFunctions[(slot - slots) % kFunctionCount];
  const char* soname = kRuntimes[(slot - slots) / kFunctionCount].soname;
  char path[kMaxPath + kMaxName];
  std::size_t length = copy(path, folder, kMaxPath - 1);
  path[length++] = '/';
  copy(path + length, soname, kMaxName);
  void* stand_in = open_library(LM_ID_BASE, path, RTLD_NOW);
  // The global scope comes first, as for a module that is linked against the shared runtime: the shim is there.
  void* function = find_function(open_library(LM_ID_BASE, nullptr, RTLD_NOW), name, soname);
  if (function == nullptr && stand_in != nullptr) function = find_function(stand_in, name, soname);
  if (function == nullptr) function = reinterpret_cast<void*>(&not_supported);
  __atomic_store_n(slot, function, __ATOMIC_RELEASE);
  return function;
}

asm(".pushsection .text\n.globl devguard_bind_slot\n.hidden devguard_bind_slot\n.p2align 4\ndevguard_bind_slot:\n"  //
    DEVGUARD_JUMP_TO_CHOICE_FOR_SLOT(devguard_choose_for_slot) ".popsection");

void redirect_static_runtime(const link_map& module, const char* stand_ins) {
  folder = stand_ins;
  const ModuleFile file(module);
  const char* name = file_name(module.l_name);
  if (equal(name, "libc.so.6") || equal(name, "libdl.so.2"))
    return remember_dynamic_linking(module, file.table(SHT_DYNSYM));
  const SymbolTable table = file.table(SHT_SYMTAB);
  if (table.symbols.empty() || !may_hold_runtime(file.table(SHT_DYNSYM))) return;
  const Survey found = survey(file, table);
  if (found.runtime == std::size(kRuntimes) || !found.registers_kernels || found.is_simulators_own) return;
  if (!protect(module.l_addr + found.start, module.l_addr + found.end, PROT_READ | PROT_WRITE)) return;
  write_jumps(module, file, table, found.runtime);
  protect(module.l_addr + found.start, module.l_addr + found.end, PROT_READ | PROT_EXEC);
}

}  // namespace devguard::sim
