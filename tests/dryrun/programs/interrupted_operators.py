"""A signal handler's exception reaches the job, also from inside a kernel that the dry run computes in Python."""

import signal

import torch


class Alarm(RuntimeError):
    """The dry run tries again in another way after such an error of a CPU kernel."""


def interrupt(*_):
    global has_rung
    has_rung = True
    raise Alarm


values, lost = torch.ones(400, device="cuda"), 0
narrow = values.bfloat16()


def work():
    torch.dropout(values, 0.5, True)
    torch.rand_like(narrow)
    values + values


work()
signal.signal(signal.SIGALRM, interrupt)
for _ in range(len(values)):
    has_rung = False
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.001)
        while not has_rung:
            work()
        lost += 1
    except Alarm:
        pass
print("lost", lost, "of", int(values.sum()))
