#include "tools/simulator/loader/module_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tools/schema/processor/jumps.h"

namespace devguard::sim {

using processor::system_call;

template <typename Item>
std::span<const Item> ModuleFile::items(std::size_t offset, std::size_t count) const {
  if (offset > bytes_.size() || count > (bytes_.size() - offset) / sizeof(Item)) return {};
  return {reinterpret_cast<const Item*>(bytes_.data() + offset), count};
}

ModuleFile::ModuleFile(const link_map& module) {
  const char* path = *module.l_name != '\0' ? module.l_name : "/proc/self/exe";
  const long file = system_call(SYS_openat, AT_FDCWD, reinterpret_cast<long>(path), O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  const long size = system_call(SYS_lseek, file, 0, SEEK_END);
  const long start = system_call(SYS_mmap, 0, size, PROT_READ, MAP_PRIVATE, file);
  system_call(SYS_close, file);
  if (start < 0) return;
  bytes_ = {reinterpret_cast<const char*>(start), static_cast<std::size_t>(size)};
  for (const Elf64_Ehdr& header : items<Elf64_Ehdr>(0, 1)) {
    segments_ = items<Elf64_Phdr>(header.e_phoff, header.e_phnum);
    for (const Elf64_Phdr& segment : segments_) {
      if (segment.p_type == PT_DYNAMIC && module.l_addr + segment.p_vaddr == reinterpret_cast<Elf64_Addr>(module.l_ld))
        sections_ = items<Elf64_Shdr>(header.e_shoff, header.e_shnum);
    }
  }
}

ModuleFile::~ModuleFile() {
  if (!bytes_.empty()) system_call(SYS_munmap, reinterpret_cast<long>(bytes_.data()), static_cast<long>(bytes_.size()));
}

SymbolTable ModuleFile::table(Elf64_Word type) const {
  for (const Elf64_Shdr& section : sections_) {
    if (section.sh_type != type || section.sh_link >= sections_.size()) continue;
    const auto names = items<char>(sections_[section.sh_link].sh_offset, sections_[section.sh_link].sh_size);
    if (!names.empty() && names.back() == '\0')
      return {items<Elf64_Sym>(section.sh_offset, section.sh_size / sizeof(Elf64_Sym)), names};
  }
  return {};
}

bool ModuleFile::is_code(const Elf64_Sym& symbol) const {
  if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) return false;
  for (const Elf64_Phdr& segment : segments_) {
    const Elf64_Addr offset = symbol.st_value - segment.p_vaddr;
    if (segment.p_type == PT_LOAD && segment.p_flags == (PF_R | PF_X) && offset < segment.p_filesz &&
        symbol.st_size <= segment.p_filesz - offset) {
      return true;
    }
  }
  return false;
}

}  // namespace devguard::sim
