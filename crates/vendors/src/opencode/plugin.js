// abide writes this file, and names it to the opencode servers that it starts. Other runs of opencode do not load it.

/** @typedef {{[pattern: string]: string | Rules}} Rules */
/** @typedef {{permission?: Rules, agent?: Record<string, {permission?: Rules}>, experimental?: object}} Config */

/**
 * What the user's settings allow is asked about instead. What they deny stays denied.
 * @type {<Rule extends string | Rules>(rule?: Rule) => Rule}
 */
const asking = (rule) =>
  /** @type {any} */ (
    typeof rule === "string"
      ? rule === "deny" ? "deny" : "ask"
      : Object.fromEntries(Object.entries(rule ?? {}).map(([name, inner]) => [name, asking(inner)]))
  );

// opencode asks about the commands in a script, so it would run `> file` or `cd dir > file` unasked.
const NO_COMMAND_FIRST =
  /^\s*([^a-z\s]|[^\s=(]+\s*[=(<>]|(cd|chdir|pushd|popd|\w+-location|export|declare|typeset|readonly|local|unset\w*|if|for|while|until|case|select|function)\b)/i;

/** @param {unknown} _ @param {{textOnly: boolean, retries: unknown}} options */
export const Abide = async (_, { textOnly, retries }) => {
  // The server has read it by now, and commands would inherit it.
  delete process.env.OPENCODE_SERVER_PASSWORD;
  // Unless the user set it, it was meant only for opencode's start.
  if (!retries) delete process.env.npm_config_fetch_retries;
  // The last rule that matches wins. These names are odd patterns, so that none replaces one of the user's.
  const first = { "**": "ask" };
  /** @type {Rules} */
  const last = textOnly ? { "***": "deny" } : { "question*": "deny", "plan_e*": "deny" };
  /** @type {Map<string | undefined, string>} */
  const instructions = new Map();
  return {
    /** @param {Config} config */
    async config(config) {
      config.permission = { ...first, ...asking(config.permission), ...last };
      config.agent ??= {};
      // `first` overrides the built-in rule that keeps these two from editing.
      for (const name of ["explore", "plan"]) {
        config.agent[name] ??= {};
        config.agent[name].permission = { edit: "deny", ...config.agent[name].permission };
      }
      for (const agent of Object.values(config.agent)) agent.permission = { ...asking(agent.permission), ...last };
      config.experimental = { ...config.experimental, continue_loop_on_deny: true };
    },
    /** @param {{tool: string}} input @param {{args: {command?: string}}} output */
    async "tool.execute.before"({ tool }, { args }) {
      if (tool === "bash" && args.command?.includes(">") && NO_COMMAND_FIRST.test(args.command)) {
        args.command = `true; ${args.command}`;
      }
    },
    // Instructions belong to a message, and the one that opencode sends itself after a compaction has none.
    /** @param {{sessionID: string}} input @param {{message: {system?: string}}} output */
    async "chat.message"({ sessionID }, { message }) {
      if (message.system) instructions.set(sessionID, message.system);
    },
    /** @param {{sessionID?: string}} input @param {{system: string[]}} output */
    async "experimental.chat.system.transform"({ sessionID }, { system }) {
      const text = instructions.get(sessionID);
      if (text && !system.some((part) => part.includes(text))) system.push(text);
    },
  };
};
