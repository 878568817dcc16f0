// The real binary, with its own home, project folder and scripted model.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import { Model } from "./model.js";

const BINARY = process.env.ABIDE_TEST_BINARY ?? join(import.meta.dirname, "../../target/debug/abide");
/** It only keeps a broken test from hanging. */
export const PATIENCE_MS = Number(process.env.ABIDE_TEST_PATIENCE_MS ?? 90_000);

/** Blocks a command until the test writes this file. */
export const awaits = (file) => `while [ ! -e ${file} ]; do sleep 0.05; done`;

export async function until(what, condition, patienceMs = PATIENCE_MS) {
  for (const began = Date.now(); ; await sleep(50)) {
    const found = await condition();
    if (found) return found;
    assert(Date.now() - began < patienceMs, `never happened: ${what}`);
  }
}

function readOrEmpty(path) {
  try {
    return fs.readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

export class Abide {
  scratch = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "abide-browser-")));
  home = join(this.scratch, "home");
  project = join(this.scratch, "project");
  model = new Model();
  #env = { PATH: "/usr/local/bin:/usr/bin:/bin", HOME: join(this.scratch, "user"), ABIDE_HOME: this.home };
  #server;
  #scripts = 0;

  /** `settings` is TOML to add, in which PROJECT stands for the project's folder. */
  async start(settings = "") {
    for (const folder of [this.home, this.project, this.#env.HOME]) fs.mkdirSync(folder);
    await this.model.start();
    const write = (listen) => fs.writeFileSync(join(this.home, "abide.toml"), `
[server]
listen = "${listen}"

[providers.local]
base_url = "${this.model.url}/v1"

[agents.default]
model = "local/scripted"

${settings.replaceAll("PROJECT", this.project)}
`);
    write("127.0.0.1:0");
    await this.serve();
    // Open pages must find the next server where this one is.
    write(new URL(this.url).host);
    return this;
  }

  async serve() {
    const log = fs.openSync(join(this.scratch, "server.log"), "a");
    const server = (this.#server = spawn(BINARY, ["serve"], { env: this.#env, cwd: this.project, stdio: ["ignore", "ignore", log] }));
    fs.closeSync(log);
    this.url = await until("the server is ready", () => {
      assert.equal(server.exitCode, null, this.log);
      const { pid, url } = JSON.parse(readOrEmpty(join(this.home, "server.json")) || "{}");
      return pid === server.pid && url;
    });
  }

  async crash() {
    if (this.#server?.kill("SIGKILL")) await once(this.#server, "exit");
  }

  /** Ends the server, its keepers and their commands, as a loss of power does. */
  async cutPower() {
    await this.crash();
    const names = (pid, file) => readOrEmpty(`/proc/${pid}/${file}`).includes(`${this.scratch}/`);
    const isOwn = (pid) => /^\d+$/.test(pid) && (names(pid, "cmdline") || names(pid, "environ"));
    const signal = (pid, name) => {
      try {
        process.kill(Number(pid), name);
      } catch (error) {
        if (error.code !== "ESRCH") throw error;
      }
    };
    await until("its processes have ended", () => {
      const own = fs.readdirSync("/proc").filter(isOwn);
      // A keeper that saw its command die would record that.
      for (const name of ["SIGSTOP", "SIGKILL"]) own.forEach((pid) => signal(pid, name));
      return own.length === 0;
    });
  }

  async close() {
    await this.cutPower();
    this.model.close();
    fs.rmSync(this.scratch, { recursive: true });
  }

  get log() {
    return readOrEmpty(join(this.scratch, "server.log"));
  }

  get settings() {
    return readOrEmpty(join(this.home, "abide.toml"));
  }

  get authorization() {
    return `Bearer ${readOrEmpty(join(this.home, "token")).trim()}`;
  }

  async run(program, ...args) {
    return (await promisify(execFile)(program, args, { env: this.#env, cwd: this.project })).stdout.trim();
  }

  cli(...args) {
    return this.run(BINARY, ...args);
  }

  /** Makes the project a repository whose one commit holds all its files. */
  commitProject() {
    return this.run("sh", "-c", "git init -q && git add . && git -c user.name=T -c user.email=t@example.invalid commit -qm First");
  }

  /** With a body it is a POST. */
  async api(path, body) {
    const headers = { authorization: this.authorization, "content-type": "application/json", connection: "close" };
    const response = await fetch(`${this.url}/api/v1${path}`, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
    const text = await response.text();
    assert(response.ok, `${path} answered ${response.status}: ${text}`);
    return JSON.parse(text || "null");
  }

  /** Starts a job that follows a script of its own, and returns its id. */
  async begin(task, script, fields = {}) {
    const name = `scripted-${++this.#scripts}`;
    this.model.script(name, script);
    return (await this.api("/jobs", { task, dir: this.project, model: `local/${name}`, ...fields })).id;
  }

  /** Writes a workflow's file. */
  define(name, toml) {
    fs.mkdirSync(join(this.home, "workflows"), { recursive: true });
    fs.writeFileSync(join(this.home, "workflows", `${name}.toml`), toml);
  }

  reaches(id, status, patienceMs) {
    return until(`job ${id} is ${status}`, async () => {
      const job = await this.api(`/jobs/${id}`);
      assert(job.status === status || !["done", "failed", "stopped", "timed_out"].includes(job.status), `${job.status}: ${job.reason}`);
      return job.status === status && job;
    }, patienceMs);
  }

  read(path) {
    return readOrEmpty(join(this.project, path));
  }

  write(path, content = "") {
    fs.writeFileSync(join(this.project, path), content);
  }

  /** The words that commands appended to the file `effects`: what really happened. */
  get effects() {
    return this.read("effects").split(/\s+/).filter(Boolean);
  }
}
