#include "shim/base/symbol_table.h"

#include <algorithm>
#include <cstring>

namespace devguard {

SymbolTable::SymbolTable(const dl_phdr_info& module, Wanted wanted) : bias_(module.dlpi_addr), wanted_(wanted) {
  for (const auto& segment : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
    if (segment.p_type == PT_DYNAMIC) read(reinterpret_cast<const Elf64_Dyn*>(bias_ + segment.p_vaddr));
  }
}

std::span<const Elf64_Rela> SymbolTable::symbolic_relocations() const {
  if (relocations_ == nullptr || symbols_ == nullptr || strings_ == nullptr) return {};
  return std::span(relocations_, relocation_count_).subspan(std::min(relative_count_, relocation_count_));
}

void* SymbolTable::find(const char* name, const char* version) const {
  if (symbols_ == nullptr || strings_ == nullptr) return nullptr;
  if (gnu_hash_ != nullptr) return find_by_gnu_hash(name, version);
  const std::uint32_t count = sysv_hash_ != nullptr ? sysv_hash_[1] : 0;
  for (std::uint32_t index = 0; index < count; ++index) {
    if (void* address = match(index, name, version)) return address;
  }
  return nullptr;
}

// Every undefined symbol is among these.
std::span<const Elf64_Sym> SymbolTable::references() const {
  if (symbols_ == nullptr || strings_ == nullptr) return {};
  // GNU's table starts after the undefined symbols.
  return {symbols_, gnu_hash_ != nullptr ? gnu_hash_[1] : sysv_hash_ != nullptr ? sysv_hash_[1] : 0};
}

bool SymbolTable::has_weak_reference(std::string_view name) const {
  return std::ranges::any_of(references(), [&](const Elf64_Sym& symbol) {
    return ELF64_ST_BIND(symbol.st_info) == STB_WEAK && symbol.st_shndx == SHN_UNDEF && name_of(symbol) == name;
  });
}

bool SymbolTable::imports_any(std::string_view prefix) const {
  return std::ranges::any_of(references(), [&](const Elf64_Sym& symbol) {
    return symbol.st_shndx == SHN_UNDEF && std::string_view(name_of(symbol)).starts_with(prefix);
  });
}

template <class T>
void SymbolTable::point(const T*& table, Elf64_Addr address) const {
  // The loader relocates some of these entries in place, and leaves others as offsets.
  // gVisor's vDSO is linked for the top of the address space, where nothing is ever loaded.
  const bool is_offset = address < bias_ || static_cast<std::intptr_t>(address) < 0;
  table = reinterpret_cast<const T*>(is_offset ? address + bias_ : address);
}

void SymbolTable::read(const Elf64_Dyn* entry) {
  for (; entry->d_tag != DT_NULL; ++entry) {
    switch (entry->d_tag) {
      case DT_SONAME: soname_offset_ = entry->d_un.d_val; break;
      case DT_SYMTAB: point(symbols_, entry->d_un.d_ptr); break;
      case DT_STRTAB: point(strings_, entry->d_un.d_ptr); break;
      case DT_GNU_HASH: point(gnu_hash_, entry->d_un.d_ptr); break;
      case DT_HASH: point(sysv_hash_, entry->d_un.d_ptr); break;
      case DT_VERSYM: point(symbol_versions_, entry->d_un.d_ptr); break;
      case DT_VERDEF: point(version_definitions_, entry->d_un.d_ptr); break;
      case DT_RELA: point(relocations_, entry->d_un.d_ptr); break;
      case DT_RELASZ: relocation_count_ = entry->d_un.d_val / sizeof(Elf64_Rela); break;
      case DT_RELACOUNT: relative_count_ = entry->d_un.d_val; break;
      case DT_INIT:
      case DT_INIT_ARRAY: has_constructors_ = true; break;
      default: break;
    }
  }
}

void* SymbolTable::find_by_gnu_hash(const char* name, const char* version) const {
  std::uint32_t hash = 5381;
  for (const unsigned char letter : std::string_view(name)) hash = hash * 33 + letter;
  const std::uint32_t bucket_count = gnu_hash_[0];
  const std::uint32_t first_hashed = gnu_hash_[1];
  if (bucket_count == 0) return nullptr;
  const std::uint32_t* buckets = gnu_hash_ + 4 + std::size_t{2} * gnu_hash_[2];
  const std::uint32_t* chain = buckets + bucket_count;
  for (std::uint32_t index = buckets[hash % bucket_count]; index != 0 && index >= first_hashed; ++index) {
    const std::uint32_t link = chain[index - first_hashed];
    if ((link | 1) == (hash | 1)) {
      if (void* address = match(index, name, version)) return address;
    }
    if ((link & 1) != 0) break;
  }
  return nullptr;
}

void* SymbolTable::match(std::uint32_t index, const char* name, const char* version) const {
  const Elf64_Sym& symbol = symbols_[index];
  const int type = ELF64_ST_TYPE(symbol.st_info);
  if (symbol.st_shndx == SHN_UNDEF || type == STT_TLS || type == STT_GNU_IFUNC) return nullptr;
  if (wanted_ != kAnySymbol && type != (wanted_ == kFunction ? STT_FUNC : STT_OBJECT)) return nullptr;
  if (std::strcmp(strings_ + symbol.st_name, name) != 0 || !has_version(index, version)) return nullptr;
  return reinterpret_cast<void*>(bias_ + symbol.st_value);
}

// As in the loader, a definition with no version satisfies any reference.
bool SymbolTable::has_version(std::uint32_t index, const char* version) const {
  constexpr Elf64_Versym kNotDefault = 0x8000;
  const Elf64_Versym number = symbol_versions_ != nullptr ? symbol_versions_[index] : VER_NDX_GLOBAL;
  if (version == nullptr) return (number & kNotDefault) == 0;
  if (number <= VER_NDX_GLOBAL) return true;
  for (const char* next = version_definitions_; next != nullptr;) {
    const auto* definition = reinterpret_cast<const Elf64_Verdef*>(next);
    if (definition->vd_ndx == (number & ~kNotDefault)) {
      const auto* label = reinterpret_cast<const Elf64_Verdaux*>(next + definition->vd_aux);
      return std::strcmp(strings_ + label->vda_name, version) == 0;
    }
    next = definition->vd_next != 0 ? next + definition->vd_next : nullptr;
  }
  return false;
}

}  // namespace devguard
