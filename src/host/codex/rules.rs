//! The `mcp_servers` of Codex's `requirements.toml`. With that table, a server loads only if the entry of its name
//! matches its command.

use std::path::Path;

use regex::Regex;

use crate::host::config::policy::{Pattern, Policy, Rule};
use crate::host::config::syntax::{Member, Node, Syntax};

const REQUIREMENTS: &str = "/etc/codex/requirements.toml";

pub fn policy() -> Policy {
    let mut policy = Policy::default();
    let requirements = policy.open(Path::new(REQUIREMENTS), Syntax::Toml, "mcp_servers");
    let Some(servers) = requirements.as_ref().and_then(|root| root.get("mcp_servers")) else { return policy };
    let mut allowed = Vec::new();
    for Member { key, node, .. } in servers.members() {
        let Some(command) = node.get("identity").and_then(|identity| identity.get("command")) else { continue };
        let source = format!("mcp_servers.{key} in {REQUIREMENTS}");
        match pattern(command) {
            Some(pattern) => allowed.push(Rule { source, name: Some(key.clone()), command: Some(pattern) }),
            None => policy.unreadable = Some(format!("{source} has a form that mcpops does not know")),
        }
    }
    Policy { allowed: Some(allowed), ..policy }
}

fn pattern(command: &Node) -> Option<Pattern> {
    if let Some(program) = command.text() {
        return Some(Pattern::Program(program.to_owned()));
    }
    let arguments = command.get("args")?.elements().iter().map(argument).collect::<Option<_>>()?;
    Some(Pattern::Arguments(command.get("executable")?.text()?.to_owned(), arguments))
}

fn argument(matcher: &Node) -> Option<Regex> {
    let text = |key| matcher.get(key)?.text();
    let expression = match text("match")? {
        "exact" => regex::escape(text("value")?),
        "prefix" => regex::escape(text("value")?) + "(?s:.*)",
        "regex" => text("expression")?.to_owned(),
        _ => return None,
    };
    Regex::new(&format!("^(?:{expression})$")).ok()
}
