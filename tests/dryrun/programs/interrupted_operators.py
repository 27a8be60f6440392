"""A signal handler's exception reaches the job, also from inside a kernel that the dry run computes in Python."""

import signal

import torch


class Alarm(Exception):
    pass


def interrupt(*_):
    global has_rung
    has_rung = True
    raise Alarm


values, lost = torch.ones(400, device="cuda"), 0
torch.dropout(values, 0.5, True)
signal.signal(signal.SIGALRM, interrupt)
for _ in range(len(values)):
    has_rung = False
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.001)
        while not has_rung:
            torch.dropout(values, 0.5, True)
        lost += 1
    except Alarm:
        pass
print("lost", lost, "of", int(values.sum()))
