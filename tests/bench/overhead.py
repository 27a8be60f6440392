"""Measures what the shim costs, each figure beside its target. scripts/bench runs it.

usage: overhead.py PYTHON_WITH_TORCHVISION_AND_TRANSFORMERS [SECTION...]
"""

import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"
PYTHON = BUILD / "venv/bin/python"
WITH_SHIM = {**os.environ, "LD_PRELOAD": str(BUILD / "lib/libdevguard.so")}
PAIRS = int(os.environ.get("PAIRS", 5))
PINNED = "taskset", "-c", str(min(os.sched_getaffinity(0)))
WARM_UP_TURNS = 7
misses = []


def show(name, value, unit, target=None, detail=""):
    is_miss = target is not None and value > target
    verdict = "" if target is None else f"{'MISSES' if is_miss else 'within'} {target}{unit}"
    print(f"{name:<58}{value:>8.4g}{unit:<4}{verdict:<16}{detail}", flush=True)
    if is_miss:
        misses.append(name)


def output_of(*command, env=None):
    return subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True).stdout


def dry_run_words(*command, shim):
    """`shim` may be an option for it."""
    options = ["--simulate", 2, "--values", "none", *{True: [], False: ["--no-shim"]}.get(shim, [shim])]
    return list(map(str, [BUILD / "bin/devguard", *options, *command]))


def dry_run(*command, shim):
    return output_of(*dry_run_words(*command, shim=shim))


def by_turns(plain, changed, pairs):
    """Times the two alternately, so that both see the same machine."""
    return [(plain(), changed()) if pair % 2 else (changed(), plain())[::-1] for pair in range(pairs)]


def show_ratio(name, results, target=None):
    ratios = [after / before for before, after in results]
    low, median, high = statistics.quantiles(ratios)
    base = statistics.median(before for before, _ in results)
    show(name, median, "x", target, f"of {base:.3g} ms; quartiles {low:.3f} and {high:.3f}")


