"""The real abide server in a scratch home, with a scripted model that it reaches over HTTP."""
import http.client
import json
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

from common import Json, attempt, now, until

# Takes a job's task and its number of results so far. Returns a command, or None for the answer, or an HTTP status.
Script = Callable[[str, int], str | int | None]


def serve_model(script: Script) -> ThreadingHTTPServer:
    class Model(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

        def do_POST(self) -> None:
            # To parse the whole history would measure Python.
            body = self.rfile.read(int(self.headers["content-length"]))
            task, last = re.search(rb"TASK-(\w+)", body), re.match(rb'"call_(\d+)', body[body.rfind(b'"call_'):][:20])
            step = int(last[1]) + 1 if last else 0
            said = script(task[1].decode() if task else "", step)
            call = {"index": 0, "id": f"call_{step}",
                    "function": {"name": "shell", "arguments": json.dumps({"command": said})}}
            delta = {"tool_calls": [call]} if isinstance(said, str) else {"content": "A scripted answer."}
            chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]}
            reply = b"" if isinstance(said, int) else f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()
            self.send_response(said if isinstance(said, int) else 200)
            self.send_header("content-type", "text/event-stream")
            self.send_header("content-length", str(len(reply)))
            self.send_header("retry-after", "3600")
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_: Any, **__: Any) -> None:
            pass

    class Quiet(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *_: Any) -> None:
            """A killed server leaves its requests half sent."""

    server = Quiet(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


class Server:
    def __init__(self, script: Script, sandbox: str = "workspace") -> None:
        self.folder, self.model = tempfile.TemporaryDirectory(prefix="server-"), serve_model(script)
        self.home, self.project, user = (Path(self.folder.name, name) for name in ("home", "project", "user"))
        for folder in (self.home, self.project, user):
            folder.mkdir()
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(user), "ABIDE_HOME": str(self.home)}
        self.process: subprocess.Popen[bytes] | None = None
        settings = self.home / "abide.toml"
        settings.write_text(f"""
            server = {{ listen = "127.0.0.1:0", keep_awake = false }}
            providers.scripted.base_url = "http://127.0.0.1:{self.model.server_port}/v1"
            agents.default = {{ model = "scripted/model", sandbox = "{sandbox}", context_window = 100000000 }}
            limits = {{ steps = 1000000, running = 8 }}
            recovery.max_in_a_row = 1000000
        """)
        # A file that was just saved is read again at each use.
        os.utime(settings, (0, 0))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.model.shutdown()
        self.folder.cleanup()

    @property
    def pid(self) -> int:
        assert self.process
        return self.process.pid

    def spawn(self, prefix: Sequence[str] = ()) -> float:
        """Returns when it began."""
        (self.home / "server.json").unlink(missing_ok=True)
        with open(self.home / "server.log", "ab") as log:
            began = now()
            self.process = subprocess.Popen([*prefix, os.environ["BENCH_ABIDE"], "serve"], env=self.env, stderr=log)
        return began

    def start(self, prefix: Sequence[str] = ()) -> float:
        """Returns the seconds until it was ready."""
        began = self.spawn(prefix)
        until((self.home / "server.json").exists, gap_s=0.0005)
        return now() - began

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def shut_down(self) -> None:
        assert self.process
        self.process.terminate()
        self.process.wait()

    def request(self, path: str, body: Json | None = None) -> bytes:
        address = json.loads((self.home / "server.json").read_text())["url"].removeprefix("http://")
        token = (self.home / "token").read_text().strip()
        connection = http.client.HTTPConnection(address)
        connection.request("GET" if body is None else "POST", path, None if body is None else json.dumps(body),
                           {"authorization": f"Bearer {token}", "content-type": "application/json"})
        response = connection.getresponse()
        answer = response.read()
        connection.close()
        assert response.status < 300, answer
        return answer

    def api(self, path: str, body: Json | None = None) -> Json:
        return dict(json.loads(self.request(f"/api/v1{path}", body)))

    def submit(self, task: str) -> str:
        return str(self.api("/jobs", {"task": f"TASK-{task}", "dir": str(self.project)})["id"])

    def finish(self, job: str) -> Json:
        until(lambda: self.api(f"/jobs/{job}")["status"] not in ("queued", "running"), 600, 0.05)
        ended = self.api(f"/jobs/{job}")
        assert ended["status"] == "done", ended
        return ended

    def effects(self) -> list[str]:
        return (attempt((self.project / "effects").read_text) or "").splitlines()
