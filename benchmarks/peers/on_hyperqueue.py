"""HyperQueue's embedded server and worker. They store nothing, and every task is the process `true`.

Usage: on_hyperqueue.py WORKLOAD SLOTS, with the parents of each task in graph.json.
"""

import json
import os
import sys
import time
from pathlib import Path

from hyperqueue import Job
from hyperqueue.cluster import LocalCluster, WorkerConfig
from hyperqueue.task.task import Task


def main(_workload: str, slots: str) -> None:
    parents: list[list[int]] = json.loads(Path("graph.json").read_text())
    warm_up, job = Job(), Job()
    warm_up.program(["true"], stdout=None, stderr=None)
    tasks: list[Task] = []
    for own in parents:
        tasks.append(job.program(["true"], deps=[tasks[parent] for parent in own], stdout=None, stderr=None))

    # Its client looks for the end of a job only once a second. A last task that opens a pipe tells at once.
    end = Path("end").absolute()
    os.mkfifo(end)
    leaves = [tasks[task] for task in set(range(len(tasks))).difference(*parents)]
    job.program(["cp", os.devnull, str(end)], deps=leaves, stdout=None, stderr=None)

    with LocalCluster(worker_config=WorkerConfig(cores=int(slots))) as cluster:
        client = cluster.client()
        client.wait_for_jobs([client.submit(warm_up)])
        began = time.perf_counter()
        submitted = client.submit(job)
        end.read_bytes()
        seconds = time.perf_counter() - began
        client.wait_for_jobs([submitted])
        print(seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
