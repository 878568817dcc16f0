//! The server's arguments and environment, and the plugin that makes it ask about every call.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use abide_core::{Hash, builtin};
use reqwest::Url;
use serde_json::{Map, Value, json};

use super::api::USER;
use crate::driver::{Launch, Setting, TOOL_PATIENCE};

/// Settings cannot do its work: a subagent's own rules outrank the general ones, and it inherits only denials.
const PLUGIN: &str = include_str!("plugin.js");
const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
/// Before it loads any plugin, opencode installs a package. With no registry in reach, its retries take over a minute.
const RETRIES: &str = "npm_config_fetch_retries";

pub fn launch(
    model: Option<&str>,
    text_only: bool,
    tool_server: Option<&[String]>,
    setting: &Setting,
) -> Result<Launch, String> {
    if let Some(model) = model.filter(|model| !model.contains('/')) {
        return Err(format!("opencode names a model as PROVIDER/MODEL, not `{model}`. `opencode models` lists them."));
    }
    let folder =
        |name, usual| setting.variable(name).map_or(setting.user_home.join(usual), PathBuf::from).join("opencode");

    let state = folder("XDG_STATE_HOME", ".local/state");
    let plugin = write_plugin(&state)
        .map_err(|error| format!("abide could not write its plugin for opencode in {}: {error}", state.display()))?;
    let mut config: Map<String, Value> = serde_json::from_str(setting.variable(CONFIG).unwrap_or("{}"))
        .map_err(|error| format!("abide adds to {CONFIG}, so make it a JSON object without comments: {error}"))?;
    let options = json!({"textOnly": text_only, "retries": setting.variable(RETRIES)});
    let plugins = config.entry("plugin").or_insert(json!([])).as_array_mut();
    plugins.ok_or(format!("Make `plugin` in {CONFIG} a list."))?.push(json!([plugin.as_str(), options]));
    if let Some(command) = tool_server {
        let servers = config.entry("mcp").or_insert(json!({})).as_object_mut();
        let server = json!({"type": "local", "command": command, "timeout": TOOL_PATIENCE.as_millis()});
        servers.ok_or(format!("Make `mcp` in {CONFIG} an object."))?.insert(builtin::SERVER.into(), server);
    }

    let mut folders = vec![folder("XDG_DATA_HOME", ".local/share"), folder("XDG_CACHE_HOME", ".cache"), state];
    // The user's settings stay out of the agent's reach, once opencode has written this file, which it insists on.
    let settings = folder("XDG_CONFIG_HOME", ".config");
    if !settings.join(".gitignore").exists() {
        folders.push(settings);
    }
    let env = [
        (CONFIG, &*Value::from(config).to_string()),
        (RETRIES, setting.variable(RETRIES).unwrap_or("0")),
        ("OPENCODE_SERVER_USERNAME", USER),
        ("OPENCODE_SERVER_PASSWORD", setting.secret),
        // A subagent is followed for as long as the call that started it runs.
        ("OPENCODE_EXPERIMENTAL_BACKGROUND_SUBAGENTS", "false"),
    ];
    Ok(Launch {
        arguments: ["serve", "--hostname", "127.0.0.1", "--port", "0"].map(String::from).into(),
        env: env.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
        folders,
        files: Vec::new(),
    })
}

/// Other jobs, even of other releases, may be loading theirs at this moment.
fn write_plugin(folder: &Path) -> io::Result<Url> {
    fs::create_dir_all(folder)?;
    let path = folder.join(format!("abide-{:.12}.js", Hash::of(PLUGIN)));
    let draft = path.with_extension(fastrand::u64(..).to_string());
    fs::File::create_new(&draft)?.write_all(PLUGIN.as_bytes())?;
    fs::rename(&draft, &path)?;
    Url::from_file_path(&path).map_err(|()| io::Error::other("the path is not absolute"))
}
