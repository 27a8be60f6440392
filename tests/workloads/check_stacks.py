"""Training stacks that bring their own kernels must get conclusive dry runs. scripts/test-slow stacks runs this."""

import pytest
from harness import PYTHON, simulate
from workloads.catalogue import ENVIRONMENT, Workload, assert_trained_in_silence

TRL = Workload("trl_sft", ", device=out.device", "", under_torchrun=True)
QLORA = Workload("qlora", ", device=model.device", "")
TITAN = Workload("titan", "", "", under_torchrun=True)

LIGER = """
import torch
from liger_kernel.transformers import apply_liger_kernel_to_llama
from transformers import LlamaConfig, LlamaForCausalLM

def step():
    torch.manual_seed(0)
    config = LlamaConfig(vocab_size=100, hidden_size=32, intermediate_size=64, num_hidden_layers=2,
                         num_attention_heads=2)
    model, tokens = LlamaForCausalLM(config).cuda(), torch.randint(100, (2, 12)).cuda()
    loss = model(tokens, labels=tokens).loss
    loss.backward()
    return loss, [weight.grad for weight in model.parameters()]

wanted = step()
apply_liger_kernel_to_llama()
got = step()
torch.testing.assert_close(got, wanted)
assert "Liger" in type(got[0].grad_fn).__name__
print("loss", got[0].item())
"""


def dry_run(folder, *command):
    return simulate(folder, *command, values="cpu", env={**ENVIRONMENT, "HF_HUB_DISABLE_TELEMETRY": 1})


def trained(folder, *command):
    result = dry_run(folder, *command)
    assert_trained_in_silence(result)
    assert not result.report["inconclusive"] and not result.report["dry_run"].get("uncomputed"), result.stderr
    return result


@pytest.mark.parametrize("workload", [TRL, QLORA], ids=lambda workload: workload.name)
def test_is_conclusive_and_names_the_planted_line(workload, tmp_path):
    trained(tmp_path, *workload.command(tmp_path, workload.source))
    workload.assert_names_the_planted_line(dry_run(tmp_path, *workload.command(tmp_path, workload.faulty_source)))


def test_titan_has_the_same_losses_with_and_without_its_graphs(tmp_path):
    replayed, eager = (trained(tmp_path, *TITAN.command(tmp_path, TITAN.source), way) for way in ("graphs", "eager"))
    assert replayed.stdout == eager.stdout


def test_ligers_kernels_agree_with_pytorchs(tmp_path):
    trained(tmp_path, PYTHON, "-c", LIGER)
