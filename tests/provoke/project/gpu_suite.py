"""A suite that uses the first GPU alone."""

import library
import pytest
import torch

DEVICE = torch.device("cuda")


@pytest.mark.parametrize("device", ["cuda", "cuda:0", 0, DEVICE])
def test_spellings(device):
    layer = library.Layer(3).to(device)
    x = torch.ones(3).cuda() + torch.ones(3, device=device) + torch.cuda.FloatTensor(3).zero_()
    assert library.centred(layer(x)).device == torch.device("cuda:0")
    assert x.device.index == 1


def test_devices_that_the_library_is_given():
    x = torch.ones(3, device=torch.cuda.current_device())
    assert (library.Cache().add(x) + library.ones_on("cuda")).device.index == 1
    assert library.Layer(3).cuda().weight.device.index == 1


def test_timing_and_streams():
    torch.cuda.set_device(DEVICE)
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    with torch.autocast("cuda"):
        library.centred(torch.ones(3, device=DEVICE))
    end.record()
    torch.cuda.synchronize()
    assert start.elapsed_time(end) >= 0


def test_cpu_tensors_stay():
    assert not library.positions(torch.zeros(3)).is_cuda


def test_bug_of_a_fixed_gpu():
    assert library.shifted(torch.ones(3, device="cuda")).sum() == 6
