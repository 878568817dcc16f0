// A scripted model server that speaks Chat Completions. A model's name chooses its script.
//
// A script's entry is a text, a list of calls, or a function of the request that gives either. To stream, it gives an
// async iterable of texts.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

export const PLAN = "The scripted plan or write-up.";

export const call = (name, args) => [{ name, arguments: JSON.stringify(args) }];
export const shell = (command) => call("shell", { command });

export class Model {
  /** For each model, all that its latest request told it. */
  told = {};
  /** The paths of requests that were not for a model. */
  strays = [];
  #scripts = new Map();
  #calls = 0;
  #server = createServer((request, response) => this.#answer(request, response).catch((error) => response.destroy(error)));

  async start() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${this.#server.address().port}`;
  }

  close() {
    this.#server.close().closeAllConnections();
  }

  /** Entry `n` answers a request with `n` rounds of calls behind it, and the last entry all later ones. */
  script(name, entries) {
    this.#scripts.set(name, entries);
  }

  async #answer(request, response) {
    if (!request.url.startsWith("/v1/")) this.strays.push(request.url);
    if (request.url !== "/v1/chat/completions") return response.writeHead(404).end();
    const { model, messages, tools, tool_choice: choice } = await json(request);
    const told = messages.filter(({ role }) => role !== "assistant").map(({ content }) => JSON.stringify(content)).join("\n");
    let say = PLAN;
    if (tools && choice !== "none") {
      this.told[model] = told;
      const script = this.#scripts.get(model);
      const entry = script[messages.filter((message) => message.tool_calls).length] ?? script.at(-1);
      say = await (typeof entry === "function" ? entry(told) : entry);
    }
    const send = (delta, more, finish) =>
      response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason: finish }], ...more })}\n\n`);
    response.writeHead(200, { "content-type": "text/event-stream" });
    if (Array.isArray(say)) send({ tool_calls: say.map((own, index) => ({ index, id: `call_${this.#calls++}`, function: own })) });
    else for await (const content of typeof say === "string" ? [say] : say) send({ content });
    send({}, { usage: { prompt_tokens: 1200, completion_tokens: 80 } }, "stop");
    response.end("data: [DONE]\n\n");
  }
}
