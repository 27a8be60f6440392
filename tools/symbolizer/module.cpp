#include "tools/symbolizer/module.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "tools/report/base/files.h"
#include "tools/report/base/text.h"

namespace devguard::symbolizer {
namespace {

using report::concat;
using report::Frame;
using report::Stack;

constexpr std::size_t kMaxFunctionBytes = 1000;

using ElfFile = std::unique_ptr<Elf, decltype(&elf_end)>;
using DebugInfo = std::unique_ptr<Dwarf, decltype(&dwarf_end)>;

ElfFile open_elf(const std::string& path) {
  elf_version(EV_CURRENT);
  // libelf keeps using the descriptor, so it stays open until this short process ends.
  const int descriptor = report::file_size(path) ? open(path.c_str(), O_RDONLY | O_CLOEXEC) : -1;
  return {descriptor < 0 ? nullptr : elf_begin(descriptor, ELF_C_READ_MMAP, nullptr), elf_end};
}

std::string build_id(Elf* elf) {
  const void* bytes = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
  std::string id;
  for (ssize_t i = 0; i < size; ++i) id += report::hex(static_cast<const unsigned char*>(bytes)[i], 2);
  return id;
}

// Looks where gdb does. libdwfl's own search is not used, because it may ask a debuginfod server.
ElfFile open_separate_debug_file(Elf* elf, const std::string& path) {
  const std::string id = build_id(elf);
  std::vector<std::string> candidates;
  if (id.size() > 2)
    candidates.push_back(concat("/usr/lib/debug/.build-id/", id.substr(0, 2), '/', id.substr(2), ".debug"));
  GElf_Word checksum = 0;
  if (const char* name = dwelf_elf_gnu_debuglink(elf, &checksum)) {
    const std::string folder(report::folder_of(report::real_path(path)));
    for (const auto& place : {folder, folder + "/.debug", "/usr/lib/debug" + folder})
      candidates.push_back(concat(place, '/', name));
  }
  for (const auto& candidate : candidates) {
    if (auto file = open_elf(candidate); file && build_id(file.get()) == id) return file;
  }
  return {nullptr, elf_end};
}

// One pass over the symbols serves all offsets: PyTorch's libraries have hundreds of thousands.
void name_from_symbols(Elf* elf, FramesByOffset& frames) {
  for (Elf_Scn* section = elf_nextscn(elf, nullptr); section; section = elf_nextscn(elf, section)) {
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header) || (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM)) continue;
    Elf_Data* table = elf_getdata(section, nullptr);
    GElf_Sym symbol;
    for (int i = 0; table && gelf_getsym(table, i, &symbol); ++i) {
      if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
      auto inside = frames.lower_bound(symbol.st_value);
      for (; inside != frames.end() && inside->first - symbol.st_value < symbol.st_size; ++inside) {
        std::string& function = inside->second.back().function;
        if (function.empty()) function = demangled(elf_strptr(elf, header.sh_link, symbol.st_name));
      }
    }
  }
}

bool find_unit(Dwarf* dwarf, Dwarf_Addr address, Dwarf_Die& unit) {
  if (dwarf_addrdie(dwarf, address, &unit)) return true;
  // Clang writes no address index.
  for (Dwarf_CU* next = nullptr; dwarf_get_units(dwarf, next, &next, nullptr, nullptr, &unit, nullptr) == 0;) {
    if (dwarf_haspc(&unit, address) > 0) return true;
  }
  return false;
}

const char* text_attribute(Dwarf_Die* die, int name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

Dwarf_Word number_attribute(Dwarf_Die* die, int name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(die, name, &attribute), &number);
  return number;
}

// Collects the function that holds the address and the calls inlined there, outermost first. Unlike dwarf_getscopes,
// this also looks inside functions that do not hold it, which is where GCC puts the bodies of lambdas.
bool find_calls(Dwarf_Die* scope, Dwarf_Addr address, std::vector<Dwarf_Die>& calls) {
  Dwarf_Die child;
  for (int status = dwarf_child(scope, &child); status == 0; status = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    if ((tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) && dwarf_haspc(&child, address) > 0) {
      calls.push_back(child);
      find_calls(&child, address, calls);
      return true;
    }
    if (dwarf_haschildren(&child) > 0 && find_calls(&child, address, calls)) return true;
  }
  return false;
}

