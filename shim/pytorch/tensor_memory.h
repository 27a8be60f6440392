// Reads where a torch.Tensor's memory is from the object itself, without calling PyTorch.
#pragma once

#include <cstdint>

#include "shim/python/interpreter.h"
#include "tools/schema/pytorch.h"

namespace devguard::pytorch {

// c10::Device
struct Device {
  static constexpr std::int8_t kCpuType = relied::kCpuType;
  static constexpr std::int8_t kCudaType = relied::kCudaType;

  std::int8_t type;
  std::int8_t index;

  bool operator==(const Device&) const = default;
};

// A c10::StorageImpl.
class Storage {
 public:
  Storage() = default;
  Storage(const char* object, int header) : object_(object), header_(header) {}

  explicit operator bool() const { return object_ != nullptr; }
  [[nodiscard]] bool has_data() const { return data() != 0; }
  [[nodiscard]] Device device() const {
    return python::field<Device>(object_, header_ + relied::kStorageDeviceAfterHeader);
  }
  [[nodiscard]] bool is_on_cpu() const { return device().type == Device::kCpuType; }
  [[nodiscard]] std::size_t size() const {
    return python::field<std::size_t>(object_, header_ + relied::kStorageSizeAfterHeader);
  }
  [[nodiscard]] bool has_one_tensor() const {
    return python::field<std::uint32_t>(object_, relied::kReferenceCount) == 1;
  }

  // What its block is known by: its first byte, or its own address if it is empty or on the meta device. 0 for none.
  [[nodiscard]] std::uintptr_t address() const {
    if (object_ == nullptr) return 0;
    return has_data() ? data() : reinterpret_cast<std::uintptr_t>(object_);
  }

 private:
  [[nodiscard]] std::uintptr_t data() const { return python::field<std::uintptr_t>(object_, header_); }

  const char* object_ = nullptr;
  int header_ = 0;
};

// Until this is called, nothing is a tensor.
void set_tensor_class(const python::Object* tensor_class) noexcept;
bool is_tensor(const python::Object* object) noexcept;

// Takes an at::Tensor. False where it cannot tell.
bool has_data_on_gpu(const void* tensor) noexcept;

// Takes a tensor. A sparse one has no storage.
Storage storage_of(const python::Object* tensor) noexcept;

}  // namespace devguard::pytorch
