"""The shim in the awkward moments of a process's life, and when its own parts fail."""

import json
import platform
import re
import shutil
import textwrap
from pathlib import Path

import pytest
from harness import BUILD, DEVGUARD, PROGRAMS, PYTHON, SANITIZER_RUNTIME, SHIM, run, simulate

LIFE = PROGRAMS / "process_life"
LIBRARIES = BUILD / "tests/lib"
SIMULATOR = BUILD / "lib/devguard/simulator"
SYSTEM_LIBRARIES = Path(f"/usr/lib/{platform.machine()}-linux-gnu")


def preloaded(folder, *command, shim=SHIM, **env):
    """Runs a command with bare LD_PRELOAD, as a job script would."""
    machine = {"LD_LIBRARY_PATH": SIMULATOR, "DEVGUARD_SIM_DEVICES": 2}
    return run(*command, cwd=folder, env={**machine, "LD_PRELOAD": shim, "DEVGUARD_LOG_DIR": "logs", **env})


def logged_findings(folder):
    assert run(DEVGUARD, "report", "--json", folder / "report.json", folder / "logs").status in (0, 66)
    findings = json.loads((folder / "report.json").read_text())["findings"]
    return [(finding["rule"], finding["count"]) for finding in findings if finding["severity"] != "note"]


def shim_with_symbolizer(folder, script):
    if script:
        symbolizer = folder / "devguard/devguard-symbolizer"
        symbolizer.parent.mkdir()
        symbolizer.write_text(f"#!/bin/sh\n{script}\n")
        symbolizer.chmod(0o700)
    return shutil.copy(SHIM, folder)


def python(folder, program, **env):
    result = preloaded(folder, PYTHON, "-c", textwrap.dedent(program), **env)
    assert (result.status, result.stderr) == (0, "")
    return result.stdout.split()


@pytest.mark.parametrize(
    ("moment", "count"),
    [
        ("threads", 0),
        ("fork_under_load", 1),
        ("thread_exit", 20),
        ("hard_exit", 3),
        ("exec", 2),
        ("cancel_pending", 1000),
        pytest.param("small_signal_stack", 3, marks=pytest.mark.unsanitized),
        ("broken_standard_error", 1),
        ("sees_no_strange_child", 1),
        ("keeps_its_own_state", 1),
    ],
)
def test_the_job_goes_on_and_only_real_findings_are_logged(moment, count, tmp_path):
    result = preloaded(tmp_path, LIFE, moment)
    assert result.status == 0, result.stderr
    assert logged_findings(tmp_path) == ([("foreign-event", count)] if count else [])


def test_calls_from_constructors_and_destructors(tmp_path):
    assert preloaded(tmp_path, LIFE, "nothing", MISUSE_OUTSIDE_MAIN=1).status == 0
    assert logged_findings(tmp_path) == [("foreign-event", 1)]


def test_a_killed_job_keeps_its_finding(tmp_path):
    assert preloaded(tmp_path, LIFE, "killed").status == -9
    assert [rule for rule, _ in logged_findings(tmp_path)] == ["foreign-event"]


def test_reused_descriptors_are_left_alone(tmp_path):
    assert preloaded(tmp_path, LIFE, "closed_descriptors").status == 0
    assert [path.read_bytes() for path in tmp_path.glob("precious*")] == [b""] * 32
    assert logged_findings(tmp_path) == [("foreign-event", 1)]


def test_a_million_repeats_stay_small(tmp_path):
    real = BUILD / "lib/devguard/devguard-symbolizer"
    shim = shim_with_symbolizer(tmp_path, f'echo started >>{tmp_path}/starts; exec {real} "$@"')
    result = preloaded(tmp_path, LIFE, "million_repeats", shim=shim)
    assert (tmp_path / "starts").read_text() == "started\n"
    assert result.stderr.count("devguard: error:") == 1
    assert sum(path.stat().st_size for path in (tmp_path / "logs").iterdir()) < 16_000
    assert logged_findings(tmp_path) == [("foreign-event", 1_000_000)]


