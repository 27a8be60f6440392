// The file of a loaded module, for its symbol tables. Nothing in it is taken on trust.
#pragma once

#include <link.h>

#include <cstddef>
#include <span>

namespace devguard::sim {

struct SymbolTable {
  std::span<const Elf64_Sym> symbols;
  std::span<const char> names;  // Ends in a null character, if there are symbols.

  [[nodiscard]] const char* name_of(const Elf64_Sym& symbol) const {
    return symbol.st_name < names.size() ? &names[symbol.st_name] : "";
  }
};

class ModuleFile {
 public:
  explicit ModuleFile(const link_map& module);
  ModuleFile(const ModuleFile&) = delete;
  ModuleFile& operator=(const ModuleFile&) = delete;
  ~ModuleFile();

  // `type` is SHT_SYMTAB or SHT_DYNSYM. The table is empty if there is none, or the file is not the one that is loaded.
  [[nodiscard]] SymbolTable table(Elf64_Word type) const;

  [[nodiscard]] bool is_code(const Elf64_Sym& symbol) const;

 private:
  template <typename Item>
  [[nodiscard]] std::span<const Item> items(std::size_t offset, std::size_t count) const;

  std::span<const char> bytes_;
  std::span<const Elf64_Phdr> segments_;
  std::span<const Elf64_Shdr> sections_;
};

}  // namespace devguard::sim
