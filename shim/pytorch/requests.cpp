#include "shim/pytorch/requests.h"

#include <array>
#include <charconv>
#include <utility>

#include "shim/python/api.h"
#include "shim/python/objects.h"
#include "shim/pytorch/origins.h"
#include "shim/pytorch/stack_roles.h"
#include "shim/pytorch/tensor_memory.h"
#include "shim/tensors/parts.h"

namespace devguard::pytorch {
namespace {

using python::api;
using python::member;
using python::Object;
using Asked = Request::Asked;

constexpr int kPropertyDefinition = 40;  // PyGetSetDescrObject::d_getset

// PyGetSetDef
struct Property {
  const char* name;
  Object* (*get)(Object* self, void* closure);
  int (*set)(Object* self, Object* value, void* closure);
  void* documentation_and_closure[2];
};

// Tensor.device makes a new object each time, so the object says which tensor it was read from.
struct DeviceRead {
  const Object* device;
  std::uintptr_t storage;
};

// These are set while PyTorch is imported.
constinit const Object* g_device_class = nullptr;
constinit Property g_device_property{}, g_data_property{};
constinit decltype(Property::get) g_get_device = nullptr;
constinit decltype(Property::set) g_set_data = nullptr;

constinit thread_local std::array<DeviceRead, 16> t_reads{};

DeviceRead& read_of(const Object* device) {
  return t_reads[reinterpret_cast<std::uintptr_t>(device) / 32 % t_reads.size()];
}

Object* get_device(Object* tensor, void* closure) {
  Object* device = g_get_device(tensor, closure);
  read_of(device) = {device, storage_of(tensor).address()};
  return device;
}

void ask_for(Request& request, Device device) {
  const Asked gpu = device.index < 0 ? Asked::kCurrentGpu : Asked::kGpu;
  request.asked = device.type == Device::kCudaType  ? gpu
                  : device.type == Device::kCpuType ? Asked::kCpu
                                                    : Asked::kOtherDevice;
  request.index = device.index;
}

// Offloaders swap in a copy that they have kept, so nothing is allocated and no move is called.
int set_data(Object* tensor, Object* value, void* closure) {
  const Storage before = storage_of(tensor),
                after = value != nullptr && is_tensor(value) ? storage_of(value) : Storage();
  // Module.to assigns the result of a move, which is on record already.
  const bool leaves_a_gpu =
      before && after && before.device().type == Device::kCudaType && before.device() != after.device();
  if (leaves_a_gpu && role_of(python::capture_stack()) != StackRole::kMovesModule) {
    RunningCall call{{}, "data"};
    ask_for(call.request, after.device());
    record_move(after.address(), call);
  }
  return g_set_data(tensor, value, closure);
}

// Makes the class use `copy` as the definition of one of its properties.
bool take_over(Object* tensor_class, const char* name, Property& copy) {
  const python::Reference descriptor = python::attribute(tensor_class, name);
  if (!descriptor || python::type_name_of(descriptor.get()) != "getset_descriptor") return false;
  Property*& definition = python::member_slot<Property*>(descriptor.get(), kPropertyDefinition);
  copy = *definition;
  definition = &copy;
  return true;
}

Device device_named(std::string_view name) {
  if (!name.starts_with("cuda")) return {name.starts_with("cpu") ? Device::kCpuType : std::int8_t{-1}, -1};
  Device device{Device::kCudaType, -1};
  if (name.starts_with("cuda:")) std::from_chars(name.data() + 5, name.data() + name.size(), device.index);
  return device;
}

// Anything else, such as None or a dtype, asks for no device.
void read_device(ReadArguments& read, const python::Layout& layout, Object* value) {
  if (python::type_of(value) == g_device_class) {
    ask_for(read.request, member<Device>(value, relied::kDeviceValue));
    read.followed = read_of(value).device == value ? read_of(value).storage : 0;
  } else if (python::has_type_flag(value, python::kStringType)) {
    ask_for(read.request, device_named(python::ascii_of(layout, value)));
  } else if (python::has_type_flag(value, python::kIntegerType)) {
    int overflow = 0;
    ask_for(read.request,
            {Device::kCudaType, static_cast<std::int8_t>(api().PyLong_AsLongAndOverflow(value, &overflow))});
  } else if (is_tensor(value)) {
    read.request.asked = Asked::kOtherDevice;
    read.followed = storage_of(value).address();
  }
}

bool is_none_or_false(Object* value) {
  return python::type_name_of(value) == "NoneType" ||
         (python::has_type_flag(value, python::kIntegerType) && api().PyObject_IsTrue(value) == 0);
}

}  // namespace

std::string Request::device_name() const {
  constexpr std::array kNames{"", "cpu", "cuda", "cuda:", "other"};
  return kNames[static_cast<int>(asked)] + (asked == Asked::kGpu ? std::to_string(index) : "");
}

void watch_device_property(Object* tensor_class) noexcept {
  g_device_class = python::attribute(python::loaded_module(relied::kExtension), "device").get();
  if (g_device_class == nullptr || !take_over(tensor_class, "device", g_device_property))
    return switch_off(Part::kRequests, "torch.device or Tensor.device");
  g_get_device = std::exchange(g_device_property.get, get_device);
}

void watch_data_property(Object* tensor_class) noexcept {
  if (!take_over(tensor_class, "data", g_data_property) || g_data_property.set == nullptr)
    return switch_off(Part::kRequests, "Tensor.data");
  g_set_data = std::exchange(g_data_property.set, set_data);
}

ReadArguments read_request(std::string_view operation, Object* arguments, Object* keywords) noexcept {
  ReadArguments read;
  if (g_device_class == nullptr || !is_on(Part::kRequests)) return read;
  const python::Layout& layout = python::interpreter()->layout;
  // The new torch.device may get the address of one that was read from a tensor.
  if (operation == "device") t_reads = {};
  if (operation == "cpu") read.request.asked = Asked::kCpu;
  if (operation == "cuda") read.request.asked = Asked::kCurrentGpu;
  const auto given = arguments != nullptr ? python::items_of_tuple(layout, arguments) : std::span<Object* const>{};
  if (!given.empty() && (operation == "to" || operation == "cuda" || operation == "type_as"))
    read_device(read, layout, given[0]);
  // A tensor type, unlike a dtype, stands for a device too.
  if (!given.empty() && operation == "type" && python::type_name_of(given[0]) != "torch.dtype")
    read.request.asked = Asked::kOtherDevice;
  Object *key = nullptr, *value = nullptr;
  for (std::ptrdiff_t at = 0; keywords != nullptr && api().PyDict_Next(keywords, &at, &key, &value) != 0;) {
    const std::string_view name = python::ascii_of(layout, key);
    if (name == "device") {
      read_device(read, layout, value);
    } else if (name == "generator" || name == "pin_memory") {
      read.request.needs_the_cpu |= !is_none_or_false(value);
    } else if (is_tensor(value)) {
      read.tensor = value;
    }
  }
  read.request.is_followed = read.followed != 0;
  return read;
}

}  // namespace devguard::pytorch
