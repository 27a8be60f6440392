#include "tools/simulator/common/machine.h"

#include <strings.h>

#include <cstdio>
#include <cstdlib>

namespace devguard::sim {
namespace {

constexpr GpuModel kModels[] = {
    {"v100", "Tesla V100 (simulated)", 7, 0, 80, 2048, 96, 6, 32},
    {"t4", "Tesla T4 (simulated)", 7, 5, 40, 1024, 64, 4, 16},
    {"a100", "NVIDIA A100 (simulated)", 8, 0, 108, 2048, 164, 40, 80},
    {"a10", "NVIDIA A10 (simulated)", 8, 6, 72, 1536, 100, 6, 24},
    {"rtx3090", "NVIDIA GeForce RTX 3090 (simulated)", 8, 6, 82, 1536, 100, 6, 24},
    {"l4", "NVIDIA L4 (simulated)", 8, 9, 58, 1536, 100, 48, 24},
    {"l40s", "NVIDIA L40S (simulated)", 8, 9, 142, 1536, 100, 96, 48},
    {"rtx4090", "NVIDIA GeForce RTX 4090 (simulated)", 8, 9, 128, 1536, 100, 72, 24},
    {"h100", "NVIDIA H100 (simulated)", 9, 0, 132, 2048, 228, 50, 80},
    {"h200", "NVIDIA H200 (simulated)", 9, 0, 132, 2048, 228, 50, 141},
    {"b200", "NVIDIA B200 (simulated)", 10, 0, 148, 2048, 228, 126, 180},
};

constexpr uint64_t kMinMemory = 16 * kMiB;
constexpr uint64_t kMaxMemory = 1024 * kGiB;

}  // namespace

std::span<const GpuModel> gpu_models() { return kModels; }

const GpuModel* find_gpu_model(std::string_view id) {
  for (const GpuModel& model : kModels) {
    if (model.id.size() == id.size() && strncasecmp(model.id.data(), id.data(), id.size()) == 0) return &model;
  }
  return nullptr;
}

std::string validate(const Machine& machine) {
  if (machine.devices < 1 || machine.devices > kMaxDevices) {
    return "the simulator has 1 to " + std::to_string(kMaxDevices) + " GPUs, not " + std::to_string(machine.devices);
  }
  if (find_gpu_model(machine.gpu) == nullptr) {
    std::string error = "the simulator has no GPU model '" + machine.gpu + "'; choose from";
    for (const GpuModel& model : kModels) error.append(&model == kModels ? " " : ", ").append(model.id);
    return error;
  }
  if (machine.memory() < kMinMemory || machine.memory() > kMaxMemory) {
    return "a simulated GPU has 16 MiB to 1024 GiB of memory, not " + std::to_string(machine.memory()) + " bytes";
  }
  return {};
}

Variables to_variables(const Machine& machine) {
  return {{"DEVGUARD_SIM_DEVICES", std::to_string(machine.devices)},
          {"DEVGUARD_SIM_GPU", machine.gpu},
          {"DEVGUARD_SIM_MEMORY", std::to_string(machine.memory())},
          {"DEVGUARD_SIM_PEERS", machine.peers ? "1" : "0"},
          {"DEVGUARD_SIM_PAGEABLE", machine.pageable_access ? "1" : "0"}};
}

Machine machine_from_environment() {
  Machine machine;
  machine.devices = static_cast<int>(number_from_environment("DEVGUARD_SIM_DEVICES", machine.devices));
  if (const char* gpu = std::getenv("DEVGUARD_SIM_GPU")) machine.gpu = gpu;
  machine.memory_bytes = number_from_environment("DEVGUARD_SIM_MEMORY", 0);
  machine.peers = number_from_environment("DEVGUARD_SIM_PEERS", 1) != 0;
  machine.pageable_access = number_from_environment("DEVGUARD_SIM_PAGEABLE", 0) != 0;
  return machine;
}

uint64_t number_from_environment(const char* variable, uint64_t fallback) {
  const char* text = std::getenv(variable);
  return text != nullptr && *text != '\0' ? std::strtoull(text, nullptr, 10) : fallback;
}

std::array<unsigned char, 16> gpu_uuid(int index) {
  // The index comes first as well as last, so that a short prefix selects one GPU.
  const auto mark = static_cast<unsigned char>(index);
  const uint64_t node = number_from_environment("DEVGUARD_SIM_NODE", 0);
  const auto byte = [](uint64_t bits) { return static_cast<unsigned char>(bits); };
  return {mark,
          0xde,
          byte(0x76 ^ (node >> 8)),
          byte(0x5d ^ node),
          0x51,
          0x3a,
          0x40,
          0x00,
          0x80,
          0x00,
          0x00,
          0x00,
          0x00,
          0x00,
          0x00,
          mark};
}

std::string gpu_uuid_text(int index) {
  std::string text = "GPU";
  int position = 0;
  for (const unsigned char byte : gpu_uuid(index)) {
    if (position == 0 || (position >= 4 && position <= 10 && position % 2 == 0)) text += '-';
    char digits[3];
    std::snprintf(digits, sizeof digits, "%02x", byte);
    text += digits;
    ++position;
  }
  return text;
}

int gpu_pci_bus(int index) { return 0x10 + 8 * index; }

int gpu_at_pci_address(const char* address) {
  unsigned fields[3] = {};
  const int count = std::sscanf(address, "%x:%x:%x", &fields[0], &fields[1], &fields[2]);
  for (int index = 0; count >= 2 && index < kMaxDevices; ++index) {
    if (static_cast<int>(fields[count - 2]) == gpu_pci_bus(index)) return index;
  }
  return -1;
}

}  // namespace devguard::sim
