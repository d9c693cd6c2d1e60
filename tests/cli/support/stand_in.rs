//! A stdio server whose every answer is a file, so that a test can change its contract at any moment.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{McpClient, Sandbox};

/// It speaks only the older era. `before` holds a message to send ahead of its next reply.
const SCRIPT: &str = r#"cd "$1"
while read -r line; do
  printf '%s\n' "$line" >>received
  case $line in *'"id":'*) ;; *) continue ;; esac
  rest=${line#*\"id\":}; id=${rest%%,*}
  case $line in
    *'"initialize"'*) file=initialize ;;
    *'"tools/list"'*'"cursor":"'*) file=second-page ;;
    *'"tools/list"'*) file=tools ;;
    *'"tools/call"'*) rest=${line##*\"name\":\"}; file=call-${rest%%\"*}; [ -e "$file" ] || file=call ;;
    *) file=unknown ;;
  esac
  [ -e before ] && cat before && rm before
  printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$(cat "$file")"
done"#;

pub struct StandIn<'a> {
    sandbox: &'a Sandbox,
    name: &'a str,
    folder: PathBuf,
}

/// A tool with one required argument.
pub fn tool(name: &str, argument: &str, schema: Value) -> Value {
    json!({"name": name, "inputSchema": {"type": "object", "properties": {argument: schema}, "required": [argument]}})
}

pub fn text_result(text: &str, is_error: bool) -> Value {
    json!({"content": [{"type": "text", "text": text}], "isError": is_error})
}

impl<'a> StandIn<'a> {
    pub fn new(sandbox: &'a Sandbox, name: &'a str, tools: &[Value]) -> StandIn<'a> {
        let folder = sandbox.write(format!("{name}/server.sh"), SCRIPT).parent().unwrap().to_owned();
        let server = StandIn { sandbox, name, folder };
        server.fail("unknown", -32601, "no such method");
        server.answer("call", &text_result("done", false));
        server.set_version("1.0.0");
        server.set_tools(tools);
        server
    }

    /// `request` is `initialize`, `tools`, `second-page`, `call` or `call-TOOL`.
    pub fn answer(&self, request: &str, result: &Value) {
        fs::write(self.folder.join(request), format!(r#""result":{result}"#)).unwrap();
    }

    pub fn fail(&self, request: &str, code: i32, message: &str) {
        fs::write(self.folder.join(request), format!(r#""error":{}"#, json!({"code": code, "message": message})))
            .unwrap();
    }

    pub fn set_version(&self, version: &str) {
        let info = json!({"name": self.name, "version": version});
        self.answer(
            "initialize",
            &json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}),
        );
    }

    pub fn set_tools(&self, tools: &[Value]) {
        self.answer("tools", &json!({"tools": tools}));
    }

    pub fn announce(&self, tools: &[Value]) {
        self.set_tools(tools);
        let notice = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
        fs::write(self.folder.join("before"), format!("{notice}\n")).unwrap();
    }

    pub fn command(&self) -> [String; 3] {
        ["sh".into(), format!("{}/server.sh", self.folder.display()), self.folder.display().to_string()]
    }

    /// Its section of a config.
    pub fn config(&self, keys: &str) -> String {
        format!("[servers.{}]\ncommand = {}\n{keys}\n", self.name, json!(self.command()))
    }

    pub fn calls(&self, tool: &str) -> usize {
        fs::read_to_string(self.folder.join("received"))
            .unwrap_or_default()
            .matches(&format!(r#""name":"{tool}""#))
            .count()
    }

    /// A client behind a tap, after its handshake and its first `tools/list`.
    pub fn tapped(&self, session: &str, profile: &str) -> McpClient {
        let wrap = ["wrap", "--name", self.name, "--session", session, "--profile", profile];
        let mut client = McpClient::connect(&mut self.sandbox.around(&wrap, &self.command()));
        client.request("tools/list", json!({}));
        client
    }
}

impl Sandbox {
    /// The category of each incident, sorted.
    pub fn incident_categories(&self) -> Vec<String> {
        let incidents = self.json(&["incidents"]);
        let mut categories: Vec<_> =
            incidents.as_array().unwrap().iter().map(|row| row["category"].as_str().unwrap().to_owned()).collect();
        categories.sort();
        categories
    }
}
