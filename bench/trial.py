"""One worker on the common work: abide's engine or a peer, in a fresh folder."""
import json
import os
import queue
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from common import Json, attempt, memory_mib, now, until, wait_for_port

ENV = {"PATH": "/usr/bin:/bin", "DO_NOT_TRACK": "1", "LANGSMITH_TRACING": "false",
       "TEMPORAL_VERSION_CHECK_DISABLED": "1", "RESTATE_DISABLE_TELEMETRY": "true"}


class Trial:
    def __init__(self, peer: str, prefix: Sequence[str] = ()) -> None:
        self.peer, self.prefix, self.folder = peer, prefix, tempfile.TemporaryDirectory(prefix="trial-")
        self.dir = Path(self.folder.name)
        (self.dir / "data").mkdir()
        self.processes: list[subprocess.Popen[bytes]] = []
        self.events: queue.Queue[bytes] = queue.Queue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.stop()
        if failure:
            print((self.dir / "log").read_text()[-3000:], file=sys.stderr)
        self.folder.cleanup()

    def spawn(self, command: Sequence[str | Path], piped: bool = False) -> None:
        with open(self.dir / "log", "ab") as log:
            self.processes.append(subprocess.Popen(
                [*self.prefix, *command], cwd=self.dir, env={**ENV, "HOME": str(self.dir)}, stderr=log,
                stdin=subprocess.PIPE, stdout=subprocess.PIPE if piped else log))

    def start(self) -> float:
        """Starts the peer's server, if it has one, and the worker. Returns when that began."""
        began, tools = now(), Path(os.environ["BENCH_TOOLS"])
        if self.peer.startswith("temporal"):
            tuning = ["--dynamic-config-value", "history.transferProcessorMaxPollRPS=10000"]
            self.spawn([tools / "temporal/bin/temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1",
                        "--db-filename", "data/state.db", "--sqlite-pragma", "journal_mode=WAL",
                        "--sqlite-pragma", "synchronous=FULL",
                        "--dynamic-config-value", "frontend.enableServerVersionCheck=false",
                        *(tuning if "tuned" in self.peer else [])])
            wait_for_port(7233)
        if self.peer == "restate":
            self.spawn([tools / "restate/node_modules/@restatedev/restate-server-linux-x64/bin/restate-server",
                        "--base-dir", "data", "--no-logo", "--log-filter", "warn", "--listen-mode", "tcp",
                        "--bind-ip", "127.0.0.1", "--advertised-host", "127.0.0.1"])
        python = [sys.executable, "-B", str(Path(__file__).with_name("worker.py")), self.peer]
        self.spawn([os.environ["BENCH_WORKER"]] if self.peer == "abide" else python, piped=True)
        self.events = queue.Queue()
        events, lines = self.events, self.processes[-1].stdout

        def read() -> None:
            for line in lines or ():
                events.put(line)
        threading.Thread(target=read, daemon=True).start()
        return began

    def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        while self.processes:
            process = self.processes.pop()
            process.send_signal(how)
            process.wait(70)

    def submit(self, jobs: list[str], rounds: int | None) -> None:
        pipe = self.processes[-1].stdin
        assert pipe
        pipe.write(json.dumps([jobs, rounds]).encode() + b"\n")
        pipe.flush()

    def wait(self, name: str, timeout_s: float = 600) -> Json:
        while (event := json.loads(self.events.get(timeout=timeout_s)))["event"] != name:
            pass
        assert not event.get("error"), event["error"]
        return dict(event)

    def effects(self) -> list[str]:
        return (attempt((self.dir / "effects").read_text) or "").splitlines()

    def disk_at_rest(self) -> int:
        self.stop(signal.SIGTERM)
        for database in self.dir.glob("data/state.db"):
            sqlite3.connect(database).execute("PRAGMA wal_checkpoint(TRUNCATE)").connection.close()
        return sum(file.stat().st_size for file in (self.dir / "data").rglob("*") if file.is_file())


@dataclass
class Load:
    idle_mib: float
    round_ms: float
    disk_mb: float


def load(peer: str, jobs: int, rounds: int) -> Load:
    with Trial(peer) as trial:
        trial.start()
        trial.submit(["warmup"], 1)
        trial.wait("done")
        time.sleep(1)
        idle_mib = sum(memory_mib(process.pid, "Rss") for process in trial.processes)
        trial.submit([f"job{number}" for number in range(jobs)], rounds)
        wall_s = trial.wait("done")["wall"]
        assert len(trial.effects()) == 1 + jobs * rounds
        return Load(idle_mib, 1000 * wall_s / (jobs * rounds), trial.disk_at_rest() / 1e6)


def syncs_a_round(peer: str, rounds: int = 60) -> float:
    """It shows that each of them really syncs."""
    with Trial(peer, ["strace", "-DfqA", "--seccomp-bpf", "-e", "trace=fsync,fdatasync", "-o", "trace"]) as trial:
        trial.start()
        counts = []
        for job, length in [("warmup", 1), ("counted", rounds)]:
            trial.submit([job], length)
            trial.wait("done")
            counts.append((trial.dir / "trace").read_text().count("sync("))
        return (counts[1] - counts[0]) / rounds


def crash(peer: str) -> tuple[float, bool]:
    """Kills everything during a tool call. Returns the ms from the restart to a step, and whether the call repeated."""
    with Trial(peer) as trial:
        trial.start()
        trial.submit(["crash"], 3)
        until(lambda: len(trial.effects()) == 2)
        time.sleep(0.3)
        trial.stop()
        assert len(trial.effects()) == 2, "the kill missed the call"
        began = trial.start()
        if peer.startswith("langgraph"):  # It resumes nothing by itself.
            trial.submit(["crash"], None)
        step_ms = 1000 * (trial.wait("first_step", 60)["t"] - began)
        until(lambda: "crash 2" in trial.effects())
        return step_ms, trial.effects().count("crash 1") > 1


def floor_ms(commits: int = 1200, is_tuned: bool = False) -> float:
    """The mean time of one synced SQLite commit of 4 KB, as a round's time is a mean too.

    A tuned one has the pages and the WAL of abide's store, and the bytes of half a round.
    """
    with tempfile.TemporaryDirectory() as folder:
        database = sqlite3.connect(f"{folder}/db", isolation_level=None)
        block = os.urandom(1500 if is_tuned else 4096)
        tuning = "PRAGMA page_size=2048; PRAGMA wal_autocheckpoint=500;" if is_tuned else ""
        database.executescript(f"{tuning} PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t(b)")
        began = now()
        for _ in range(commits):
            database.execute("INSERT INTO t VALUES (?)", [block])
        return 1000 * (now() - began) / commits
