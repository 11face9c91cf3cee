"""Runs handlers for a Watchpot server, as docs/api.md describes under "Workers". It knows nothing of the model."""

import asyncio
import logging
import os
import secrets
import signal
import socket
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial

import grpc
from grpc import StatusCode
from watchpot.v1.instance_pb2 import OUTCOME_FAILED, OUTCOME_INTERRUPTED, OUTCOME_SUCCEEDED, AttemptId, Outcome
from watchpot.v1.runner_pb2 import (
    Assignment,
    ConnectRequest,
    ConnectResponse,
    ReadInputsRequest,
    Registration,
    Report,
    Welcome,
)
from watchpot.v1.runner_pb2_grpc import RunnerServiceStub

from connection import CHANNEL_OPTIONS, Server

# Returns the attempt's outputs. It runs on a thread, which can't be killed: stopping the attempt only drops its
# result. A handler with side effects needs a process of its own.
Handler = Callable[[Assignment], Mapping[str, str]]
Stream = grpc.aio.StreamStreamCall[ConnectRequest, ConnectResponse]

SLOTS = 4
SILENCE_SECONDS = 6
PAUSE_SECONDS = 0.5
LEASE_MARGIN_SECONDS = 2
# A connection that breaks in mid-stream may surface under any of these.
TRANSIENT = {StatusCode.UNAVAILABLE, StatusCode.UNKNOWN, StatusCode.INTERNAL, StatusCode.CANCELLED}

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, server: Server, handlers: Mapping[str, Handler]) -> None:
        self.server = server
        self.handlers = handlers
        self.name = f"{socket.gethostname()}-{os.getpid()}"
        self.session = secrets.randbits(64)
        # Both are keyed by the serialized AttemptId, as messages can't be hashed.
        self.running: dict[bytes, asyncio.Task[Report]] = {}
        self.unacknowledged: dict[bytes, Report] = {}
        self.outbox: asyncio.Queue[ConnectRequest] = asyncio.Queue()
        self.lease_end = 0.0
        self.is_connected = False
        self.is_draining = False

    async def run(self) -> None:
        """Works until TERM or Ctrl-C has drained it, or the server refuses it."""
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self.drain)
        log.info("connecting to %s", self.server.address)
        guard = asyncio.create_task(self.guard_lease())
        while not self.may_leave():
            try:
                await self.converse()
                break
            except grpc.aio.AioRpcError as error:
                if error.code() not in TRANSIENT:
                    sys.exit(f"the server refused the worker: {error.details()}")
            except (TimeoutError, EOFError):
                pass
            if self.is_connected:
                log.warning("lost the server; trying again")
            self.is_connected = False
            await asyncio.sleep(PAUSE_SECONDS)
        guard.cancel()

    def drain(self) -> None:
        log.info("draining")
        self.is_draining = True
        self.outbox.put_nowait(ConnectRequest(drain=True))

    def may_leave(self) -> bool:
        """Whether, with no server to say `drained`, there is nothing to hand in or nobody who would take it."""
        return self.is_draining and not (self.held() and self.has_lease())

    def held(self) -> list[AttemptId]:
        return [AttemptId.FromString(key) for key in (*self.running, *self.unacknowledged)]

    def has_lease(self) -> bool:
        return time.monotonic() < self.lease_end - LEASE_MARGIN_SECONDS

    async def guard_lease(self) -> None:
        while True:
            await asyncio.sleep(PAUSE_SECONDS)
            if not self.has_lease():
                for task in self.running.values():
                    task.cancel()

    async def converse(self) -> None:
        """Holds one stream. Returns once drained, and raises if it breaks or falls silent."""
        async with grpc.aio.insecure_channel(self.server.address, CHANNEL_OPTIONS) as channel:
            stream: Stream = RunnerServiceStub(channel).Connect(metadata=self.server.metadata)
            welcome = (await receive(stream)).welcome
            self.register()
            chores = [asyncio.create_task(self.send(stream)), asyncio.create_task(self.beat(welcome))]
            try:
                while not (response := await receive(stream)).drained:
                    self.obey(response, welcome)
            finally:
                for chore in chores:
                    chore.cancel()
                # A failed write says nothing that the read did not.
                await asyncio.gather(*chores, return_exceptions=True)

    def register(self) -> None:
        """Starts a new outbox, with all that the last stream may not have delivered."""
        registration = Registration(
            name=self.name, session=self.session, slots=SLOTS, handlers=self.handlers, attempts=self.held()
        )
        self.outbox = asyncio.Queue()
        self.outbox.put_nowait(ConnectRequest(registration=registration, heartbeat=now_ms(), drain=self.is_draining))
        for report in self.unacknowledged.values():
            self.outbox.put_nowait(ConnectRequest(reports=[report]))

    async def send(self, stream: Stream) -> None:
        while True:
            await stream.write(await self.outbox.get())

    async def beat(self, welcome: Welcome) -> None:
        while True:
            await asyncio.sleep(welcome.heartbeat_interval.ToTimedelta().total_seconds())
            self.outbox.put_nowait(ConnectRequest(heartbeat=now_ms()))

    def obey(self, response: ConnectResponse, welcome: Welcome) -> None:
        if response.heartbeat:
            # A heartbeat's number is the time at which it was sent.
            self.lease_end = (response.heartbeat + welcome.lease.ToMilliseconds()) / 1000
            if not self.is_connected:
                log.info("connected as %s", self.name)
            self.is_connected = True
        for attempt in response.acknowledged:
            self.unacknowledged.pop(attempt.SerializeToString(), None)
        for assignment in response.assignments:
            task = asyncio.create_task(self.attempt(assignment))
            task.add_done_callback(partial(self.report, assignment))
            self.running[assignment.attempt.SerializeToString()] = task
        for attempt in response.stop:
            if stopped := self.running.get(attempt.SerializeToString()):
                stopped.cancel()

    async def attempt(self, assignment: Assignment) -> Report:
        try:
            if assignment.fetch_inputs:
                await self.fetch_inputs(assignment)
            outputs = await asyncio.to_thread(self.handlers[assignment.handler], assignment)
            return Report(outcome=OUTCOME_SUCCEEDED, outputs=outputs)
        except Exception as error:
            is_cut_off = isinstance(error, grpc.aio.AioRpcError) and error.code() in TRANSIENT
            return Report(outcome=OUTCOME_INTERRUPTED if is_cut_off else OUTCOME_FAILED, error=str(error))

    async def fetch_inputs(self, assignment: Assignment) -> None:
        # On a connection of its own, so that it can't hold up heartbeats.
        async with grpc.aio.insecure_channel(self.server.address, CHANNEL_OPTIONS) as channel:
            request = ReadInputsRequest(attempt=assignment.attempt)
            async for page in RunnerServiceStub(channel).ReadInputs(request, metadata=self.server.metadata):
                assignment.inputs.extend(page.inputs)

    def report(self, assignment: Assignment, task: asyncio.Task[Report]) -> None:
        report = Report(outcome=OUTCOME_INTERRUPTED) if task.cancelled() else task.result()
        report.attempt.CopyFrom(assignment.attempt)
        key = assignment.attempt.SerializeToString()
        del self.running[key]
        self.unacknowledged[key] = report
        self.outbox.put_nowait(ConnectRequest(reports=[report]))
        outcome = Outcome.Name(report.outcome).removeprefix("OUTCOME_").lower()
        log.info("%s in %s: %s", assignment.task, assignment.scenario, report.error or outcome)


async def receive(stream: Stream) -> ConnectResponse:
    async with asyncio.timeout(SILENCE_SECONDS):
        response = await stream.read()
    if not isinstance(response, ConnectResponse):
        raise EOFError
    return response


def now_ms() -> int:
    return time.monotonic_ns() // 1_000_000
