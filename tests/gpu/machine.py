"""What this machine has, and how a check runs a job on it."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
from pathlib import Path

from gpu.check import Trial
from harness import DEVGUARD, PYTHON, Run, run

HERE = Path(__file__).parent
# A hung job is stopped this much before its check, so that devguard has time to print its stacks.
TIME_FOR_STACKS_S = 10


class UnfitMachine(Exception):
    pass


class Machine:
    def __init__(self, scratch: Path, limit_s: float) -> None:
        try:
            answer = subprocess.run(
                [PYTHON, HERE / "programs/describe_machine.py"], capture_output=True, text=True, timeout=limit_s
            )
        except subprocess.TimeoutExpired:
            raise UnfitMachine(f"the CUDA driver gave no answer in {limit_s:.0f} s") from None
        if answer.returncode != 0:
            raise UnfitMachine(answer.stderr.strip())
        self.facts = json.loads(answer.stdout)
        self.gpus, self.hmm, self.simulated = (self.facts[name] for name in ("gpus", "hmm", "simulated"))
        self.env = {
            "NCCL_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": 1,
            "CUDA_CACHE_PATH": scratch / "cuda",
            "TORCHINDUCTOR_CACHE_DIR": scratch / "inductor",
            "TRITON_CACHE_DIR": scratch / "triton",
        }

    def reason_to_skip(self, *packages: str) -> str:
        """Empty if all of them are installed."""
        missing = {*packages} - {"os", "torch", *self.facts["packages"]}
        return f"needs {min(missing)}" if missing else ""

    def environment(self, command: list, gpus: int) -> dict:
        env = dict(self.env)
        if gpus < self.gpus:
            visible = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(gpus)))
            env["CUDA_VISIBLE_DEVICES"] = ",".join(visible.split(",")[:gpus])
        # The kit's own programs borrow the libraries that came with PyTorch.
        if command[0] != PYTHON:
            folders = [*self.facts["libraries"], os.environ.get("LD_LIBRARY_PATH")]
            env["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        return env

    def run(self, trial: Trial, command: list, gpus: int = 1, env: dict | None = None, wrapper: tuple = ()) -> Run:
        """Runs a job without the shim, and copies what it printed to the check's console."""
        words = [*wrapper, *command]
        print(f"$ {shlex.join(map(str, words))}")
        result = run(*words, cwd=trial.folder, env={**self.environment(command, gpus), **(env or {})})
        if result.status < 0:
            result.status = 128 - result.status
        print(f"{result.stdout}{result.stderr}exit status {result.status}")
        return result

    def watch(self, trial: Trial, command: list, gpus: int = 1, env: dict | None = None, options: tuple = ()) -> Run:
        """Runs a job under devguard, and reads the report."""
        report = trial.folder / "report.json"
        report.unlink(missing_ok=True)
        timeout = max(1, int(trial.seconds_left()) - TIME_FOR_STACKS_S)
        result = self.run(trial, command, gpus, env, (DEVGUARD, "--json", report, "--timeout", timeout, *options, "--"))
        assert report.exists(), result.stderr
        result.report = json.loads(report.read_text())
        return result
