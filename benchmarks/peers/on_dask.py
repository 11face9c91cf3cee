"""Dask's distributed scheduler with one worker process. It stores nothing.

Usage: on_dask.py WORKLOAD SLOTS, with the parents of each task in graph.json.
"""

import json
import logging
import subprocess
import sys
import time
from pathlib import Path

import dask.config
from distributed import Client, wait

# What only a cluster of many workers, or a person watching it, would need.
LEAN = {
    "distributed.admin.low-level-log-length": 0,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.worker-saturation": "inf",
    "distributed.worker.profile.enabled": False,
}


def noop(*_parents: None) -> None:
    pass


def spawn(*_parents: None) -> None:
    subprocess.check_call(["true"])


def main(workload: str, slots: str) -> None:
    parents: list[list[int]] = json.loads(Path("graph.json").read_text())
    # More threads than one only contend for the interpreter, unless they wait for processes.
    work, threads = (spawn, int(slots)) if workload == "shell" else (noop, 1)
    graph = {("task", task): (work, *[("task", parent) for parent in own]) for task, own in enumerate(parents)}
    leaves = [("task", task) for task in set(range(len(parents))).difference(*parents)]

    dask.config.set(LEAN)
    with Client(n_workers=1, threads_per_worker=threads, memory_limit=0, silence_logs=logging.ERROR) as client:
        client.submit(noop).result()
        began = time.perf_counter()
        results = client.get(graph, leaves, sync=False)
        wait(results)
        seconds = time.perf_counter() - began
        # This raises the error of any task that failed.
        client.gather(results)
        print(seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
