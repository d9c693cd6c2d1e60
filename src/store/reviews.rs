//! The review gates that have ever been configured, and the full arguments of the writes that wait at them.
//!
//! A gate stays when it leaves the config, until an operator lifts it: an agent that can edit the config must not
//! be able to open its own gate.

use std::fs;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Context, SessionDir, StateDir, content, files};
use crate::domain::event::Call;
use crate::domain::id::{Fingerprint, Name};
use crate::domain::state::session::Session;
use crate::log::OrLog;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub server: Name,
    /// A glob of tool names.
    pub tool: String,
    /// The fingerprint of the server's command or URL, so that renaming its tap does not avoid the gate.
    pub address: Option<Fingerprint>,
}

fn folder(state: &StateDir) -> PathBuf {
    state.path().join("gates")
}

fn path(state: &StateDir, gate: &Gate) -> io::Result<PathBuf> {
    Ok(folder(state).join(format!("{:016x}.json", Fingerprint::of(serde_json::to_vec(gate)?).0)))
}

/// All stored gates. Fails if one cannot be read, since a tap must then gate every tool.
pub fn gates(state: &StateDir) -> io::Result<Vec<Gate>> {
    if !folder(state).exists() {
        return Ok(Vec::new());
    }
    files::finished_names(&folder(state))?.iter().map(|name| files::read_json(&folder(state).join(name))).collect()
}

/// The tool patterns that are gated for a server. It also stores the configured gates of every server.
pub fn enforce(context: &Context, server: &Name, address: Fingerprint) -> Vec<String> {
    let stored = gates(&context.state);
    let mut gates = stored.as_deref().unwrap_or_default().to_vec();
    for (name, configured) in &context.config.servers {
        for tool in &configured.review.patterns {
            let gate = Gate { server: name.clone(), tool: tool.clone(), address: (name == server).then_some(address) };
            if !gates.contains(&gate) {
                path(&context.state, &gate)
                    .and_then(|path| files::replace(&path, &serde_json::to_vec_pretty(&gate)?))
                    .or_log("store a review gate");
                gates.push(gate);
            }
        }
    }
    let ours = gates.into_iter().filter(|gate| gate.server == *server || gate.address == Some(address));
    // A gate that cannot be read may be for any tool.
    ours.map(|gate| gate.tool).chain(stored.is_err().then(|| "*".to_owned())).collect()
}

pub fn lift(state: &StateDir, gate: &Gate) -> io::Result<()> {
    fs::remove_file(path(state, gate)?)
}

/// Where a waiting write's arguments are kept, whole, until it is decided.
pub fn arguments_path(dir: &SessionDir, session: &Session, call: &Call) -> PathBuf {
    content::folder(dir, call.tenant.as_ref().or(session.opening.tenant.as_ref()))
        .join(format!("review-{}.json", call.id.0))
}