def test_the_first_finding_is_printed_in_full_and_later_ones_in_a_line(tmp_path):
    result = preloaded(tmp_path, LIFE, "two_findings", DEVGUARD_LOG_DIR=None)
    first, *body, second = result.stderr.strip().splitlines()
    assert re.match(r"devguard: error: foreign-event at \S*process_life.cpp:\d+: cudaEventRecord records", first)
    assert second.startswith("devguard: error: invalid-device at ")
    for part in ("cudaEventRecord(event, nullptr);", "cudaEventCreate(&event)", "cuda:1 was made current", "Fix:"):
        assert part in "\n".join(body)
    assert (result.status, result.stdout, list(tmp_path.iterdir())) == (0, "went on\n", [])


def test_halt_stops_before_the_call_unless_it_is_suppressed(tmp_path):
    result = preloaded(tmp_path, LIFE, "two_findings", DEVGUARD_HALT=1)
    assert (result.status, result.stdout, logged_findings(tmp_path)) == (66, "", [("foreign-event", 1)])
    (tmp_path / "known").write_text("rule:foreign-event\nrule:invalid-device\n")
    result = preloaded(tmp_path, LIFE, "two_findings", DEVGUARD_HALT=1, DEVGUARD_SUPPRESSIONS="known")
    assert (result.status, result.stdout, result.stderr) == (0, "went on\n", "")


def test_verbose_says_what_was_bound_hooked_and_skipped(tmp_path):
    result = preloaded(tmp_path, PROGRAMS / "rules", "pointer_of_other_device", "fine", DEVGUARD_VERBOSE=1)
    assert (result.status, result.stdout, logged_findings(tmp_path)) == (0, "finished\n", [])
    for line in (
        r"bound cudaMalloc for \S*/rules to \S*/libcudart",
        r"hooked cuLaunchKernel of \S*/libcuda\S*, looked up by \S*/libcudart",
        r"skipped cu\w+: it has no hook",
        r"kernel add: 2 parameters",
    ):
        assert re.search(rf"(?m)^devguard: verbose: \[.*\] {line}", result.stderr), result.stderr


def test_mistyped_options_get_a_warning(tmp_path):
    result = preloaded(tmp_path, LIFE, "correct_work", DEVGUARD_LOGDIR="x", DEVGUARD_HALT="maybe")
    assert "Did you mean DEVGUARD_LOG_DIR?" in result.stderr and "DEVGUARD_HALT=maybe" in result.stderr


@pytest.mark.parametrize(("moment", "folder"), [("two_findings", "/proc/no/logs"), ("full_disk", "logs")])
def test_a_log_that_cannot_be_written_gets_one_warning(moment, folder, tmp_path):
    result = preloaded(tmp_path, LIFE, moment, DEVGUARD_LOG_DIR=folder)
    assert result.status == 0
    assert result.stderr.count("cannot write the log") == result.stderr.count("error: foreign-event") == 1


@pytest.mark.parametrize("script", [None, "kill -SEGV $$", "echo nonsense"])
def test_a_broken_symbolizer_gets_one_warning(script, tmp_path):
    result = preloaded(tmp_path, LIFE, "two_findings", shim=shim_with_symbolizer(tmp_path, script))
    assert (result.status, result.stdout, result.stderr.count("not symbolized")) == (0, "went on\n", 1)
    assert re.search(r"error: foreign-event at \S*process_life\+0x", result.stderr)
    assert logged_findings(tmp_path) == [("foreign-event", 3), ("invalid-device", 1)]


def test_logs_are_private_and_hold_no_environment(tmp_path):
    preloaded(tmp_path, LIFE, "misuse", API_TOKEN="hunter2")
    (log,) = (tmp_path / "logs").iterdir()
    assert (log.stat().st_mode | log.parent.stat().st_mode) & 0o077 == 0
    assert "hunter2" not in log.read_text()


