//! Finds the process of a host that mcpops did not start. Only an operator may end it, and only if no other session
//! uses it.

use std::collections::BTreeSet;

use anyhow::{bail, ensure};

use crate::action::Target;
use crate::domain::id::{ProcessId, SessionId};
use crate::domain::state::session::Session;
use crate::host::{self, TranscriptIndex};
use crate::process::{self, Process, Tree};
use crate::store::{Context, descendants};

/// The session's host processes and their launchers. The error says why they must not be ended.
pub fn roots(context: &Context, Target { dir, session, .. }: &Target) -> anyhow::Result<BTreeSet<ProcessId>> {
    let id = &dir.id;
    ensure!(
        session.taps.iter().all(|tap| !tap.is_shared),
        "{id} shares its host and its servers with other jobs, so only its requests can be refused"
    );
    let hosts = candidates(session);
    ensure!(!hosts.is_empty(), "no running process is known to be its host; if the host still runs, end it yourself");
    let mut roots = BTreeSet::new();
    for host in hosts {
        if let Some(reason) = host.protection_as_host() {
            bail!("the host of {id} is {host}, which mcpops never ends, as it is {reason}");
        }
        roots.insert(host.id);
        let launchers = process::ancestors_of(&host).take_while(|parent| host::is_launcher_of(parent, &host));
        roots.extend(launchers.map(|launcher| launcher.id));
    }
    ensure!(
        !process::ancestors().any(|ancestor| roots.contains(&ancestor.id)),
        "this command runs inside the host of {id}; run it from another terminal"
    );
    let tree = Tree::of(|process| roots.contains(&process.id));
    for (other, used) in others(context, id, session) {
        if let Some(shared) = tree.members.iter().find(|member| member.id == used) {
            bail!("ending the host of {id} would end {shared}, which live session {other} uses");
        }
    }
    Ok(roots)
}

fn candidates(session: &Session) -> Vec<Process> {
    let mut hosts: Vec<Process> = session.hosts.iter().copied().filter_map(process::find).collect();
    if hosts.is_empty() && session.opening.supervisor.is_none() {
        // Codex is never recorded as a host, since it may be the daemon.
        let above_taps =
            session.own_taps().filter_map(|tap| process::host_among(process::ancestors_of(&process::find(tap)?)));
        hosts.extend(above_taps.filter(|above| host::of_process(above).is_some()));
        hosts.extend(session.links.iter().flat_map(host::writers_of));
    }
    hosts
}

/// The processes of every other live session, whether it has a journal or only a transcript.
fn others(context: &Context, id: &SessionId, session: &Session) -> Vec<(SessionId, ProcessId)> {
    let mut transcripts = TranscriptIndex::new(&context.config.prices);
    transcripts.find_running();
    let is_ours = |other: &SessionId| other == id || session.links.iter().any(|link| link.conversation == *other);
    let observed = transcripts.running.into_iter().filter(|(other, _)| !is_ours(other));
    descendants::in_use(&context.state).into_iter().filter(|(other, _)| other != id).chain(observed).collect()
}
