"""Serves each function of the model as the handler of the same name."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from functools import partial

from watchpot.v1.runner_pb2 import Assignment

import model
from connection import find_server
from worker import Worker


def evaluate(formula: Callable[..., int], assignment: Assignment) -> dict[str, str]:
    known = {name: value for parent in assignment.inputs for name, value in parent.outputs.items()}
    known.update(assignment.params)
    arguments = {name: float(known[name]) for name in inspect.signature(formula).parameters if name in known}
    figure = str(formula(**arguments))
    # While the digest stays the same, children need not run again. A result this small is its own digest.
    return {assignment.handler: figure, "digest": figure}


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    handlers = {name: partial(evaluate, formula) for name, formula in inspect.getmembers(model, inspect.isfunction)}
    asyncio.run(Worker(find_server(), handlers).run())
