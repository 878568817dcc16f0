"""What is measured on the real server. Its model is scripted."""
import os
import queue
import random
import sqlite3
import statistics
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import cpu_s, memory_mib, now, until
from server import Server

OUTPUT = "head -c 1536 /dev/urandom | base64 -w0"


def pages(job: str) -> dict[str, str]:
    return {"Live": "/", "Ended jobs": "/?show=ended", "Inbox": "/inbox", "Job": f"/jobs/{job}", "Usage": "/usage"}


def timed_s(action: Callable[..., object], *arguments: object) -> float:
    began = now()
    action(*arguments)
    return now() - began


def idle_mib(field: str = "Rss", is_visited: bool = False) -> float:
    with Server(lambda _, step: None if step else OUTPUT) as server:
        server.start()
        job = server.finish(server.submit("warmup"))["id"]
        for path in pages(job).values() if is_visited else ():
            server.request(path)
        time.sleep(1)
        return memory_mib(server.pid, field)


def restart_ms() -> float:
    """From starting the process until the model gets the request that a kill -9 had cut off."""
    asked: queue.Queue[float] = queue.Queue()

    def script(_: str, step: int) -> str | None:
        if step == 0:
            return OUTPUT
        asked.put(now())
        time.sleep(1)
        return None

    with Server(script) as server:
        server.start()
        server.submit("crash")
        asked.get(timeout=60)
        server.kill()
        began = server.spawn()
        return 1000 * (asked.get(timeout=60) - began)


def http_rounds(sandbox: str, rounds: int = 600) -> tuple[float, float, float]:
    """The ms of a round, and the server's CPU ms a round in the first third of the job and in the last."""
    marks: list[tuple[float, float]] = []

    def script(_: str, step: int) -> str | None:
        if step % (rounds // 3) == 0:
            marks.append((now(), cpu_s(server.pid)))
        return f"echo {step} >> effects; {OUTPUT}" if step < rounds else None

    with Server(script, sandbox) as server:
        server.start()
        job = server.finish(server.submit("long"))
        assert len(server.effects()) == rounds and not job.get("sandbox_missing"), job
    first, last = (3000 * (marks[third + 1][1] - marks[third][1]) / rounds for third in (0, 2))
    return 1000 * (marks[3][0] - marks[0][0]) / rounds, first, last


def kills(count: int, jobs: int = 4) -> tuple[int, int, int, int]:
    """Kills the server at random until so many kills have met a command.

    Returns all kills, the effects, those that were repeated or lost, and the reviews.
    """
    dice, over = random.Random(1), threading.Event()

    def script(task: str, step: int) -> str | None:
        command = f"echo {task}.{step} >> effects; sleep 0.0{step % 7}; echo {task}.{step} | tee -a ends"
        return None if over.is_set() else command

    with Server(script) as server:
        server.start()
        ids = [server.submit(str(number)) for number in range(jobs)]
        effects, ends, total = server.project / "effects", server.project / "ends", 0
        effects.touch()
        ends.touch()

        def await_effect() -> None:
            before = effects.stat().st_size
            until(lambda: effects.stat().st_size > before, gap_s=0.001)

        while count:
            # One command has just begun, and the other jobs are at any point of their rounds.
            await_effect()
            time.sleep(dice.uniform(0, 0.03))
            begun = effects.stat().st_size
            server.kill()
            count, total = count - (begun > ends.stat().st_size), total + 1
            server.spawn()
        over.set()
        until((server.home / "server.json").exists)
        steps = [server.finish(job)["steps"] for job in ids]
        due = Counter(f"{job}.{step}" for job in range(jobs) for step in range(steps[job]))
        done = Counter(server.effects())
        store = sqlite3.connect(server.home / "abide.db")
        reviews = store.execute("SELECT count(*) FROM events WHERE instr(record, '\"call_uncertain\"')").fetchone()[0]
        return total, done.total(), ((done - due) + (due - done)).total(), reviews


def keeper_mib() -> float:
    """Of one keeper beside another. The pages of code that a lone keeper reads would count as its own."""
    with Server(lambda _, step: None if step else f"{OUTPUT}; echo >> effects; sleep 2", "off") as server:
        server.start()
        job, other = server.submit("kept"), server.submit("other")
        until(lambda: len(server.effects()) == 2)
        claim = next((server.home / "run" / job).glob("*/claim"))
        pid = int("".join(filter(str.isdigit, claim.read_text().rsplit('"pid"', 1)[1])))
        assert Path(f"/proc/{pid}/comm").read_text() == "keeper\n"
        private = memory_mib(pid, "Private_Clean", "Private_Dirty")
        server.finish(job)
        server.finish(other)
        return private


def resting(count: int, quiet_s: float = 20) -> tuple[dict[str, tuple[float, float]], float]:
    """The server's MiB and its CPU ms a second, and then the ms of the page Usage.

    Half of the jobs are paused, and half wait for a usage limit.
    """
    def reading() -> tuple[float, float]:
        time.sleep(2)
        before = cpu_s(server.pid)
        time.sleep(quiet_s)
        return memory_mib(server.pid, "Rss"), 1000 * (cpu_s(server.pid) - before) / quiet_s

    def add(number: int) -> None:
        job = server.submit("limited")
        until(lambda: server.api(f"/jobs/{job}")["status"] == "waiting")
        if number % 2:
            server.api(f"/jobs/{job}/pause", {"plan": False})

    with Server(lambda task, _: 429 if task == "limited" else None) as server:
        server.start()
        server.finish(server.submit("warmup"))
        readings = {"With none": reading()}
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(add, range(count)))
        readings[f"With {count:,}"] = reading()
        server.kill()
        took_s = server.start()
        readings[f"After a restart, which took {took_s:.1f} s"] = reading()
        return readings, 1000 * statistics.median(timed_s(server.request, "/usage") for _ in range(15))


