"""The code of the test runners and of the standard library that runs a program's parts."""

from .stacks import Code

PYTEST, PYTEST_TEST = Code("/_pytest/main.py", ("wrap_session",)), Code("/_pytest/runner.py", ("runtestprotocol",))
UNITTEST, UNITTEST_TEST = Code("/unittest/suite.py", ("run",)), Code("/unittest/case.py", ("run",))
THREAD = Code("/threading.py")
CHILD_PROCESS = Code("/multiprocessing/process.py", ("_bootstrap",))
POOL_WORKER = Code("/multiprocessing/pool.py", ("worker",))
EXECUTOR_WORKER = Code("/concurrent/futures/process.py", ("_process_worker",))
