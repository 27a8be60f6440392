"""Runs the checks of frames on each Python given, and the cases where it has PyTorch. For scripts/test-versions."""

import sys
import tempfile
from pathlib import Path

from case_files import assert_as_expected, cases_in
from harness import BUILD, run, simulate
from pytorch.forked import ForkServer

PROGRAMS = Path(__file__).parent / "programs"
PROBE = BUILD / "tests/lib/libstack_probe.so"
NEED_A_NEWER_ONE = [
    "exported_conversion_asserts_its_device",
    "list_of_indices_during_capture",
    "model_moved_after_fsdp_offloads_it",
    "offloaded_gradients_clipped_over_nccl",
]
# Programs that these releases accept or cannot run, or whose bug devguard misses there.
LEFT_OUT = {
    "2.10.": ["list_of_indices_during_capture", "position_table_uploaded_during_capture"],
    "2.5.": ["model_never_reaches_the_gpu", "position_table_uploaded_during_capture", *NEED_A_NEWER_ONE],
    "1.10": [
        "counts_indexed_from_the_gpu",
        "default_device_asked_the_old_way",
        "seeded_draw_under_a_default_device",
        "derived_from_cpu_tensor",
        "adapter_left_on_meta",
        "default_type_meets_old_checkpoint",
        "parameter_moved_out_of_the_module",
        "exported_recurrent_model_moved_afterwards",
        "ok_cpu_weight_copied_anew_with_two_optimizers",
        "ok_swapping_parameters_after_backward",
        "ok_timing_an_upload",
        "position_table_uploaded_during_capture",
        "quantized_payload_left_by_data_swap",
        "every_batch_is_dropped_by_a_catch_all",
        "penalty_on_weights_that_fsdp_offloads",
        "input_follows_an_offloaded_weight",
        *NEED_A_NEWER_ONE,
    ],
}
TRAINING = """import torch
x = torch.ones(2, device="cuda" if torch.cuda.is_available() else "cpu", requires_grad=True)
optimizer = torch.optim.SGD([x], lr=0.1)
while True:
    (x * torch.ones(2)).sum().backward()
    optimizer.step()
"""


def shown_if_failed(name, result, is_good):
    if not is_good:
        print(f"{name} failed:\n{result.stderr}", file=sys.stderr)
    return is_good


def frames_cell(python):
    results = [run(python, PROGRAMS / name, PROBE) for name in ("check_stacks.py", "check_value_stack.py")]
    return "pass" if all([shown_if_failed(python, result, result.status == 0) for result in results]) else "FAIL"


def passes(path, result):
    try:
        assert_as_expected(path, result)
    except AssertionError as failure:
        print(f"{path.name}: {str(failure)[-400:]}", file=sys.stderr)
        return False
    return shown_if_failed(path.name, result, "could not explain" not in result.stderr)


def cases_cell(python, version, folder):
    left_out = [name for release, names in LEFT_OUT.items() if version.startswith(release) for name in names]
    cases = [path for path in cases_in("pytorch") if path.stem not in left_out]
    server = ForkServer(python)
    passed = sum(passes(path, server.run(folder, path)) for path in cases)
    server.close()
    return f"{passed} of {len(cases)}" + ("" if passed == len(cases) else " FAIL")


def modes_cell(python, folder):
    """The cases compute no values and use no option, so this covers the default and the common ones."""
    program = Path(folder, "job.py")
    program.write_text(TRAINING)
    options = ["--keep-going", "--steps", 2, "--patch", "fixes.diff", "--source-root", folder]
    result = simulate(folder, python, program, values="cpu", options=options)
    is_good = (result.status, result.rules) == (66, ["tensor-device-mismatch"]) and "fixes 1 of 1" in result.stderr
    return "pass" if shown_if_failed("modes", result, is_good) else "FAIL"


def notebook_cell(python, folder):
    if run(python, "-c", "import IPython").status != 0:
        return ""
    result = simulate(folder, python, PROGRAMS / "notebook.py", env={"IPYTHONDIR": folder})
    found = [(f["culprit"]["name"], f["culprit"]["origin"]["line"]) for f in result.findings]
    is_shown = "is: self.gain = torch.ones(3)" in result.stderr.partition("devguard: summary")[0]
    return "pass" if shown_if_failed("notebook", result, is_shown and found == [("model.gain", 4)]) else "FAIL"


def row(python):
    version = run(python, "-c", "import platform, sys; print(platform.python_version() + sys.abiflags)").stdout.strip()
    torch = run(python, "-c", "import torch; print(torch.__version__.split('+')[0], torch.version.cuda)").stdout.split()
    if not torch:
        return [version, "", "", frames_cell(python), "", "", ""]
    with tempfile.TemporaryDirectory() as folder:
        return [
            version,
            *torch,
            frames_cell(python),
            cases_cell(python, torch[0], folder),
            modes_cell(python, folder),
            notebook_cell(python, folder),
        ]


def main():
    print("| Python | PyTorch | CUDA | Frames | Cases | Modes | IPython |\n|---|---|---|---|---|---|---|")
    failed = False
    for python in sys.argv[1:]:
        line = " | ".join(row(python))
        print(f"| {line} |", flush=True)
        failed |= "FAIL" in line
    return failed


if __name__ == "__main__":
    sys.exit(main())
