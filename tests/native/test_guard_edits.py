"""Which functions --patch gives a guard. slow_extensions.py builds and runs the patched code."""

import pytest
from harness import run
from report.test_symbolizer import python_frame, symbolize

TEMPLATE = "#include <cuda_runtime.h>\nvoid work({}) {{\n  {}\n}}\n"
ONE, TWO = "at::Tensor x", "const at::Tensor& sizes, at::Tensor x"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """The source is replaced after the build, which only has to give a frame in its third line."""
    source = tmp_path_factory.mktemp("extension") / "work.cpp"
    module = source.with_suffix(".so")
    source.write_text('\nvoid work() {\n  asm("marker: nop");\n}\n')
    assert run("c++", "-g", "-shared", "-fPIC", source, "-o", module).status == 0
    (offset,) = [int(line.split()[0], 16) for line in run("nm", module).stdout.splitlines() if line.endswith(" marker")]

    def added_lines(parameters, body, made_in_python=True):
        source.write_text(TEMPLATE.format(parameters, body))
        culprit = {"name": "x", "stack": {"python": [python_frame("f", "job.py")] if made_in_python else []}}
        frames, fixes = [{"module": str(module), "offset": offset}], [{"operation": "guard-extension", "text": "t"}]
        return [edit["text"] for edit in symbolize(frames, culprit=culprit, fixes=fixes).record.get("edits", [])]

    return added_lines


@pytest.mark.parametrize(
    ("parameters", "body"),
    [
        (ONE, "launch(x.data_ptr<float>());"),
        (TWO, "CHECK_CUDA(x); launch(sizes.data_ptr(), x.data_ptr());"),
        (TWO, "fill<<<1, 1>>>(sizes.data_ptr<int>()[0], x.data_ptr());"),
        (TWO, "fill<<<1, 1>>>(*sizes.data_ptr<int>(), x.data_ptr());"),
    ],
)
def test_the_guard_follows_a_tensor_that_is_sure_to_be_on_a_gpu(guarded, parameters, body):
    wanted = ["#include <c10/cuda/CUDAGuard.h>\n", "  const c10::cuda::CUDAGuard device_guard(x.device());\n"]
    assert guarded(parameters, body) == wanted


@pytest.mark.parametrize(
    ("parameters", "body"),
    [
        (ONE, "launch(x.data_ptr<int>()[0]);"),
        (ONE, "cudaMemcpy(table, x.data_ptr(), 4, cudaMemcpyHostToDevice); launch();"),
        (ONE, "if (x.is_cuda()) launch(x.data_ptr());"),
        (TWO, "launch(sizes.data_ptr(), x.data_ptr());"),
        (f"{ONE}, cudaStream_t stream", "launch(x.data_ptr(), stream);"),
    ],
)
def test_no_guard_follows_a_tensor_that_may_be_on_the_cpu(guarded, parameters, body):
    assert guarded(parameters, body) == []


def test_the_only_tensor_does_not_count_if_the_launch_was_on_other_memory(guarded):
    assert guarded(ONE, "launch(x.data_ptr<float>());", made_in_python=False) == []
