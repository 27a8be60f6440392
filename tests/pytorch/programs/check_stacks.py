"""Compares the shim's reading of Python stacks with the interpreter's own. Runs on any CPython, without PyTorch."""

import asyncio
import ctypes
import gc
import os
import random
import resource
import sys
import threading
import unittest
import weakref

# CDLL releases the GIL around each call, as PyTorch does around an allocation.
probe, look = ctypes.CDLL(sys.argv[1]), ctypes.PyDLL(sys.argv.pop(1)).look
probe.describe.restype = ctypes.c_char_p


def frames_of(stack):
    rows = [line.split("\t") for line in os.fsdecode(probe.describe(stack)).splitlines()]
    return [(function, file, int(line), entry == "1") for function, file, line, entry in rows]


def own_frames():
    frame, frames = sys._getframe(1), []
    while frame:
        code = frame.f_code
        frames.append((getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return frames


def compare():
    stack, expected = probe.capture(), own_frames()
    assert [frame[:3] for frame in frames_of(stack)] == expected[:256], (frames_of(stack), expected)
    return stack


def under(levels, function):
    return under(levels - 1, function) if levels else function()


class Stacks(unittest.TestCase):
    def test_kinds_of_frame(self):
        class Thing:
            def __init__(self):
                compare()

            def __getitem__(self, _):
                return compare()

            @property
            def value(self):
                return compare()

        def generator():
            yield from (compare() for _ in range(2))

        async def coroutine():
            await asyncio.sleep(0)
            return compare()

        # Often enough for the interpreter to specialize and inline the calls.
        for _ in range(100):
            results = [Thing()[0], Thing().value, *generator(), *map(lambda _: compare(), [0])]
        self.assertTrue(all(results) and asyncio.run(coroutine()))

    def test_equal_stacks_have_equal_ids(self):
        first = {compare() for _ in range(200)}
        second = {compare() for _ in range(200)}
        self.assertEqual((len(first), len(second), len(first | second)), (1, 1, 2))

    def test_entry_marks_each_call_from_native_code(self):
        def inner():
            return probe.capture()

        frames = frames_of(next(map(lambda _: inner(), [0])))
        self.assertEqual([frame[3] for frame in frames[:2]], [sys.version_info < (3, 11), True])

    def test_code_dies_and_its_address_is_reused(self):
        addresses, stacks = set(), []
        for cell in range(300):
            scope = {"probe": probe}
            code = compile("\n" * (cell % 7) + "stack = probe.capture()", f"<cell {cell}>", "exec")
            exec(code, scope)
            addresses.add(id(code))
            stacks.append(scope["stack"])
            del code
            gc.collect(0)  # Without the GIL, code is freed by the collector alone.
        self.assertLess(len(addresses), 300)
        expected = [(f"<cell {cell}>", cell % 7 + 1) for cell in range(300)]
        self.assertEqual([frames_of(stack)[0][1:3] for stack in stacks], expected)

    def test_the_same_source_compiled_again_adds_nothing(self):
        self.assertEqual(len({eval(compile("probe.capture()", "<again>", "eval")) for _ in range(500)}), 1)

    def test_names_outside_ascii(self):
        for file in ("/données/é.py", "/模型/网络.py", "/🚀.py", os.fsdecode(b"/latin-\xe9.py")):
            exec(compile("def größe():\n    compare()\ngröße()", file, "exec"), {"compare": compare})

    def test_deep_recursion_keeps_the_innermost_frames(self):
        def descend(levels):
            return descend(levels - 1) if levels else probe.capture()

        self.assertEqual({frame[0].rpartition(".")[2] for frame in frames_of(descend(600))}, {"descend"})

    def test_random_calls_under_lasting_frames(self):
        """The same functions come back at the same addresses, under other lines and in generators that move."""
        choices, found = random.Random(7), []

        def act(depth):
            for _ in range(3):
                found.append(choices.random() < 0.2 and look())
                compare()
                choice = choices.randrange(4) if depth else None
                if choice == 0:
                    act(depth - 1)
                elif choice == 1:
                    act(depth - 1)
                elif choice == 2 and not moving.gi_running:
                    next(moving)

        def generate():
            while True:
                yield act(1)

        moving = generate()
        for _ in range(40):
            under(30, lambda: act(4))
            under(30, lambda: act(4))
        self.assertEqual(any(found), sys.version_info >= (3, 11) and "t" not in sys.abiflags)

    def test_a_look_keeps_no_variable_alive_and_leaves_tracing_alone(self):
        def work():
            variable = set()
            look(), look()
            return weakref.ref(variable), sys._getframe().f_trace_lines

        reference, traces_lines = under(30, work)
        self.assertEqual((reference(), traces_lines, gc.isenabled()), (None, True, True))

    def test_a_thread_whose_state_is_freed_and_made_again(self):
        stacks = []

        @ctypes.CFUNCTYPE(None)
        def callback():
            look()
            stacks.append(compare())

        self.assertEqual(probe.call_twice_from_a_thread(callback), 0)
        self.assertEqual(len(stacks), 2)

    def test_threads_that_run_the_same_code(self):
        """Without the GIL, 3.14 gives each its own copy of the bytecode, in a table that grows."""
        everyone, stacks = threading.Barrier(40, timeout=60), []

        def work():
            stacks.append(compare())
            everyone.wait()

        threads = [threading.Thread(target=work) for _ in range(everyone.parties)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        self.assertEqual((len(stacks), len(set(stacks))), (40, 1))

    def test_threads_and_forks_while_code_dies(self):
        failures = []

        def work(name):
            for turn in range(300):
                file = f"<{name} {turn}>"
                if frames_of(eval(compile("probe.capture()", file, "eval")))[0][1] != file:
                    failures.append(file)

        threads = [threading.Thread(target=work, args=(name,)) for name in "abcd"]
        for thread in threads:
            thread.start()
        for turn in range(5):
            child = os.fork()
            if child == 0:
                work(f"child {turn}")
                os._exit(len(failures))
            self.assertEqual(os.waitpid(child, 0)[1], 0)
        for thread in threads:
            thread.join()
        self.assertEqual(failures, [])

    # Named to run last, because it fills the store.
    def test_z_endless_distinct_stacks_take_bounded_memory(self):
        def walk(levels):
            if levels:
                walk(levels - 1)
                return walk(levels - 1)
            return probe.capture()

        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        last = walk(18)
        self.assertLess(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before, 16 * 1024)
        self.assertTrue(frames_of(last)[0][0].endswith("walk"))


unittest.main()
