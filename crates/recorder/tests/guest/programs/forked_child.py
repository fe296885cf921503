import contextlib
import multiprocessing
import subprocess
import sys

from probe import allocate, recorder


def work():
    recorder.InitializeInjection()
    # Its child ends in _exit too.
    with contextlib.suppress(FileNotFoundError):
        subprocess.run(["/no/such/program"], check=False)
    allocate()
    sys.exit(3)


child = multiprocessing.get_context("fork").Process(target=work)
child.start()
child.join()
assert child.exitcode == 3
