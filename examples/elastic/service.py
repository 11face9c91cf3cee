"""One replica of a shop. It has one till, which takes 20 ms for a request, so it can serve 50 a second.

The till sleeps instead of computing, so that more replicas help even on a small machine.
"""

import json
import os
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TARGETS = Path(__file__).parent / "run" / "targets"

till = threading.Lock()
counters = {"shop_busy_seconds_total": 0.0, "shop_response_seconds_total": 0.0, "shop_requests_total": 0.0}


def sell() -> str:
    arrived = time.monotonic()
    with till:
        began = time.monotonic()
        time.sleep(0.02)
        counters["shop_busy_seconds_total"] += time.monotonic() - began
        counters["shop_response_seconds_total"] += time.monotonic() - arrived
        counters["shop_requests_total"] += 1
    return "sold\n"


def metrics() -> str:
    return "".join(f"{name} {value}\n" for name, value in counters.items())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = metrics() if self.path == "/metrics" else sell()
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256
    # Closing it waits for the requests in progress.
    daemon_threads = False


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        # Prometheus and the load generator both find the replicas in this folder.
        TARGETS.mkdir(parents=True, exist_ok=True)
        draft = TARGETS / os.environ["WATCHPOT_INDEX"]
        draft.write_text(json.dumps([{"targets": [f"127.0.0.1:{server.server_port}"]}]))
        target = draft.rename(draft.with_suffix(".json"))
        signal.sigwait([signal.SIGTERM])
        target.unlink()
        # Requests that have chosen this replica already are still answered.
        time.sleep(0.5)
        server.shutdown()


if __name__ == "__main__":
    main()
