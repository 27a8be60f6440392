import nets
import pytest
import torch


@pytest.mark.parametrize("kind", [nets.Plain, nets.Skipping, nets.Whole])
def test_values(kind):
    model, x = kind(), torch.ones(2, 4)
    assert torch.equal(model(x), model(x)) and {each.device for each in model.parameters()} == {x.device}
