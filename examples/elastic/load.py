"""Sends the shop waves of requests, spread over its replicas, and prints how it copes."""

import argparse
import contextlib
import itertools
import json
import math
import statistics
import time
from concurrent.futures import Future, ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException
from pathlib import Path

TARGETS = Path(__file__).parent / "run" / "targets"


def replicas() -> list[str]:
    found: list[str] = []
    for file in sorted(TARGETS.glob("*.json")):
        with contextlib.suppress(FileNotFoundError):
            found += json.loads(file.read_text())[0]["targets"]
    return found


def buy(address: str) -> float | None:
    """The seconds that it took, or None if it failed."""
    began = time.monotonic()
    try:
        with contextlib.closing(HTTPConnection(address, timeout=5)) as connection:
            connection.request("GET", "/")
            connection.getresponse().read()
    except (OSError, HTTPException):
        return None
    return time.monotonic() - began


def report(rate: int, answered: list[float | None]) -> None:
    times = [seconds for seconds in answered if seconds is not None]
    median = 1000 * statistics.median(times or [0])
    count, failed = len(replicas()), len(answered) - len(times)
    print(f"{rate:4} requests/s  {median:5.0f} ms  {failed:3} failed  {count:2} replicas {'#' * count}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--low", type=int, default=10, help="requests a second between waves")
    parser.add_argument("--high", type=int, default=250, help="requests a second on the crest")
    parser.add_argument("--period", type=float, default=180, help="seconds from one wave to the next")
    options = parser.parse_args()

    turns = itertools.count()
    pending: list[Future[float | None]] = []
    with ThreadPoolExecutor(200) as pool:
        for second in itertools.count():
            wave = math.sin(math.pi * second / options.period) ** 2
            rate, began = max(1, round(options.low + (options.high - options.low) * wave)), time.monotonic()
            for index in range(rate):
                time.sleep(max(0, began + (index + 1) / rate - time.monotonic()))
                # Customers who find a long queue go away.
                if len(pending) < 200 + rate and (addresses := replicas()):
                    pending.append(pool.submit(buy, addresses[next(turns) % len(addresses)]))
            done = {request for request in pending if request.done()}
            pending = [request for request in pending if request not in done]
            report(rate, [request.result() for request in done])


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
