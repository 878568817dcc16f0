"""Waiting, and reading what a process uses."""
import os
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Json = dict[str, Any]
now = time.monotonic  # On Linux, one clock for all processes.


def attempt(action: Callable[[], T]) -> T | None:
    try:
        return action()
    except OSError:
        return None


def until(condition: Callable[[], object], timeout_s: float = 120, gap_s: float = 0.01) -> None:
    deadline = now() + timeout_s
    while not condition():
        if now() > deadline:
            raise TimeoutError
        time.sleep(gap_s)


def wait_for_port(port: int) -> None:
    until(lambda: attempt(lambda: socket.create_connection(("127.0.0.1", port))))


def memory_mib(pid: int, *fields: str) -> float:
    lines = (line.split() for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines())
    return sum(int(line[1]) for line in lines if line[0].rstrip(":") in fields) / 1024


def cpu_s(pid: int) -> float:
    ticks = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
