"""The programs built on other people's libraries, each with a bug to plant, and how their runs are judged."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from harness import PYTHON, torchrun

PROGRAMS = Path(__file__).parent / "programs"
# On a GPU, transformers would download kernels from the model hub.
ENVIRONMENT = {"HF_HUB_OFFLINE": 1, "USE_HUB_KERNELS": 0, "MASTER_ADDR": "127.0.0.1"}
FOR_ONE_GPU = {
    '"cuda:1"': '"cuda:0"',
    'head"], 1)': 'head"], 0)',
    "devices=2": "devices=1",
    'h.1": 1': 'h.1": 0',
    'ln_f": 1': 'ln_f": 0',
}


@dataclass
class Workload:
    name: str
    correct: str
    planted: str
    rule: str = "tensor-device-mismatch"
    under_torchrun: bool = False
    gpus_for_the_bug: int = 1
    cause: str = ""  # Given for the programs that place tensors on purpose, and end by asserting where those are.
    advice: str = ""  # If the first fix has no edit: a pattern for its words, which the correct line follows.

    @property
    def source(self):
        return (PROGRAMS / f"{self.name}.py").read_text()

    @property
    def faulty_source(self):
        before, after = self.source.split(self.correct)
        return before + self.planted + after

    def command(self, folder, source, gpus=2):
        """Writes the script, and gives the words that run it."""
        for two, one in FOR_ONE_GPU.items() if gpus == 1 else ():
            source = source.replace(two, one)
        script = folder / f"{self.name}.py"
        script.write_text(source)
        return [*(torchrun(gpus) if self.under_torchrun else [PYTHON]), script]

    def assert_names_the_planted_line(self, result):
        planted = (f"{self.name}.py", self.source.partition(self.correct)[0].count("\n") + 1)
        matching = [finding for finding in result.findings if finding["rule"] == self.rule]
        assert len(matching) == 1, result.stderr
        places = [matching[0].get("site"), matching[0].get("culprit", {}).get("origin")]
        assert planted in [(Path(place["file"]).name, place["line"]) for place in places if place], result.stderr


def assert_trained_in_silence(result):
    assert (result.status, result.findings) == (0, []), result.stderr
    assert result.report["checked"]["launches"] > 0
    losses = [float(loss) for loss in re.findall(r"loss ?(\d+\.\d+|nan|inf)", result.stdout)]
    assert losses and all(0 < loss < math.inf for loss in losses), result.stdout


WORKLOADS = [
    Workload("resnet", "in_features, 10).to(device)", "in_features, 10)"),
    Workload("vit", "4.0]).cuda())", "4.0]))"),
    Workload("gpt2_trainer", ".to(input_ids.device)", '.to("cuda:0")', gpus_for_the_bug=2),
    Workload("bert_trainer", ", device=labels.device", ""),
    Workload("device_map", ".to(loss.device)", "", gpus_for_the_bug=2),
    Workload("accelerate_denoiser", ", device=accelerator.device", "", under_torchrun=True),
    Workload(
        "lightning_ddp", 'self.register_buffer("mean", torch.full((8,), 0.5))', "self.mean = torch.full((8,), 0.5)"
    ),
    Workload("fsdp", ", map_location=device", "", rule="stray-context", under_torchrun=True, gpus_for_the_bug=2),
    Workload("fsdp2", "tokens.to(device)", 'tokens.to("cuda:0")', under_torchrun=True, gpus_for_the_bug=2),
    Workload("lstm", ", device=tokens.device", ""),
    Workload("mixed_precision", "(4,)).to(device)", "(4,)).cuda()", gpus_for_the_bug=2),
    Workload("generate", ".to(model.device)", ""),
    Workload("mixture_of_experts", "32, device=device", "32"),
    Workload("neural_ode", "-0.1]]).to(device)", "-0.1]])"),
    Workload(
        "offloaded_llama",
        "embedding(tokens[0, 0])",
        "embedding.weight[4]",
        cause="offloaded-layer-bypassed",
        advice=r"calling `[\w.]*embed\w*\(\.\.\.\)` itself",
    ),
    Workload("offloaded_diffusion", "correction.to(weight.device)", "correction", cause="offloaded-layer-bypassed"),
    Workload("lora", ".to(loss.device)", "", gpus_for_the_bug=2, cause="split-without-handover"),
    Workload("metrics", "Matrix(3)]).cuda()", "Matrix(3)])", cause="module-never-moved"),
    Workload(
        "quantized",
        "torch.utils.swap_tensors(weight, torch.nn.Parameter(weight.to(device), requires_grad=False))",
        "weight.data = weight.data.to(device)",
        cause="payload-left-behind",
        advice=r"with torch\.utils\.swap_tensors",
    ),
]
