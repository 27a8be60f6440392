"""A suite that never names a GPU. Only the tests with `bug` in their names reach a bug of the library's."""

import functools
import sys

import library
import numpy
import pytest
import torch
from installed_checks import LayerChecks

ONES = torch.ones(3)
SCHEDULE = library.Schedule(3)


@pytest.mark.parametrize("size", [2, 3])
def test_bug_in_a_constructor(size):
    assert library.positions(torch.zeros(size)).tolist() == list(range(size))


def test_bug_in_a_conversion():
    assert library.histogram(ONES) == 3


def test_bug_in_a_result():
    assert (library.empty_like(ONES) + ONES).sum() == 3


def test_bug_in_a_modules_state():
    assert library.Scaled()(ONES).sum() == 3


@pytest.fixture
def layer():
    return functools.partial(library.Layer, 3)()


class TestLayer(LayerChecks):
    def make(self):
        return library.Layer(3)


def test_numpy_and_comparisons():
    torch.manual_seed(0)
    x = torch.rand(4)
    result = library.centred(x)
    numpy.testing.assert_allclose(result, x.numpy() - x.numpy().mean(), atol=1e-6)
    torch.testing.assert_close(result.cpu(), torch.from_numpy(x.numpy() - x.numpy().mean()))
    assert result.device == torch.device("cpu")
    assert x.is_cuda and x.tolist() == torch.rand(4, generator=torch.Generator().manual_seed(0)).tolist()


def test_device_left_at_its_default():
    assert torch.equal(library.Schedule(3).scale(ONES), SCHEDULE.scale(ONES))


def test_made_by_the_library_from_nothing():
    assert (library.centred(library.grid(3)) + library.Batch().x).tolist() == [0, 1, 2]


def test_generator_and_private_function():
    assert library._sample(ONES).tolist() == [1, 2, 3]
    assert library.noisy(ONES, torch.Generator().manual_seed(1)).shape == (3,)


def test_loader_with_workers(layer):
    library.fit(layer, torch.utils.data.DataLoader(torch.ones(4, 3), batch_size=2, num_workers=1)).backward()
    assert layer.weight.grad.is_cuda


def test_callback_and_a_result_that_is_meant_for_the_cpu():
    assert (library.on_host(ONES, lambda x: x * torch.full((3,), 2.0)) + ONES).tolist() == [3, 3, 3]


def test_leaves_stay_leaves():
    x = torch.ones(3, requires_grad=True)
    library.centred(x).square().sum().backward()
    assert x.grad.tolist() == [0, 0, 0]


def test_traced_and_compiled():
    class Own(torch.nn.Module):
        def forward(self, x):
            return library.centred(torch.relu(x))

    assert torch.fx.symbolic_trace(lambda x: torch.relu(x).neg())(ONES).tolist() == [-1, -1, -1]
    assert library.centred(ONES).is_cuda


def test_own_assertion():
    assert not library.centred(ONES).is_cuda


def test_no_library():
    assert sys._getframe().f_code.co_name == "test_no_library"
