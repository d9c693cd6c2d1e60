//! Turns the tool that an operator types into the name that a block is matched by: `tool` or `server/tool`.

use std::collections::BTreeSet;

use anyhow::bail;

use crate::domain::event::{Call, ToolRef, plain_name};
use crate::domain::id::{self, Name};
use crate::domain::state::session::Session;
use crate::domain::text::{and_list, nearest};

const SHELL: &str = "Bash";
const GEMINI_SHELL: &str = "run_shell_command";
const MAX_LISTED: usize = 16;

/// The name to block. A tool that the session has used under exactly the typed name always wins.
pub fn to_block(session: &Session, typed: &str) -> anyhow::Result<Name> {
    let (used, spelled) = (used_names(session), respell(session, typed));
    if let Some(name) = used.get(typed).or(used.get(&spelled)) {
        return Ok(name.clone());
    }
    Ok(only_alike(&spelled, &used)?.or_else(|| shell(session, &spelled)).unwrap_or(spelled))
}

/// The blocked name that `--undo` lifts.
pub fn to_unblock(session: &Session, typed: &str) -> anyhow::Result<Option<Name>> {
    if let Some(name) = session.blocked.get(typed) {
        return Ok(Some(name.clone()));
    }
    let name = to_block(session, typed)?;
    if session.blocked.contains(&name) {
        return Ok(Some(name));
    }
    // Two used tools may differ only in their letter case, and undoing one must not lift the other's block.
    if used_names(session).contains(&name) && name == typed {
        return Ok(None);
    }
    only_alike(&name, &session.blocked)
}

/// Says that the session has used no tool of this name, and what it has used. `None` if it has used one.
pub fn unused(session: &Session, name: &str) -> Option<String> {
    let names = used_names(session);
    if names.contains(name) {
        return None;
    }
    let tools: Vec<String> = used(session).iter().map(ToolRef::to_string).collect();
    let hint = match nearest(name, names.iter().map(Name::as_str)) {
        Some(near) => format!("Did you mean `{near}`?"),
        None if tools.is_empty() => "It has used none so far.".to_owned(),
        None if tools.len() > MAX_LISTED => "`mcpops tools` lists those that it has used.".to_owned(),
        None => format!("It has used {}.", and_list(&Vec::from_iter(tools.iter().map(String::as_str)))),
    };
    Some(format!("No tool named {name} has been used in it, and the block matches only that exact name. {hint}"))
}

/// The tools that have been called, or whose call waits.
fn used(session: &Session) -> BTreeSet<ToolRef> {
    let waiting = session.waiting.values().filter(|call| call.role.is_tool()).map(Call::tool);
    session.images.tools.keys().cloned().chain(waiting).collect()
}

/// Each used tool, with and without its server.
fn used_names(session: &Session) -> BTreeSet<Name> {
    used(session).into_iter().flat_map(|tool| [Name::from(tool.to_string()), tool.tool]).collect()
}

/// `server/tool` for a name that has a server in any host's spelling. A tap's name for the server replaces the host's,
/// since the tap decides on its calls.
fn respell(session: &Session, typed: &str) -> Name {
    let tapped = || session.taps.iter().map(|tap| tap.server.clone());
    let servers: Vec<Name> = tapped().chain(used(session).into_iter().map(|tool| tool.server)).collect();
    // Gemini CLI writes `mcp_SERVER_TOOL`, which only a known server can split.
    let split_at_known = || {
        let rest = without_prefix(typed, "mcp_")?;
        let splits = servers.iter().filter_map(|server| {
            let sanitized = server.replace(|c: char| !c.is_alphanumeric(), "_");
            let tool = without_prefix(rest, server).or(without_prefix(rest, &sanitized))?;
            Some((server.as_str(), tool.strip_prefix('_')?))
        });
        splits.max_by_key(|(server, _)| server.len())
    };
    let of_claude = without_prefix(typed, "mcp__").and_then(|rest| rest.split_once("__"));
    let Some((server, tool)) = of_claude.or(typed.split_once('/')).or_else(split_at_known) else {
        return id::name(typed);
    };
    let call = Call { server: id::name(server), ..Call::default() };
    let known = tapped()
        .find(|it| it.as_str() == server)
        .or_else(|| tapped().find(|it| session.sources.is_server_of(it, &call)))
        .or_else(|| servers.iter().find(|it| it.as_str() == server).cloned())
        .or_else(|| servers.iter().find(|it| it.eq_ignore_ascii_case(server)).cloned());
    Name::from(format!("{}/{tool}", known.unwrap_or(call.server)))
}

fn without_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

/// The one name that differs from this only in letter case, or in punctuation that hosts replace.
fn only_alike(name: &str, names: &BTreeSet<Name>) -> anyhow::Result<Option<Name>> {
    let parts = |name: &str| Vec::from_iter(name.splitn(2, '/').map(|part| plain_name(part).to_lowercase()));
    let alike: Vec<&str> = names.iter().map(Name::as_str).filter(|other| parts(other) == parts(name)).collect();
    match alike[..] {
        [] => Ok(None),
        [only] => Ok(Some(only.into())),
        _ => bail!("{name} matches {}; give one of them exactly", and_list(&alike)),
    }
}

/// The shell tool of the session's host, if the name is that of any host's shell.
fn shell(session: &Session, name: &str) -> Option<Name> {
    let tool = name.split_once('/').filter(|(server, _)| *server == Call::BUILTIN_SERVER).map_or(name, |it| it.1);
    let own = if session.hooks.host.as_deref()? == "gemini" { GEMINI_SHELL } else { SHELL };
    let is_shell = [SHELL, GEMINI_SHELL].iter().any(|shell| shell.eq_ignore_ascii_case(tool));
    is_shell.then(|| Name::from(format!("{}{own}", &name[..name.len() - tool.len()])))
}
