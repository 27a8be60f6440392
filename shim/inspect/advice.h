// Words that several rules need.
#pragma once

#include <string>

#include "shim/inspect/inspection.h"

namespace devguard {

// "kernel scale", or the name of the call.
std::string runner_of(const Call& call, const Kernel* kernel);

inline bool is_from_python(const Finding& finding) { return finding.stack.python != python::kNoStack; }

inline bool is_from_numba(const Finding& finding) {
  return python::passes_through(finding.stack.python, "/numba/cuda/");
}

// For advice in numba's terms: "`with cuda.gpus[1]:`", or in a rank "`with cuda.gpus[i]:`".
std::string numbas_guard(Owner owner);

void blame(Finding& finding, std::string name, Owner owner, Stack origin);

// For advice. Each rank of a job runs the same line on another GPU, so there a device goes by its role.
std::string name_or_role(Owner owner, const char* role);

// "cudaSetDevice(1)", or in a rank "cudaSetDevice with" the role.
std::string call_to_select(Owner owner, const char* role);

// Advice to make the culprit's device current in place of `executor`, in the language of the faulty call.
std::string how_to_select(const Finding& finding, const Call& call, Owner wanted, Owner executor);

// Advice if the culprit was made by a thread that never selected a device, while this one did. Otherwise empty.
std::string how_to_mend_its_thread(const Finding& finding, const Call& call, Owner owner, Owner executor);

// Whether a device was chosen by Python's set_device. PyTorch's own guards choose one too, and put it back.
bool is_by_set_device(Stack choice);

// Adds where the thread last chose its device, or that it never did.
void add_device_choice(Finding& finding, const Call& call);

// For a helper thread, which starts on cuda:0. If it runs none of the user's code, the stack goes on with the
// starter's.
void add_start_of_work(Finding& finding, python::StackId started_at);

// What to do in a rank about a Python thread that has this stack, and has not selected a device.
std::string how_to_select_in_thread(python::StackId stack);

// "1 GPU is visible".
std::string visible_gpus(int count);

// "CUDA_VISIBLE_DEVICES=2,3" as CUDA read it, or nothing.
std::string visible_devices_setting();

// An address that is the culprit of a finding, in words.
struct BlamedAddress {
  std::string runner;
  std::string argument;
  std::string here;
  std::string there;  // Empty for the host.
  Owner owner;

  [[nodiscard]] std::string subject() const { return runner + " runs on " + here + ", but " + argument; }
};

Violation violation_by(const Addresses& all, const AddressArgument& argument);
BlamedAddress blame_address(Finding& finding, const Call& call, const Addresses& all, const AddressArgument& argument);

}  // namespace devguard