@pytest.mark.foreign_host
def test_a_process_without_cuda_leaves_no_trace(tmp_path):
    program = "import ctypes; print([hasattr(ctypes.CDLL(None), name) for name in ('cuInit', 'cudaMalloc', 'puts')])"
    assert python(tmp_path, program) == ["[False,", "False,", "True]"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.foreign_host
def test_arguments_results_and_errno_pass_unchanged(tmp_path):
    program = f"""
        from ctypes import *
        echo = CDLL("{LIBRARIES}/libecho_1.so", use_errno=True)
        def struct(*fields):
            return type("Struct", (Structure,), dict(_fields_=[(f"f{{n}}", field) for n, field in enumerate(fields)]))
        Dim3, UniqueId = struct(c_uint, c_uint, c_uint), struct(c_byte * 128)
        set_errno(7000000)
        print(echo.cudaLaunchKernel(c_long(1), Dim3(0, 0, 2), Dim3(3, 0, 0), *map(c_long, (4, 5, 6))), get_errno())
        print(echo.cudnnSetDropoutDescriptor(c_long(1), c_long(2), c_float(3), *map(c_long, (4, 5, 6))))
        print(echo.ncclCommInitRank(c_long(1), 2, UniqueId((0,) * 127 + (3,)), 4))
    """
    assert python(tmp_path, program) == ["7654321", "33", "654321", "4321"]
    assert any('"calls":3' in log.read_text() for log in (tmp_path / "logs").iterdir())


@pytest.mark.foreign_host
def test_each_module_reaches_its_own_copy_of_a_library_also_after_a_reload(tmp_path):
    program = f"""
        import _ctypes, ctypes
        def load(copy, mode=ctypes.RTLD_LOCAL):
            return ctypes.CDLL(f"{LIBRARIES}/libecho_client_{{copy}}.so", mode)
        for order in ((1, 2), (2, 1)):
            clients = [load(copy) for copy in order]
            for client in clients:
                print(client.ask_own_runtime())
            for client in clients:
                _ctypes.dlclose(client._handle)
        load(2, ctypes.RTLD_GLOBAL)
        print(load(1).ask_own_runtime())
    """
    assert python(tmp_path, program) == python(tmp_path, program, shim=None) == ["101", "102", "102", "101", "102"]


@pytest.mark.foreign_host
@pytest.mark.parametrize("library", ["libvariables_filled_on_call.so", "libvariables_filled_at_load.so"])
@pytest.mark.parametrize("route", ["opened", "at_start"])
def test_driver_named_variables_in_a_library_with_no_start_up_code(library, route, tmp_path):
    # The driver is there already, so the library is all that its dlopen loads.
    program = f"from ctypes import CDLL; CDLL('libcuda.so.1'); print(CDLL('{LIBRARIES / library}').count_devices())"
    result = preloaded(
        tmp_path, PYTHON, "-c", program, shim=SHIM if route == "opened" else f"{SHIM}:{LIBRARIES / library}"
    )
    assert (result.status, result.stdout) == (0, "2\n"), result.stderr
    if "at_load" in library:
        assert re.fullmatch(rf"devguard: \S*{library} has variables .* -nostartfiles, .* -Bsymbolic.\n", result.stderr)
    else:
        assert result.stderr == ""


@pytest.mark.foreign_host
def test_variables_named_after_driver_functions_stay_variables(tmp_path):
    load = f"import ctypes; ctypes.CDLL('{LIBRARIES}/libvariables_client.so').main()"
    for command in ([PYTHON, "-c", load], [PROGRAMS / "variables_program"]):
        result = preloaded(tmp_path, *command)
        assert (result.status, result.stdout) == (0, "empty before: 1, devices: 2, no such device: 101\n"), (
            result.stderr
        )
    assert ["invalid-device" in log.read_text() for log in (tmp_path / "logs").iterdir()] == [True, True]


@pytest.mark.foreign_host
@pytest.mark.unsanitized  # The layer's dlsym crashes a sanitizer's start-up, without the shim too.
@pytest.mark.parametrize("route", ["dlsym", "cuGetProcAddress"])
def test_a_sharing_layer_keeps_its_quota_and_its_calls_are_still_checked(route, tmp_path):
    program = f"""
        from ctypes import *
        cuda, context, memory, found = CDLL("libcuda.so.1"), c_void_p(), c_void_p(), c_void_p()
        cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(byref(context), 0), cuda.cuCtxSetCurrent(context)
        cuda.cuGetProcAddress_v2(b"cuMemAlloc", byref(found), 12000, c_long(0), None)
        allocate = cuda.cuMemAlloc_v2 if "{route}" == "dlsym" else CFUNCTYPE(c_int, c_void_p, c_long)(found.value)
        print(allocate(byref(memory), c_long(8192)), allocate(byref(memory), c_long(64)))
        cuda.cuMemcpyHtoD_v2(memory, memory, c_long(8))
    """
    layer = LIBRARIES / "libsharing_layer.so"
    for preloads in (layer, f"{layer}:{SHIM}", f"{SHIM}:{layer}"):
        result = preloaded(tmp_path, PYTHON, "-c", textwrap.dedent(program), shim=preloads)
        assert result.stdout == "2 0\n", result.stderr
    assert "memcpy-direction" in result.stderr


def test_a_hosts_own_logger_cxx_library_and_unwinder_work_as_before(tmp_path):
    preloads = (SHIM, SANITIZER_RUNTIME)  # The output names the runtime, so both runs must load it by one path.
    watched, plain = (preloaded(tmp_path, PROGRAMS / "own_libraries", shim=shim) for shim in preloads)
    assert (watched.status, watched.stdout) == (0, plain.stdout), watched.stderr
    assert "host: caught 1,234,567" in watched.stdout and "libdevguard" not in watched.stdout
    assert logged_findings(tmp_path) == [("invalid-device", 1)]


@pytest.mark.foreign_host
def test_three_runtimes_in_one_process(tmp_path):
    program = """
        from ctypes import CDLL, byref, c_void_p
        runtimes = [CDLL(f"libcudart.so.{version}") for version in ("11.0", "12", "13")]
        event = c_void_p()
        runtimes[0].cudaEventCreate(byref(event))
        runtimes[1].cudaSetDevice(1)
        runtimes[1].cudaEventRecord(event, None)
        print([runtime.cudaGetLastError() for runtime in runtimes])
    """
    result = simulate(tmp_path, PYTHON, "-c", textwrap.dedent(program))
    assert (result.stdout, result.rules) == ("[0, 400, 0]\n", ["foreign-event"])


def test_the_driver_sees_the_same_calls_but_for_queries(tmp_path):
    queries = re.compile(
        r"cu(\w+Get(?!Function|Kernel|Global)\w*|GetProcAddress\w*|DeviceTotalMem_v2|ThreadExchangeStreamCaptureMode)"
    )
    traces = []
    for shim in (None, SHIM):
        trace = tmp_path / f"trace{len(traces)}"
        preloaded(tmp_path, PROGRAMS / "random_calls", 1, shim=shim, DEVGUARD_SIM_DEVICES=3, DEVGUARD_SIM_TRACE=trace)
        traces.append([name for name in trace.read_text().split() if not queries.fullmatch(name)])
    assert traces[0] == traces[1] and len(traces[0]) > 3000


@pytest.mark.parametrize("allocator", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
@pytest.mark.parametrize("first", [True, False])
@pytest.mark.unsanitized
def test_other_allocators(allocator, first, tmp_path):
    preloads = [str(SYSTEM_LIBRARIES / allocator), str(SHIM)]
    result = preloaded(tmp_path, LIFE, "fork_under_load", shim=":".join(preloads if first else reversed(preloads)))
    assert result.status == 0 and "cannot be preloaded" not in result.stderr, result.stderr
    assert logged_findings(tmp_path) == [("foreign-event", 1)]


@pytest.mark.foreign_host
def test_under_gdb(tmp_path):
    commands = ["-ex", f"set environment LD_PRELOAD={SHIM}", "-ex", "run"]
    result = preloaded(tmp_path, "gdb", "-nx", "-batch", *commands, "--args", LIFE, "two_findings", shim=None)
    assert "exited normally" in result.stdout, result.stdout + result.stderr
    assert "process_life.cpp" in result.stderr


@pytest.mark.foreign_host
def test_with_pythons_own_tools(tmp_path):
    (tmp_path / "train.py").write_text(
        textwrap.dedent("""
        import cProfile, faulthandler, torch
        faulthandler.enable()
        model = torch.nn.Linear(4, 4).cuda()
        with torch.profiler.profile(with_stack=True, profile_memory=True) as profile:
            model(torch.ones(2, 4, device="cuda")).sum().backward()
        with cProfile.Profile() as python_profile:
            model(torch.ones(2, 4, device="cuda"))
        assert python_profile.getstats() and any("addmm" in event.name for event in profile.events())
        model(torch.ones(2, 4))
        """)
    )
    result = simulate(tmp_path, PYTHON, "-m", "coverage", "run", "train.py")
    assert (result.status, result.rules) == (1, ["tensor-device-mismatch"]), result.stderr
    assert result.findings[0]["site"]["line"] == 10
