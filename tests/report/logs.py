"""Writes logs as the shim would, and reads them back through `devguard report`."""

import json

from harness import DEVGUARD, run


def frame(file="/job/train.py", line=7, function="train", **more):
    return {"function": function, "file": file, "line": line, "language": "python", "source": "x + y", **more}


def finding(id=1, rule="foreign-pointer", severity="error", line=7, time=100, file="/job/train.py", **more):
    site = frame(file, line)
    return {
        "type": "finding",
        "id": id,
        "time": time,
        "rule": rule,
        "severity": severity,
        "message": f"{rule} happened",
        "hint": "change it",
        "site": {key: site[key] for key in ("file", "line", "function", "source")},
        "stack": [site, frame("/job/main.py", 3, "<module>")],
        "fingerprint": f"{rule}-{file}-{line}",
        **more,
    }


def mismatch(**more):
    return finding(rule="tensor-device-mismatch", severity="note", **more)


def usage(*gpus, calls=10, launches=2):
    """Each GPU is (ordinal, name, work), with "nccl" added if a communicator is on it."""
    rows = [{"device": g[0], "uuid": f"GPU-{g[1]}", "work": g[2], "communicator": "nccl" in g} for g in gpus]
    return {"type": "usage", "calls": calls, "launches": launches, "gpus": rows}


def context(device, name, line=7):
    return {**finding(rule="stray-context", line=line), "type": "context", "device": device, "uuid": f"GPU-{name}"}


def write_log(folder, *records, rank=None, world=2, host="node1", exited=True, **more):
    folder.mkdir(exist_ok=True)
    pid = 100 + len(list(folder.iterdir()))
    head = {"type": "process", "schema": 1, "time": pid, "host": host, "pid": pid, "cwd": "/job", **more}
    if rank is not None:
        head.update(rank=rank, local_rank=rank % 8, world_size=world)
    path = folder / f"{host}-{pid}-1.jsonl"
    path.write_text("".join(json.dumps(r) + "\n" for r in [head, *records, *([{"type": "exit"}] if exited else [])]))
    return path


def report(scratch, *words, **settings):
    """Runs `devguard report`, and reads its JSON if it wrote any."""
    path = scratch / "report.json"
    path.unlink(missing_ok=True)
    result = run(DEVGUARD, "report", "--json", path, *words, cwd=scratch, **settings)
    result.report = json.loads(path.read_text()) if path.exists() else None
    return result


HOSTILE = '</pre><script>alert(1)</script> ]]> & "q" `c` [a](b) {0} | %0A \x1b[31m \x00 \u202e \n::error::x'


def write_hostile_job(folder):
    """A job in which every piece of text is markup in some format."""
    place = {"file": f"/job/{HOSTILE}.py", "line": 3, "function": HOSTILE, "source": "::stop-commands::" + HOSTILE}
    thing = {"name": HOSTILE, "device": HOSTILE, "type": HOSTILE, "origin": place, "culprit": True}
    texts = dict.fromkeys(("message", "hint", "call", "argument", "device"), HOSTILE)
    parts = {"site": place, "stack": [{**place, "language": "python"}], "culprit": thing, "operands": [thing]}
    parts.update(related=[{"label": HOSTILE, "site": place}], details=[HOSTILE])
    for rank in range(2):
        records = [finding(**texts, **parts), usage((0, HOSTILE, 1)), {"type": "notice", "text": HOSTILE}]
        write_log(folder, *records, rank=rank)
    return folder
