"""Which tests a finding fails, and that no finding leaves pytest with status 0 unless a test has accepted it."""

import pytest
from pytest_plugin.plugin_runs import check
from report.logs import report

# What pytest-rerunfailures does for --reruns 1.
RERUN = """
from _pytest.runner import runtestprotocol
def pytest_runtest_protocol(item, nextitem):
    for _ in range(2):
        reports = runtestprotocol(item, nextitem=nextitem, log=False)
        if not any(report.failed for report in reports):
            break
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    return True
"""


@pytest.mark.parametrize("condition, status", [("True", 1), ("not attempts", 66)])
def test_a_rerun_does_not_clear_an_error(tmp_path, condition, status):
    (tmp_path / "conftest.py").write_text(RERUN)
    result = check(tmp_path, f"attempts = []\ndef test_it():\n  if {condition}: ops.bug()\n  attempts.append(1)")
    assert (result.status, list(result.failed)) == (status, ["test_it"] if status == 1 else [])


@pytest.mark.parametrize("arguments", [[], ["-n2"]])
def test_a_shared_worker_fails_each_test_that_it_worked_for(tmp_path, arguments):
    suite = """
    import multiprocessing
    @pytest.fixture(scope="session", params=["fork", "spawn"])
    def pool(request):
        with multiprocessing.get_context(request.param).Pool(1) as pool:
            yield pool
    @pytest.mark.parametrize("turn", range(5))
    def test_it(pool, turn):
        pool.apply(ops.bug if turn in (1, 2, 4) else os.getpid)
    """
    result = check(tmp_path, suite, *arguments)
    assert sorted(result.failed) == [f"test_it[{way}-{turn}]" for way in ("fork", "spawn") for turn in (1, 2, 4)]
    assert [len(each["tests"]) for each in result.findings] == [6]


def test_a_reused_log_folder_forgets_a_fixed_bug_and_an_old_marker(tmp_path):
    marked = "@pytest.mark.devguard_expect('invalid-device')\ndef test_it(): ops.bug()"
    rerun = "import atexit\ndef test_it(): atexit.register(ops.bug)"
    suites = ["def test_it(): ops.bug()", "def test_it(): pass", marked, "def test_it(): ops.bug()", rerun]
    assert [check(tmp_path, suite, options="--log-dir=logs").status for suite in suites] == [1, 0, 0, 1, 66]
    assert not list(tmp_path.glob("logs/*.running"))


def test_markers_accept_a_finding_for_their_own_test_alone(tmp_path):
    suite = """
    @pytest.mark.devguard_expect("invalid-device")
    def test_expected(): ops.bug()
    @pytest.mark.xfail
    def test_fails_anyway(): assert ops.bug()
    @pytest.mark.xfail
    def test_fails_by_the_finding(): ops.bug()
    @pytest.mark.devguard_expect("host-pointer")
    def test_other_rule(): ops.bug()
    def test_other_that_skips(): ops.bug(), pytest.skip()
    """
    accepted = check(tmp_path, suite, "-k", "not other")
    assert accepted.status == 0 and "1 passed, 2 deselected, 2 xfailed" in accepted.stdout, accepted.stdout
    assert not accepted.findings and len(accepted.report["suppressed"][0]["tests"]) == 3
    assert list(check(tmp_path, suite).failed) == ["test_other_rule", "test_other_that_skips"]


@pytest.mark.parametrize("is_suppressed", [False, True])
def test_a_bug_in_many_tests_is_one_finding_and_hides_no_later_one(tmp_path, is_suppressed):
    suite = """
    @pytest.mark.parametrize("number", range(600, 0, -1))
    def test_it(number): ops.bug()
    def test_last(): ops.select(9)
    """
    (tmp_path / "known.txt").write_text("function:bug" if is_suppressed else "")
    result = check(tmp_path, suite, "-q", "--tb=line", options="--suppressions known.txt")
    common, later = *result.report.get("suppressed", []), *result.findings
    assert common["tests"] == [f"test_it.py::test_it[{number}]" for number in range(600, 0, -1)]
    assert (common["test"], common["count"], later["tests"]) == (common["tests"][0], 600, ["test_it.py::test_last"])
    assert len(result.failed) == (1 if is_suppressed else 601) and "gaps" not in result.report


