"""Times `devguard report` on the logs of 1,024 ranks, at several sizes, and measures its peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RANKS = 1024
SITES = 200
CALLS = 1024


def finding(number):
    frames = [
        {"function": f"Block{depth}.forward", "file": f"/job/layers/block{depth}.py", "line": number + 1}
        | {"language": "python", "source": "hidden = self.attention(self.norm(hidden), mask=mask) + hidden"}
        for depth in range(24)
    ]
    words = {"rule": "foreign-pointer", "severity": "error", "message": "scale runs on cuda:0", "hint": "Add a guard."}
    return words | {
        "fingerprint": f"{number:016x}",
        "site": frames[0],
        "stack": frames,
        "culprit": {"stack": frames[:8]},
    }


def write_logs(folder, total_bytes, kind):
    """`stacks` fills the logs with findings that ranks share, `distinct` with unlike ones, `counts` with updates."""
    bodies = [json.dumps(finding(number))[1:] for number in range(SITES)]
    for rank in range(RANKS):
        host = f"node{rank // 8}"
        gpu = {"device": rank % 8, "uuid": f"GPU-{rank:08x}", "work": 1000}
        lines = [
            json.dumps({"type": "process", "schema": 1, "host": host, "pid": rank, "rank": rank, "world_size": RANKS})
        ]
        size = 0
        while size < total_bytes // RANKS:
            id = len(lines)
            body = bodies[id % SITES]
            if kind == "distinct":
                body = body.replace('"fingerprint": "', f'"fingerprint": "{rank}-{id}-')
            # Each file's findings are earlier than the last one's, which is the most work for the merge.
            line = f'{{"type": "finding", "id": {id}, "time": {10**9 - rank * 10**4 + id}, {body}'
            lines.append(f'{{"type": "update", "id": 1, "count": {id}}}' if kind == "counts" and id > 1 else line)
            size += len(lines[-1]) + 1
        lines += [json.dumps({"type": "usage", "calls": 10**6, "launches": 1000, "gpus": [gpu]}), '{"type": "exit"}']
        (folder / f"{rank:04}.jsonl").write_text("\n".join(lines) + "\n")


def write_deadlock(folder):
    """Full histories on two communicators, which one rank has used in the other order at the end."""
    for rank in range(RANKS):
        identity = {"schema": 1, "host": f"node{rank // 8}", "pid": rank}
        log = [{"type": "process", **identity, "time": 1, "rank": rank, "world_size": RANKS}]
        log.append({"type": "usage", "calls": 10**6})
        order = [1, 2] * (CALLS // 2 - 1) + ([2, 1] if rank == 700 else [1, 2])
        calls = [
            {"call": "ncclAllReduce", "member": member, "number": 1 + at // 2, "group": 1 + at, "place": at % 32}
            | {"count": 4, "datatype": 7, "op": 0, "stream": 1}
            for at, member in enumerate(order)
        ]
        seat = {"rank": rank, "size": RANKS, "made": 1 + CALLS // 2, "blocked": True}
        members = [{"member": member, "id": f"c{member}", **seat} for member in (1, 2)]
        places = [{"label": str(n), "site": finding(n)["site"], "stack": finding(n)["stack"]} for n in range(32)]
        history = [
            {"type": "collectives", **identity, "start": 1, "paused": True, "members": members, "calls": calls},
            {"type": "places", "related": places},
        ]
        for suffix, records in (("jsonl", log), ("collectives.jsonl", history)):
            (folder / f"{rank:04}.{suffix}").write_text("".join(json.dumps(record) + "\n" for record in records))


def measure(devguard, folder):
    start = time.perf_counter()
    job = subprocess.Popen([devguard, "report", folder, "--json", folder / "report.json"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(job.pid, 0)
    wall = time.perf_counter() - start
    assert os.waitstatus_to_exitcode(status) == 66
    assert f'"processes": {RANKS},' in (folder / "report.json").read_text()
    return wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main():
    print("logs of           MB  wall s   CPU s  peak MB")
    for kind, megabytes in (("stacks", 250), ("stacks", 500), ("stacks", 1000), ("distinct", 1000), ("counts", 1000)):
        with tempfile.TemporaryDirectory() as folder:
            write_logs(Path(folder), megabytes * 10**6, kind)
            wall, cpu, peak = measure(sys.argv[1], Path(folder))
        print(f"{kind:14} {megabytes:5} {wall:7.2f} {cpu:7.2f} {peak:8.0f}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        write_deadlock(Path(folder))
        megabytes = sum(path.stat().st_size for path in Path(folder).iterdir()) // 10**6
        wall, cpu, peak = measure(sys.argv[1], Path(folder))
    print(f"{'a deadlock':14} {megabytes:5} {wall:7.2f} {cpu:7.2f} {peak:8.0f}")


if __name__ == "__main__":
    main()
