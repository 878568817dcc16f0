"""Runs the chosen parts of the benchmark, and prints their tables. bench/run starts it."""
import socket
import sys
from collections.abc import Callable, Iterable
from statistics import median

import order
import scenarios
import trial
from common import now

# Each figure is that of a peer's best variant. Kills and syncs are those of the first.
PEERS = {"LangGraph": ["langgraph", "langgraph-delta"], "DBOS": ["dbos", "dbos-wal"],
         "Temporal": ["temporal-tuned-lean"], "Restate": ["restate"]}
ROUNDS, JOBS, JOBS_ROUNDS = 600, 50, 20
TRIALS = 5


def table(*rows: Iterable[object]) -> None:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    print(lines[0], "|" + "---|" * (lines[0].count("|") - 1), *lines[1:], "", sep="\n", flush=True)


def loads(jobs: int, rounds: int, beside_own: Callable[[], None] = lambda: None) -> dict[str, trial.Load]:
    """The median trial of abide and of each variant. A slow variant gets fewer trials.

    A machine's speed drifts, so they take turns, and abide has a trial before each of the others'.
    """
    variants = [variant for each in PEERS.values() for variant in each]
    trials: dict[str, list[trial.Load]] = {name: [] for name in ["abide", *variants]}
    spent_s = dict.fromkeys(variants, 0.0)
    for variant in variants * TRIALS:
        if spent_s[variant] < 20:
            beside_own()
            trials["abide"].append(trial.load("abide", jobs, rounds))
            began = now()
            trials[variant].append(trial.load(variant, jobs, rounds))
            spent_s[variant] += now() - began
    return {name: sorted(each, key=lambda load: load.round_ms)[(len(each) - 1) // 2] for name, each in trials.items()}


def peers() -> None:
    floors: list[tuple[float, float]] = []
    one = loads(1, ROUNDS, lambda: floors.append((trial.floor_ms(), trial.floor_ms(is_tuned=True))))
    many = loads(JOBS, JOBS_ROUNDS)
    floor, tuned_floor = (median(each) for each in zip(*floors, strict=True))
    own_round = one["abide"].round_ms
    own = [own_round, 1000 / many["abide"].round_ms, median(scenarios.restart_ms() for _ in range(TRIALS)),
           scenarios.idle_mib(), one["abide"].disk_mb]
    rows, repeats = {"abide": own}, {"abide": "See below"}
    for name, variants in PEERS.items():
        alone = [one[variant] for variant in variants]
        together = min(many[variant].round_ms for variant in variants)
        crashes = [trial.crash(variants[0]) for _ in range(TRIALS)]
        rows[name] = [min(load.round_ms for load in alone), 1000 / together, median(ms for ms, _ in crashes),
                      min(load.idle_mib for load in alone), min(load.disk_mb for load in alone)]
        repeats[name] = f"{sum(repeated for _, repeated in crashes)} of {TRIALS}"

    titles = [(f"One job of {ROUNDS} rounds, ms a round", ".2f"), (f"{JOBS} jobs at once, rounds a second", ",.0f"),
              ("Restart until a pending step runs, ms", ",.0f"), ("Idle memory, MiB", ".0f"),
              (f"Disk after {ROUNDS} rounds, MB", ".1f")]
    lines = []
    for at, (title, form) in enumerate(titles):
        lead = min(row[at] / own[at] if at != 1 else own[at] / row[at] for name, row in rows.items() if name in PEERS)
        lines.append([title, *(format(row[at], form) for row in rows.values()), f"{lead:.1f}×"])
    syncs = (f"{trial.syncs_a_round(peer):.1f}" for peer in ["abide", *(variants[0] for variants in PEERS.values())])
    table(["", *rows, "abide's lead over the best"], *lines, ["Interrupted effects repeated", *repeats.values(), ""],
          ["Syncs a round", *syncs, ""])
    long = trial.load("abide", 1, 10 * ROUNDS)
    print(f"One synced commit takes {floor:.2f} ms, so abide's round takes {own_round / (2 * floor):.2f} times two of "
          f"them. A tuned one takes {tuned_floor:.2f} ms, which gives {own_round / (2 * tuned_floor):.2f}. "
          f"Ten times the rounds take {10 * long.round_ms / own_round:.1f} times the time, and "
          f"{long.disk_mb / own[4]:.1f} times the disk.\n", flush=True)


def http() -> None:
    rounds = {sandbox: scenarios.http_rounds(sandbox, ROUNDS) for sandbox in ("off", "workspace")}
    table(["Sandbox", "ms a round", "Server's CPU ms a round, first third", "Last third"],
          *([f"`{sandbox}`", *(f"{ms:.1f}" for ms in each)] for sandbox, each in rounds.items()))
    print(f"A keeper has {scenarios.keeper_mib():.2f} MiB of private memory, and an idle server "
          f"{scenarios.idle_mib('Anonymous'):.1f} MiB that are not pages of a file. After a visit to five of the "
          f"dashboard's pages it has {scenarios.idle_mib(is_visited=True):.0f} MiB in all.\n", flush=True)


def kills() -> None:
    total, effects, wrong, reviews = scenarios.kills(1000)
    print(f"{total:,} kills, 1,000 of them during a command: {wrong} of {effects:,} effects were repeated or lost, and "
          f"{reviews} needed a review.\n", flush=True)


def idle() -> None:
    readings, usage_ms = scenarios.resting(10_000)
    table(["Paused or waiting jobs", "Memory, MiB", "CPU, ms a second"],
          *([name, f"{mib:.0f}", f"{cpu:.1f}"] for name, (mib, cpu) in readings.items()))
    print(f"With them, the page Usage takes {usage_ms:.0f} ms.\n", flush=True)


def history() -> None:
    few, many = scenarios.history_ms(100), scenarios.history_ms(100_000)
    table(["ms", "100 ended jobs", "100,000", "Ratio"],
          *([name, f"{ms:.1f}", f"{many[name]:.1f}", f"{many[name] / ms:.2f}"] for name, ms in few.items()))


def main() -> None:
    parts = {part.__name__: part for part in (peers, http, kills, idle, history)}
    chosen = sys.argv[1:] or list(parts)
    parts["order"] = order.write
    if unknown := set(chosen) - set(parts):
        sys.exit(f"There is no part {', '.join(unknown)}. The parts are {', '.join(parts)}.")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This needs a network with only loopback: start it with bench/run.")
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
