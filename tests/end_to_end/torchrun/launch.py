"""usage: launch.py LAUNCHERS RANKS_EACH SCRIPT [ARGUMENT]...

Runs one job under several torchrun launchers, each as in a pod of its own, with its output in `worker-N.log`.
The launchers and their ranks are forks of this process, because each import of PyTorch takes a CPU second.
"""

import os
import runpy
import signal
import socket
import subprocess
import sys
from pathlib import Path

from quick_torch import torch
from torch.distributed.elastic.multiprocessing.subprocess_handler import SubprocessHandler
from torch.distributed.run import main as torchrun

launchers, ranks_each, *script = sys.argv[1:]
listener = socket.create_server(("127.0.0.1", 0))
host, port = listener.getsockname()


def fork_rank(_handler, command, environment):
    return subprocess.Popen(command, start_new_session=True, preexec_fn=lambda: run_rank(environment))


def run_rank(environment):
    """Does what `python -u SCRIPT` would, and never returns."""
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    os.environ.update(environment)
    sys.argv = script
    try:
        runpy.run_path(script[0], run_name="__main__")
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


def launch(number):
    with Path(f"worker-{number}.log").open("w") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    if number == 0:
        # torchrun's own store would listen on every address. It shares one that is already on its port.
        _store = torch.distributed.TCPStore(
            host, port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach()
        )
    listener.close()
    size = [f"--nnodes={launchers}", f"--nproc-per-node={ranks_each}"]
    torchrun([*size, f"--node-rank={number}", f"--master-addr={host}", f"--master-port={port}", *script])


SubprocessHandler._popen = fork_rank
for number in range(int(launchers)):
    if os.fork() == 0:
        launch(number)
        sys.exit()
listener.close()
for _ in range(int(launchers)):
    os.wait()