def copy_job(store: Path, copies: int) -> None:
    """Copies the one job of a store, with its log, under new ids. Their bills are of three agents, over 30 days."""
    with sqlite3.connect(store) as database:
        [job] = database.execute("SELECT id FROM jobs").fetchone()
        database.execute("CREATE TEMP TABLE copies (n, id)")
        database.executemany("INSERT INTO copies VALUES (?, ?)", ((2 + n, f"{n:012}") for n in range(copies)))
        for table, changed in [("jobs", {"n": "c.n", "id": "c.id", "root": "c.id"}),
                               ("job_heads", {"job": "c.n", "head": f"replace(head, '{job}', c.id)"}),
                               ("events", {"n": "NULL", "job": "c.n"}),
                               ("bills", {"job": "c.n", "day": "day - c.n / 3 % 30", "agent": "'agent' || (c.n % 3)"})]:
            columns = [changed.get(row[1], f"t.{row[1]}") for row in database.execute(f"PRAGMA table_info({table})")]
            database.execute(f"INSERT INTO {table} SELECT {', '.join(columns)} FROM copies c CROSS JOIN {table} t")
        database.execute("DELETE FROM bill_sums")
        database.execute("""INSERT INTO bill_sums SELECT day, agent, model, count(*), sum(no_price), sum(estimated),
                            sum(tokens), sum(cost) FROM bills GROUP BY 1, 2, 3""")
    database.close()
    os.sync()


def history_ms(ended: int, runs: int = 15) -> dict[str, float]:
    """Medians, with so many ended jobs. Each page is opened on a server that has just started."""
    with Server(lambda *_: None) as server:
        server.start()
        job = server.finish(server.submit("ended"))["id"]
        server.kill()
        copy_job(server.home / "abide.db", ended - 1)
        ls = [os.environ["BENCH_ABIDE"], "ls"]
        times: dict[str, list[float]] = {}
        for _ in range(runs):
            times.setdefault("Start-up", []).append(server.start())
            listed = timed_s(lambda: subprocess.run(ls, env=server.env, capture_output=True, check=True))
            times.setdefault("`abide ls`", []).append(listed)
            for name, path in pages(job).items():
                times.setdefault(f"The page {name}", []).append(timed_s(server.request, path))
            server.kill()
        return {name: 1000 * statistics.median(each) for name, each in times.items()}
