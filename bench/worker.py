"""The agent loop on each peer. Its folder is the trial's, and each line on stdin is `[jobs, rounds]` to run at once.

Variants: -delta uses LangGraph's beta DeltaChannel; -wal switches DBOS's file to WAL; -lean passes Temporal's model
activity only the last message; -tuned lifts the Temporal server's limit on polls of its task queue.
"""
import asyncio
import base64
import json
import os
import random
import sqlite3
import sys
import threading
import time
import urllib.request
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, TypedDict

from common import Json, attempt, now, until, wait_for_port

# Takes a job and its rounds, or None to resume it. Returns the number of messages in its history.
Run = Callable[[str, int | None], int]

PROMPT = {"role": "user", "content": "go"}
# Temporal retries an interrupted activity only after this.
STEP_TIMEOUT = timedelta(seconds=10)
first_step = threading.Lock()


def emit(event: str, **fields: object) -> None:
    os.write(1, (json.dumps({"event": event, "t": now(), **fields}) + "\n").encode())


def note_step() -> None:
    if first_step.acquire(blocking=False):
        emit("first_step")


def model(job: str, i: int, history: list[Json]) -> Json:
    note_step()
    call = {"id": f"call{i}", "name": "append", "args": {"job": job, "i": i}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


def tool(call: Json) -> Json:
    note_step()
    job, i = call["args"]["job"], call["args"]["i"]
    with open("effects", "a") as effects:
        effects.write(f"{job} {i}\n")
    if job == "crash" and i == 1:
        time.sleep(1)
    return {"role": "tool", "tool_call_id": call["id"], "content": base64.b64encode(random.randbytes(1536)).decode()}


def background_loop() -> Callable[[Coroutine[Any, Any, Any]], Future[Any]]:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return lambda coroutine: asyncio.run_coroutine_threadsafe(coroutine, loop)


def langgraph_peer(peer: str) -> Run:
    from langgraph.channels.delta import DeltaChannel
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph
    from langgraph.graph.message import _messages_delta_reducer, add_messages

    reducer = DeltaChannel(_messages_delta_reducer) if peer.endswith("delta") else add_messages

    class State(TypedDict):
        messages: Annotated[list[Any], reducer]
        job: str
        rounds: int

    builder = StateGraph(State)
    builder.add_node("model", lambda s: {"messages": [model(s["job"], len(s["messages"]) // 2, s["messages"])]})
    builder.add_node("tool", lambda s: {"messages": [tool(s["messages"][-1].tool_calls[0])]})
    builder.add_edge(START, "model")
    builder.add_edge("model", "tool")
    builder.add_conditional_edges("tool", lambda s: END if len(s["messages"]) // 2 >= s["rounds"] else "model")
    saver = SqliteSaver(sqlite3.connect("data/state.db", check_same_thread=False))
    saver.setup()
    graph = builder.compile(checkpointer=saver)

    def run(job: str, rounds: int | None) -> int:
        start = rounds and {"messages": [PROMPT], "job": job, "rounds": rounds}
        return len(graph.invoke(start, {"configurable": {"thread_id": job}}, durability="sync")["messages"])
    return run


def dbos_peer(peer: str) -> Run:
    from dbos import DBOS, SetWorkflowID

    if peer.endswith("wal"):
        sqlite3.connect("data/state.db").execute("PRAGMA journal_mode=WAL").connection.close()
    DBOS(config={"name": "peers", "system_database_url": "sqlite:///data/state.db", "enable_otlp": False,
                 "log_level": "WARNING"})
    model_step, tool_step = DBOS.step()(model), DBOS.step()(tool)

    @DBOS.workflow()
    def agent(job: str, rounds: int) -> int:
        history = [PROMPT]
        for i in range(rounds):
            reply = model_step(job, i, history)
            history += [reply, tool_step(reply["tool_calls"][0])]
        return len(history)

    DBOS.launch()

    def run(job: str, rounds: int | None) -> int:
        with SetWorkflowID(job):
            return int(agent(job, rounds))
    return run


def temporal_peer(peer: str) -> Run:
    from temporalio import activity, workflow
    from temporalio.client import Client
    from temporalio.worker import UnsandboxedWorkflowRunner, Worker

    global Agent  # The SDK refuses local classes.

    @workflow.defn
    class Agent:
        @workflow.run
        async def run(self, job: str, rounds: int) -> int:
            history, step = [PROMPT], workflow.execute_activity
            for i in range(rounds):
                sent = history[-1:] if peer.endswith("lean") else history
                reply = await step("model", args=[job, i, sent], start_to_close_timeout=STEP_TIMEOUT)
                history += [reply, await step("tool", reply["tool_calls"][0], start_to_close_timeout=STEP_TIMEOUT)]
            return len(history)

    loop, tasks = background_loop(), []

    async def start() -> Any:
        client = await Client.connect("127.0.0.1:7233")
        worker = Worker(client, task_queue="q", workflows=[globals()["Agent"]],
                        activities=[activity.defn(model), activity.defn(tool)],
                        activity_executor=ThreadPoolExecutor(100), workflow_runner=UnsandboxedWorkflowRunner())
        tasks.append(asyncio.create_task(worker.run()))
        return client

    client = loop(start()).result()

    def run(job: str, rounds: int | None) -> int:
        assert tasks, "the worker must be kept"
        return int(loop(client.execute_workflow("Agent", args=[job, rounds], id=job, task_queue="q")).result())
    return run


def restate_peer(peer: str) -> Run:
    import restate
    from hypercorn.asyncio import serve
    from hypercorn.config import Config

    agent = restate.Workflow("Agent")

    @agent.main()
    async def run(ctx: restate.WorkflowContext, rounds: int) -> int:
        history = [PROMPT]
        for i in range(rounds):
            reply = await ctx.run_typed("model", model, job=ctx.key(), i=i, history=history)
            history += [reply, await ctx.run_typed("tool", tool, call=reply["tool_calls"][0])]
        return len(history)

    def post(url: str, body: object) -> Any:
        request = urllib.request.Request(url, json.dumps(body).encode(), {"content-type": "application/json"})
        return json.load(urllib.request.urlopen(request))

    config = Config.from_mapping(bind=["127.0.0.1:9080"], loglevel="WARNING")
    background_loop()(serve(restate.app([agent]), config, shutdown_trigger=asyncio.Event().wait))
    if not Path("registered").exists():
        wait_for_port(9080)
        until(lambda: attempt(lambda: post("http://127.0.0.1:9070/deployments", {"uri": "http://127.0.0.1:9080"})))
        health = "http://127.0.0.1:8080/restate/health"
        until(lambda: "Agent" in str(attempt(lambda: urllib.request.urlopen(health).read())))
        Path("registered").touch()
    return lambda job, rounds: int(post(f"http://127.0.0.1:8080/Agent/{job}/run", rounds))


def main(peer: str) -> None:
    peers = {"langgraph": langgraph_peer, "dbos": dbos_peer, "temporal": temporal_peer, "restate": restate_peer}
    run = peers[peer.split("-")[0]](peer)
    for line in sys.stdin:
        jobs, rounds = json.loads(line)
        start, error = now(), None
        try:
            with ThreadPoolExecutor(len(jobs)) as pool:
                sizes = list(pool.map(run, jobs, [rounds] * len(jobs)))
            assert rounds is None or set(sizes) == {2 * rounds + 1}, sizes
        except Exception as failure:  # noqa: BLE001 - each peer has its own, and the report names it.
            error = f"{failure!r} {failure.__cause__!r}"
        emit("done", wall=now() - start, error=error)


if __name__ == "__main__":
    main(sys.argv[1])
