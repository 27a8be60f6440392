#include "shim/inspect/dialect.h"

#include "shim/base/modules.h"
#include "shim/base/symbol_table.h"
#include "tools/schema/frameworks.h"
#include "tools/schema/pytorch.h"

namespace devguard {
namespace {

bool has_pytorch() {
  bool is_loaded = false;
  for_each_module([&](const dl_phdr_info& module) { return is_loaded = is_pytorch_library(module.dlpi_name); });
  return is_loaded;
}

}  // namespace

Dialect dialect_of(Stack stack) {
  if (python::passes_through(stack.python, "/numba/cuda/")) return Dialect::kNumba;
  dl_phdr_info last{};
  for (void* frame : native_frames(stack.native)) {
    const dl_phdr_info module = module_around(frame);
    if (module.dlpi_phdr == nullptr || module.dlpi_phdr == last.dlpi_phdr) continue;
    last = module;
    if (is_pytorch_library(module.dlpi_name)) break;
    if (package_of(module.dlpi_name).starts_with("cupy")) return Dialect::kCupy;
    const SymbolTable symbols(module);
    if (symbols.imports_any(relied::kCoreNamespace)) return Dialect::kExtension;
    if (symbols.imports_any(relied::kStableInterface)) return Dialect::kStableExtension;
  }
  return stack.python != python::kNoStack && has_pytorch() ? Dialect::kPyTorch : Dialect::kCuda;
}

bool is_from_pytorch(Stack stack) { return stack.python != python::kNoStack && dialect_of(stack) >= Dialect::kPyTorch; }

}  // namespace devguard
