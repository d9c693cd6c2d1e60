//! Our own incident files: Markdown with front matter, holding facts and no payloads.

use std::io;
use std::path::PathBuf;

use serde::Serialize;

use super::{Context, clock, files};
use crate::config::ConfigError;
use crate::domain::detection::{Detection, Severity};
use crate::domain::id::{Fingerprint, SessionId, TenantId};
use crate::domain::policy::Response;
use crate::domain::session::Session;
use crate::domain::time::Time;

#[derive(Serialize)]
struct FrontMatter<'a> {
    id: String,
    title: String,
    time: String,
    severity: Severity,
    status: &'a str,
    category: &'a str,
    session: Option<&'a SessionId>,
    server: Option<&'a str>,
    tool: Option<&'a str>,
    tenant: Option<&'a TenantId>,
}

fn path_of(context: &Context, id: &str) -> PathBuf {
    context.state.incidents().join(format!("{id}.md"))
}

fn write(context: &Context, front: &FrontMatter<'_>, body: &str) -> io::Result<()> {
    let mut text = "---\n".to_owned();
    // JSON is valid YAML, and keeps each value on one line whatever it holds.
    for (key, value) in
        serde_json::to_value(front)?.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
    {
        text += &format!("{key}: {value}\n");
    }
    text += &format!("---\n\n# {}\n\n{body}", front.title);
    files::create_once(&path_of(context, &front.id), text.as_bytes())
}

/// Follows from the journal alone, so that anyone can find the file of a detection.
fn id_of(session: &Session, at: Time, fault: &Detection) -> String {
    let tag = session.opening.run.and(Fingerprint::of(&fault.key)).0 & 0xff_ffff;
    format!("{}-{}-{tag:06x}", at.utc().format("%Y%m%d-%H%M%S"), fault.kind.as_str().replace('_', "-"))
}

pub fn path_for(context: &Context, session: &Session, at: Time, fault: &Detection) -> PathBuf {
    path_of(context, &id_of(session, at, fault))
}

pub fn file_detection(
    context: &Context,
    id: &SessionId,
    session: &Session,
    at: Time,
    fault: &Detection,
) -> io::Result<()> {
    if !fault.is_incident() {
        return Ok(());
    }
    let front = FrontMatter {
        id: id_of(session, at, fault),
        title: format!("{id}: {}", fault.headline()),
        time: at.rfc3339(),
        severity: fault.severity,
        status: "open",
        category: fault.kind.as_str(),
        session: Some(id),
        server: fault.server.as_deref(),
        tool: fault.tool.as_deref(),
        tenant: session.opening.tenant.as_ref(),
    };
    let response = match fault.response {
        Response::Off | Response::Alert => "An alert only: the agent goes on.",
        Response::Refuse => "Further requests are refused.",
        Response::Kill if session.ended.is_some() => "None was needed: the agent had exited.",
        Response::Kill => "The session is killed.",
    };
    let (profile, Detection { message, advice, .. }) = (&session.policy().profile, fault);
    let body = format!(
        "## Symptom\n\n{message}\n\n## Response\n\n{response} (profile `{profile}`)\n\n## Next step\n\n{advice}\n"
    );
    write(context, &front, &body)
}

/// One incident for each mistake, however many taps meet it.
pub fn file_config_error(context: &Context, error: &ConfigError, fallback: &str) -> io::Result<()> {
    let front = FrontMatter {
        id: format!("config-{:08x}", Fingerprint::of(error.to_string()).0 >> 32),
        title: format!("the config does not load: {error}"),
        time: clock::now().rfc3339(),
        severity: Severity::Critical,
        status: "open",
        category: "config",
        session: None,
        server: None,
        tool: None,
        tenant: None,
    };
    write(
        context,
        &front,
        &format!("Taps relay on {fallback}, and `mcpops run` starts nothing, until this is fixed.\n"),
    )
}

/// Points a session's incidents at its new id, so that none seems to be about the run that took the old one.
pub fn follow_rename(context: &Context, session: &Session, old: &SessionId, new: &SessionId) {
    for (at, fault) in &session.detections {
        let path = path_for(context, session, *at, fault);
        if let Ok(text) = std::fs::read_to_string(&path) {
            let text = text.replacen(&format!("\nsession: \"{old}\"\n"), &format!("\nsession: \"{new}\"\n"), 1);
            let text = text.replacen(&format!("\ntitle: \"{old}: "), &format!("\ntitle: \"{new}: "), 1);
            _ = files::replace(&path, text.as_bytes());
        }
    }
}
