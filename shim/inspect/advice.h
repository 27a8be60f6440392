// Words that several rules need.
#pragma once

#include <string>

#include "shim/inspect/dialect.h"
#include "shim/inspect/home.h"
#include "shim/inspect/inspection.h"
#include "shim/state/device_choices.h"

namespace devguard {

// "kernel scale", or the name of the call.
std::string runner_of(const Call& call, const Kernel* kernel);

inline bool is_from_python(const Finding& finding) { return finding.stack.python != python::kNoStack; }

void blame(Finding& finding, std::string name, Owner owner, Stack origin);

// For advice. Each rank of a job runs the same line on another GPU, so there a device goes by its role.
std::string name_or_role(Owner owner, const char* role);

// "cudaSetDevice(1)", or in a rank "cudaSetDevice with" the role.
std::string call_to_select(Owner owner, const char* role);

// Advice to make the culprit's device current in place of `executor`, in the language of the faulty call.
std::string how_to_select(const Finding& finding, const Call& call, Owner wanted, Owner executor);

// Advice if the culprit was made by a thread that never selected a device, while this one did. Otherwise empty.
std::string how_to_mend_its_thread(const Finding& finding, const Call& call, Owner owner, Owner executor);

// Advice to allocate the home's strays there. Names the lines of those that are not the culprit in the finding.
std::string how_to_gather(Finding& finding, const Call& call, const Home& home, Word culprit = 0);

// What must also move when the work moves to its home, as the end of a sentence.
std::string and_gather(Finding& finding, const Call& call, const Home& home);

// Advice for native code that names no stream, or its own, while its caller works in PyTorch's current one.
std::string how_to_use_current_stream(Stack stack);

// Gives the finding a fix for the symbolizer to write as an edit, if a guard in an extension is all that it needs.
void offer_guard(Finding& finding, const Call& call, const Home& home);

// Adds where the thread chose its device, or that it never did.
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