void locate(Frame& frame, Dwarf_Die* unit, const char* file, int line) {
  if (!file || line <= 0) return;
  const char* folder = text_attribute(unit, DW_AT_comp_dir);
  const std::string path = file[0] == '/' || !folder ? file : concat(folder, '/', file);
  // ".." after a link leads somewhere else than it seems to.
  const std::string resolved = report::contains(path, "/../") ? report::real_path(path) : "";
  frame.file = resolved.empty() ? report::normalized(path) : resolved;
  frame.line = line;
}

void add_lines(Dwarf* dwarf, Dwarf_Addr address, Stack& frames) {
  Dwarf_Die unit;
  if (!find_unit(dwarf, address, unit)) return;
  const Frame real = frames.back();
  if (Dwarf_Line* row = dwarf_getsrc_die(&unit, address)) {
    int line = 0;
    dwarf_lineno(row, &line);
    locate(frames.back(), &unit, dwarf_linesrc(row, nullptr, nullptr), line);
  }
  std::vector<Dwarf_Die> calls;
  find_calls(&unit, address, calls);
  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(&unit, &files, nullptr);
  for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
    Frame& frame = frames.back();
    frame.inlined = dwarf_tag(&*call) == DW_TAG_inlined_subroutine;
    if (frame.inlined || frame.function.empty()) {
      const char* linkage_name = text_attribute(&*call, DW_AT_linkage_name);
      frame.function = demangled(linkage_name ? linkage_name : text_attribute(&*call, DW_AT_name));
    }
    if (!frame.inlined) break;
    const char* file =
        files ? dwarf_filesrc(files, number_attribute(&*call, DW_AT_call_file), nullptr, nullptr) : nullptr;
    locate(frames.emplace_back(real), &unit, file, static_cast<int>(number_attribute(&*call, DW_AT_call_line)));
  }
}

}  // namespace

std::string demangled(const char* name) {
  if (!name) return {};
  const std::string bare(name, std::string_view(name).substr(0, std::string_view(name).find('@')).size());
  const std::unique_ptr<char, decltype(&std::free)> readable(
      bare.starts_with("_Z") ? abi::__cxa_demangle(bare.c_str(), nullptr, nullptr, nullptr) : nullptr, std::free);
  return report::shortened(readable ? readable.get() : bare, kMaxFunctionBytes);
}

void symbolize_module(const std::string& path, bool with_lines, FramesByOffset& frames) {
  for (auto& [offset, stack] : frames) {
    stack.assign(1, Frame());
    stack[0].module = path;
    stack[0].offset = offset;
  }
  const ElfFile elf = open_elf(path);
  if (!elf) return;
  name_from_symbols(elf.get(), frames);
  if (!with_lines) return;
  const ElfFile separate = open_separate_debug_file(elf.get(), path);
  if (separate) name_from_symbols(separate.get(), frames);
  if (const DebugInfo dwarf{dwarf_begin_elf(separate ? separate.get() : elf.get(), DWARF_C_READ, nullptr), dwarf_end}) {
    for (auto& [offset, stack] : frames) add_lines(dwarf.get(), offset, stack);
  }
  const std::string id = build_id(elf.get());
  for (auto& [offset, stack] : frames) {
    if (stack.back().file.empty()) stack.back().build_id = id;
  }
}

void symbolize_from(const std::string& debug_file, const std::string& module, FramesByOffset& frames) {
  symbolize_module(debug_file, true, frames);
  for (auto& [offset, stack] : frames) {
    for (Frame& frame : stack) frame.module = module;
  }
}

std::string build_id_of_debug_file(const std::string& path) {
  elf_version(EV_CURRENT);
  const int descriptor = report::file_size(path) ? open(path.c_str(), O_RDONLY | O_CLOEXEC) : -1;
  if (descriptor < 0) return {};
  std::string id;
  if (const ElfFile elf{elf_begin(descriptor, ELF_C_READ_MMAP, nullptr), elf_end}) {
    const DebugInfo dwarf(dwarf_begin_elf(elf.get(), DWARF_C_READ, nullptr), dwarf_end);
    if (dwarf) id = build_id(elf.get());
  }
  close(descriptor);
  return id;
}

}  // namespace devguard::symbolizer
