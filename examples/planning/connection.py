"""Finds the server as the command line does: in the environment, or else in the data folder."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

# Without the first, gRPC lets channels share a connection. Without the second, it obeys http_proxy.
CHANNEL_OPTIONS = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]


@dataclass(frozen=True)
class Server:
    address: str
    token: str = field(repr=False)

    @property
    def metadata(self) -> tuple[tuple[str, str]]:
        return (("authorization", f"Bearer {self.token}"),)


def find_server() -> Server:
    address = setting("WATCHPOT_SERVER", "address").removeprefix("http://").removesuffix("/")
    return Server(address, setting("WATCHPOT_TOKEN", "token"))


def setting(variable: str, file: str) -> str:
    folder = Path(os.environ.get("WATCHPOT_DATA") or ".watchpot")
    with suppress(OSError):
        return os.environ.get(variable, "").strip() or (folder / file).read_text().strip()
    sys.exit(f"found no server {file} in {folder}; start `watchpot up`, or set {variable}")
