// What the simulator and the summary say of a stripped module that has NVIDIA's runtime linked statically.
#pragma once

#include <string>
#include <string_view>

namespace devguard {

struct StrippedPackage {
  std::string_view folder;
  const char* name;
  const char* alternative;
};

inline constexpr StrippedPackage kStrippedPackages[] = {
    {"/cupy_backends/", "this build of CuPy", "conda-forge's build of CuPy can be simulated"},
    {"/cuda/bindings/", "cuda.bindings.runtime", "Calls through cuda.bindings.driver can be simulated"},
    {"/warp/bin/", "Warp", "Warp's device \"cpu\" runs its kernels, unchecked"},
};

inline std::string static_runtime_sentence(std::string_view module) {
  std::string name(module), alternative = "Rebuild with nvcc -cudart shared, or run the file as it was before strip";
  if (const auto at = module.rfind("-packages/"); at != std::string_view::npos) {
    const std::string_view installed = module.substr(module.find('/', at) + 1);
    name = "the package " + std::string(installed.substr(0, installed.find_first_of("/.")));
    alternative = "A build of it that is not stripped can be simulated";
  }
  for (const StrippedPackage& package : kStrippedPackages) {
    if (module.find(package.folder) == std::string_view::npos) continue;
    name = package.name;
    alternative = package.alternative;
  }
  return "NVIDIA's runtime is linked statically into " + name + " and cannot be simulated without its symbol table. " +
         alternative + ". On a real GPU, devguard checks it as it is.";
}

}  // namespace devguard