def test_a_suppressed_origin_hides_no_other_that_a_later_test_brings_to_the_same_call(tmp_path):
    suite = """
    def known(event): ops.cuda.cuEventCreate(ops.c.byref(event), 0)
    def new(event): ops.cuda.cuEventCreate(ops.c.byref(event), 0)
    @pytest.mark.parametrize("make", [known, new])
    def test_it(make):
        stream, event = ops.c.c_void_p(), ops.c.c_void_p()
        ops.select(1), ops.cuda.cuStreamCreate(ops.c.byref(stream), 0), ops.select(0), make(event)
        ops.cuda.cuEventRecord(event, stream)
    """
    (tmp_path / "known.txt").write_text(check(tmp_path, suite, "-k", "known").findings[0]["suppression"])
    assert list(check(tmp_path, suite, options="--suppressions known.txt").failed) == ["test_it[new]"]


def test_pytorchs_errors_and_late_warnings_fail_their_own_tests(tmp_path):
    suite = """
    import contextlib, time, torch, triton, triton.language as tl
    def add(x, make): return x + make()
    def known(): return torch.ones(2)
    def new(): return torch.zeros(2)
    @pytest.mark.parametrize("case", ["caught", *range(20), "new", "caught again"])
    def test_add(case):
        with pytest.raises(RuntimeError) if "caught" in str(case) else contextlib.nullcontext():
            add(torch.ones(2, device="cuda"), new if case == "new" else known)

    @pytest.mark.parametrize("waits_for", [0, 1, 0])
    def test_wait(waits_for):
        torch.cuda.synchronize(0)
        x = torch.ones(8, 8, device="cuda:1")
        start = time.time()
        x @ x
        torch.cuda.synchronize(waits_for)
        print(time.time() - start)

    @pytest.mark.parametrize("waits", [False, True])
    def test_copy(waits):
        array = torch.ones(4, device="cuda").to("cpu", non_blocking=True).numpy()
        if waits: torch.cuda.synchronize()
        print(array)

    @pytest.mark.parametrize("turn", range(2))
    def test_silent(turn):
        values = torch.ones(2)
        values.cuda()
        assert values.sum() == 2

    @pytest.mark.parametrize("turn", range(2))
    def test_swallowed(turn):
        for _ in range(4):
            try:
                torch.ones(2, device="cuda").mul(torch.ones(2))
            except Exception:
                continue

    @triton.jit
    def fill(y):
        tl.store(y, tl.inline_asm_elementwise("mov.f32 $0, 0f3F800000;", "=f", [], tl.float32, True, 1))
    @pytest.mark.parametrize("least", [1, float("-inf")])
    def test_uncomputed(least):
        y = torch.zeros(1, device="cuda")
        fill[(1,)](y)
        assert y.item() >= least
    """
    result = check(tmp_path, suite, "--tb=short")
    adds = [f"test_add[{case}]" for case in [*range(20), "new"]]
    late = ["test_wait[0_0]", "test_wait[0_1]", "test_copy[False]"]
    late += [f"test_{kind}[{turn}]" for kind in ("silent", "swallowed") for turn in range(2)]
    assert list(result.failed) == [*adds, *late, "test_uncomputed[1]"]
    assert result.rules[1:] == ["wrong-device-wait", "unfinished-copy", "discarded-move", "tensor-device-mismatch"]
    assert result.findings[0]["tests"] == [f"test_it.py::{name}" for name in adds]
    assert "made at test_it.py:5" in result.failed["test_add[19]"] and "made at test_it.py:6" in result.failed[adds[-1]]
    assert "Inconclusive: this test read values that fill left uncomputed" in result.failed["test_uncomputed[1]"]
    marked = [name for name, case in result.cases.items() if case.find("properties") is not None]
    assert marked == ["test_uncomputed[1]", "test_uncomputed[-inf]"]


def test_a_warning_that_is_decided_at_exit_fails_the_run(tmp_path):
    suite = """
    os.environ.update(RANK="1", LOCAL_RANK="1", WORLD_SIZE="2")
    def test_it():
        memory = ops.c.c_void_p()
        for device in (0, 1):
            ops.select(device), ops.cuda.cuMemAlloc_v2(ops.c.byref(memory), ops.c.c_size_t(8))
        module, kernel = ops.c.c_void_p(), ops.c.c_void_p()
        ops.cuda.cuModuleLoadData(ops.c.byref(module), b".version 7.0\\n.target sm_80\\n.visible .entry k() { ret; }")
        ops.cuda.cuModuleGetFunction(ops.c.byref(kernel), module, b"k")
        assert ops.cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None) == 0
    """
    result = check(tmp_path, suite)
    assert (result.status, result.rules, result.failed) == (66, ["stray-context"], {})


def test_an_accepted_finding_passes_when_the_console_is_read_back(tmp_path):
    result = check(tmp_path, "@pytest.mark.devguard_expect('invalid-device')\ndef test_it(): ops.bug()", "-s")
    assert result.status == 0 and "error: invalid-device" in result.stderr
    assert report(tmp_path, "-", stdin=result.stderr).status == 0
