// Reads a module's own symbol table. dlsym would overwrite the job's dlerror(), and cannot see locally scoped modules.
#pragma once

#include <elf.h>
#include <link.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace devguard {

class SymbolTable {
 public:
  enum Wanted { kAnySymbol, kFunction, kVariable };

  explicit SymbolTable(const dl_phdr_info& module, Wanted wanted = kAnySymbol);

  [[nodiscard]] std::string_view soname() const { return strings_ != nullptr ? strings_ + soname_offset_ : ""; }
  void* find(const char* name, const char* version) const;
  [[nodiscard]] bool has_weak_reference(std::string_view name) const;
  [[nodiscard]] bool imports_any(std::string_view prefix) const;
  [[nodiscard]] bool has_constructors() const { return has_constructors_; }

  // Those of data. Calls through the PLT have their own list.
  [[nodiscard]] std::span<const Elf64_Rela> symbolic_relocations() const;
  [[nodiscard]] const Elf64_Sym& symbol(std::size_t index) const { return symbols_[index]; }
  [[nodiscard]] const char* name_of(const Elf64_Sym& symbol) const { return strings_ + symbol.st_name; }

 private:
  template <class T>
  void point(const T*& table, Elf64_Addr address) const;
  [[nodiscard]] std::span<const Elf64_Sym> references() const;
  void read(const Elf64_Dyn* entry);
  void* find_by_gnu_hash(const char* name, const char* version) const;
  void* match(std::uint32_t index, const char* name, const char* version) const;
  bool has_version(std::uint32_t index, const char* version) const;

  std::uintptr_t bias_;
  Wanted wanted_;
  bool has_constructors_ = false;
  std::size_t soname_offset_ = 0;
  const Elf64_Sym* symbols_ = nullptr;
  const char* strings_ = nullptr;
  const std::uint32_t* gnu_hash_ = nullptr;
  const std::uint32_t* sysv_hash_ = nullptr;
  const Elf64_Versym* symbol_versions_ = nullptr;
  const char* version_definitions_ = nullptr;
  const Elf64_Rela* relocations_ = nullptr;
  std::size_t relocation_count_ = 0;
  std::size_t relative_count_ = 0;  // These come first.
};

}  // namespace devguard
