"""usage: train.py FAULT RANK

A training loop on Gloo, in which one rank goes wrong. Each step gathers within a pair of neighbours and then
reduces across the pairs, so the process groups overlap as they do in tensor and data parallelism.
"""

import ctypes
import logging
import os
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

FAULT, FAULTY_RANK = sys.argv[1], int(sys.argv[2])
STEPS, FAULTY_STEP = 6, 3
TIMEOUT = timedelta(minutes=2)  # A busy machine can take long to start the ranks.
TIMEOUT_OF_A_HANG = timedelta(seconds=4)


def save_dump():
    """NCCL's watchdog writes this file by itself. On Gloo the program has to."""
    unfinished = Path(f"unfinished-{dist.get_rank()}")
    with_frames = FAULT == "hang"  # They cost an import of PyTorch's compiler.
    unfinished.write_bytes(torch._C._distributed_c10d._dump_fr_trace(includeStackTraces=with_frames))
    unfinished.rename(f"nccl_trace_rank_{dist.get_rank()}")


def wait_for_dumps(count):
    """A launcher kills its other ranks as soon as one exits, which could be before their own timeouts."""
    give_up = time.monotonic() + TIMEOUT.total_seconds()
    while len(list(Path().glob("nccl_trace_rank_*"))) < count and time.monotonic() < give_up:
        time.sleep(0.1)


def go_wrong():
    match FAULT:
        case "segfault":
            ctypes.string_at(0)
        case "hang":
            time.sleep(TIMEOUT.total_seconds())
        case "out-of-data":
            os._exit(0)  # At once, so that its launcher cannot see a peer's failure first.
        case "slow-upload":
            time.sleep(1)
            logging.error("The upload failed, and will be retried", exc_info=TimeoutError("timed out"))


def train():
    size = dist.get_world_size()
    pair, _ = dist.new_subgroups(2, timeout=TIMEOUT)
    across, _ = dist.new_subgroups_by_enumeration([list(range(n, size, 2)) for n in (0, 1)], timeout=TIMEOUT)
    for step in range(STEPS):
        if step == FAULTY_STEP and FAULT == "hang":
            dist.barrier()
            for group in (pair, across):
                group.set_timeout(TIMEOUT_OF_A_HANG)
        if step == FAULTY_STEP and dist.get_rank() == FAULTY_RANK:
            go_wrong()
        dist.all_gather([torch.empty(8), torch.empty(8)], torch.ones(8), group=pair)
        dist.all_reduce(torch.ones(64), group=across)
        logging.info("step %d loss %.3f", step, 1 / (step + 1))


logging.basicConfig(force=True, level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
dist.init_process_group("gloo", timeout=TIMEOUT)
try:
    train()
finally:
    save_dump()
    if FAULT == "hang":
        wait_for_dumps(dist.get_world_size() - 1)
dist.destroy_process_group()
