"""Writes crates/abide/busy.ld, which has the linker put together the code that every server runs.

The kernel maps a program's code 64 KiB at a time, so a function that runs brings its neighbours into memory.
"""
import itertools
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from common import until
from scenarios import pages
from server import Server

SCRIPT = Path(__file__).parents[1] / "crates/abide/busy.ld"
# The idle code that one pattern may bring along. With less, the list is longer and goes stale sooner.
SLACK_BYTES = 3000


class Function(NamedTuple):
    name: str
    size_bytes: int
    ran: bool


def functions_that_run(is_visited: bool) -> set[str]:
    """In a first start, a job with a command, and a restart."""
    script = "echo >> effects; sleep 2; echo done"
    with tempfile.TemporaryDirectory() as folder, Server(lambda _, step: None if step else script) as server:
        traced = ["valgrind", "--tool=callgrind", "--demangle=no", "--compress-strings=no",
                  f"--callgrind-out-file={folder}/%p"]
        server.start(traced)
        server.finish(server.submit("first"))
        server.shut_down()
        # Under valgrind a server cannot start a keeper, but it can take the result of one.
        server.start()
        job = server.submit("second")
        until(server.effects)
        server.kill()
        server.start(traced)
        server.finish(job)
        for path in pages(job).values() if is_visited else ():
            server.request(path)
        server.shut_down()
        traces = (trace.read_text() for trace in Path(folder).iterdir())
        return {name for trace in traces for name in re.findall(r"^fn=([^'\n]+)", trace, re.MULTILINE)}


def prefixes(functions: list[Function], length: int) -> Iterator[str]:
    """The shortest that cover what ran. The functions are sorted, and agree in so many characters."""
    if not any(function.ran for function in functions):
        return
    idle_bytes = sum(function.size_bytes for function in functions if not function.ran)
    if idle_bytes <= SLACK_BYTES or functions[0].name == functions[-1].name:
        yield functions[0].name[:length]
        return
    for _, group in itertools.groupby(functions, lambda function: function.name[length:length + 1]):
        yield from prefixes(list(group), length + 1)


def write() -> None:
    listed = subprocess.run(["nm", "-S", os.environ["BENCH_ABIDE"]], capture_output=True, text=True, check=True).stdout
    symbols, lists = re.findall(r"^\w+ (\w+) [tT] (\S+)$", listed, re.MULTILINE), ""
    # What only the dashboard runs comes second, where a server that nobody visits does not map it.
    for ran in functions_that_run(is_visited=False), functions_that_run(is_visited=True):
        # The hash at a name's end changes with every release.
        functions = (Function(re.sub(r"(17h)[0-9a-f]{16}E.*", r"\1", name), int(size, 16), name in ran)
                     for size, name in symbols)
        chosen = tuple(prefixes(sorted(functions), 0))
        symbols = [(size, name) for size, name in symbols if not name.startswith(chosen)]
        lists += "*(\n" + "".join(f".text.{prefix}*\n" for prefix in chosen) + ")\n"
    SCRIPT.write_text("/* Written by `bench/run order`. */\n"
                      f"SECTIONS {{ .text.busy : {{\n*(.text.unlikely.*)\n{lists}}} }} INSERT BEFORE .text;\n")