class Server:
    """A process that waits to be timed. A shared machine's speed drifts too fast to time whole runs."""

    def __init__(self, *command, shim=False):
        pinned = [*PINNED, *dry_run_words(*command, shim=shim)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(pinned, text=True, **pipes)

    def __call__(self, request=""):
        print(request, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()


def race(python, arguments, turns, tool=None, shim=True):
    command = python, HERE / "training_step.py", *arguments
    with Server(*command) as plain, Server(*command, tool or "", shim=not tool and shim) as changed:
        return by_turns(plain, changed, WARM_UP_TURNS + turns)[WARM_UP_TURNS:]


def steps():
    for name, python, *arguments in (
        ("host-bound step", PYTHON, "host_bound", 0),
        ("host-bound step under 100 more Python frames", PYTHON, "host_bound", 100),
        ("ResNet-50 step", sys.argv[1], "resnet50", 0),
        ("GPT-2 step", sys.argv[1], "gpt2", 0),
        ("host-bound step under DDP, on two ranks", PYTHON, "distributed", 0),
        ("host-bound step with expandable segments", PYTHON, "expandable", 0),
    ):
        target = 1.08 if name == "host-bound step" else 1.11
        show_ratio(name, sum((race(python, arguments, 30) for _ in range(PAIRS)), []), target)


def options():
    for option, target in (("--keep-going", 1.1), ("--races", 1.3)):
        results = sum((race(PYTHON, ("host_bound", 0), 30, shim=option) for _ in range(PAIRS)), [])
        show_ratio(f"host-bound step with {option}", results, target)


def suites():
    def seconds(*devguard, **variables):
        command = [*devguard, PYTHON, "-m", "pytest", "-p", "no:cacheprovider", HERE / "small_tests.py"]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        assert "240 passed" in output_of(*command, env={**os.environ, "OMP_NUM_THREADS": "1", **variables})
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    simulate, ratios = (BUILD / "bin/devguard", "--simulate", 2), []
    for _ in range(PAIRS):
        plain, dry = seconds(), seconds(*simulate, BENCH_DEVICE="cuda")
        ratios.append((dry / plain, seconds(*simulate, "--keep-going", BENCH_DEVICE="cuda", BENCH_BUG="1") / dry))
    dry, faulty = map(statistics.median, zip(*ratios))
    show("a suite of small tests in a dry run, in CPU time", dry, "x", 2)
    show("the same with a bug in every test, under --keep-going", faulty, "x", 1.7)


def samples_of(python, workload):
    """Where a running step is at each tick of the clock: function, offset in it, and file."""
    with tempfile.TemporaryDirectory() as folder:
        # It starts paused, so that start-up is not sampled.
        os.mkfifo(control := f"{folder}/control")
        perf = "perf", "record", "-qe", "cpu-clock", "-F", "10000", "-D", "-1", "--control", f"fifo:{control}"
        command = *perf, "-o", f"{folder}/samples", python, HERE / "training_step.py", workload
        with Server("--allow-writes", folder, *command, shim=True) as trainer:
            for _ in range(50):
                trainer()
            Path(control).write_text("enable\n")
            end = time.monotonic() + 15
            while time.monotonic() < end:
                trainer()
            Path(control).write_text("disable\n")
        listing = output_of("perf", "script", "-i", f"{folder}/samples", "-F", "ip,sym,symoff,dso")
    rows = re.findall(r"^ *\w+ (.*?)(?:\+0x(\w+))? \((.*)\)$", listing, re.MULTILINE)
    return [(function, int(offset or "0", 16), file) for function, offset, file in rows]


def part_of(function, offset):
    # A sample this early has waited for the jump into the shim, and for the first line of its code.
    if (offset < 16 and not function.startswith("devguard::")) or function == "devguard_thunks":
        return "arriving in a hook"
    if re.search(r"c10::|torch::|THPVariable|python::", function):
        return "origins of tensors"
    return "following CUDA calls" if re.search(r"Hook<|@", function) else "checks and records of CUDA calls"


def profile():
    for python, workload in ((PYTHON, "host_bound"), (sys.argv[1], "resnet50"), (sys.argv[1], "gpt2")):
        samples = samples_of(python, workload)
        parts = Counter(part_of(function, offset) for function, offset, file in samples if "libdevguard.so" in file)
        for name, count in [*sorted(parts.items()), ("all of the shim", parts.total())]:
            show(f"{workload}: {name}", 100 * count / len(samples), "%", detail=f"of {len(samples):,} samples")


def other_tools():
    for tool in ("memory-history", "dispatch-mode", "cuda-sanitizer"):
        results = race(PYTHON, ("host_bound", 0), 10, tool)
        show_ratio(f"host-bound step with PyTorch's {tool}, no shim", results)


def added_to_calls():
    """Samples of what the shim adds to each kind of call, in nanoseconds, and of the empty call's whole time."""
    command = BUILD / "tests/bin/hot_calls", BUILD / "tests/lib/libempty_call.so"
    samples = defaultdict(list)

    def sample(name, request):
        before, after = map(min, zip(*by_turns(lambda: plain(request), lambda: watched(request), 15)))
        samples[name].append(after - before)

    for _ in range(PAIRS):
        with Server(*command) as plain, Server(*command, shim=True) as watched:
            for name in ("get_device", "copy", "runtime_copy", "launch", "event_query", "set_attribute"):
                sample(name, name)
                samples["empty"].append(min(plain("empty") for _ in range(15)))
            sample("thousand_live", "varied_launch")
            samples["bytes_per_object"].append(watched("grow_to_a_million") - plain("grow_to_a_million"))
            sample("million_live", "varied_launch")
        with Server(*command) as plain, Server(*command, shim=True) as watched:
            for name in ("pinned_download", "pinned_upload"):
                sample(name, name)
    return samples


def calls():
    added = {name: statistics.median(values) for name, values in added_to_calls().items()}
    for name, key, target in (
        ("cudaGetDevice", "get_device", 3),
        ("a checked driver copy", "copy", 10),
        ("a checked runtime copy, with the driver's under it", "runtime_copy", 10),
        ("a launch with 8 pointers", "launch", 20),
        ("cudaEventQuery", "event_query", 10),
        ("a repeated cudaFuncSetAttribute", "set_attribute", 20),
        ("a download to pinned memory with its wait", "pinned_download", 700),
        ("an upload from pinned memory with its wait", "pinned_upload", 1000),
    ):
        show(f"added to {name}", added[key] / added["empty"], "x", target, f"an empty call; {added[key]:.1f} ns")
    tensors = output_of(PYTHON, HERE / "tensor_hooks.py", BUILD / "tests/lib/libtensor_hooks.so", env=WITH_SHIM)
    nanoseconds, ratio = re.match(r"30 frames: (\d+) ns, (\d+)", tensors).groups()
    show(
        "added to a tensor's allocation and free, under 30 frames",
        int(ratio),
        "x",
        100,
        f"an empty call; {nanoseconds} ns",
    )
    show(
        "pointer checks, 1,000,000 live allocations against 1,000",
        added["million_live"] / added["thousand_live"],
        "x",
        2,
    )
    show("memory for each live allocation", added["bytes_per_object"], " B", 128)


def starts():
    def duration(*command, env):
        def once():
            start = time.perf_counter()
            os.waitpid(os.posix_spawn(command[0], command, env), 0)
            return (time.perf_counter() - start) * 1e3

        return once

    def imports_on_one_core():
        """Both at once, because an import outlasts the machine's quiet spells."""
        command = [*PINNED, str(PYTHON), "-c", "import torch"]
        children = [os.posix_spawnp(command[0], command, env) for env in (os.environ, WITH_SHIM)]
        return [(usage.ru_utime + usage.ru_stime) * 1e3 for _, _, usage in (os.wait4(child, 0) for child in children)]

    plain, watched = (duration("/bin/true", env=env) for env in (dict(os.environ), WITH_SHIM))
    show_ratio("starting /bin/true", by_turns(plain, watched, 2001), 1.75)
    show_ratio("import torch, in CPU time", [imports_on_one_core() for _ in range(9)], 1.03)


def memory():
    plain, watched = (
        list(map(float, dry_run(PYTHON, HERE / "long_run.py", shim=shim).split())) for shim in (False, True)
    )
    show("memory added after 10,000 steps", watched[0] - plain[0], " MB", 20)
    show("its growth from there to 100,000 steps", watched[1] - plain[1] - (watched[0] - plain[0]), " MB", 1)


def repeats():
    with tempfile.TemporaryDirectory() as logs:
        machine = {"LD_LIBRARY_PATH": str(BUILD / "lib/devguard/simulator"), "DEVGUARD_SIM_DEVICES": "2"}
        command = [BUILD / "tests/bin/process_life", "million_repeats"]
        start = time.perf_counter()
        job = subprocess.run(command, env={**WITH_SHIM, **machine, "DEVGUARD_LOG_DIR": logs}, capture_output=True)
        seconds = time.perf_counter() - start
        logged = sum(path.stat().st_size for path in Path(logs).iterdir())
    detail = f"{len(job.stderr) / 1e3:.1f} kB on the console; {seconds:.1f} s in all"
    show("log of a million repeats of one finding", logged / 1e3, " kB", 16, detail)


for section in sys.argv[2:] or ("steps", "options", "suites", "other_tools", "calls", "starts", "memory", "repeats"):
    globals()[section]()
sys.exit(f"missed: {'; '.join(misses)}" if misses else 0)
