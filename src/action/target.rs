//! The session that an action is for, and the check that the command does not run inside that session.

use std::io;

use anyhow::{Context as _, ensure};

use crate::domain::event::Identity;
use crate::domain::id::SessionId;
use crate::domain::state::session::Session;
use crate::domain::view::order::Stop;
use crate::domain::view::plan::Line;
use crate::domain::view::summary::Summary;
use crate::history::sessions::Sessions;
use crate::host;
use crate::process::{self, Process};
use crate::store::{self, Context, SessionDir};
use crate::tap::identity::SESSION_VARIABLE;

/// A session as it is now.
pub struct Target {
    pub dir: SessionDir,
    pub session: Session,
    pub summary: Summary,
}

impl Target {
    pub fn load(context: &Context, id: &SessionId) -> anyhow::Result<Target> {
        Target::read(context, id, SessionDir::load)
    }

    /// Reads only the outline, since a kill or a hold must not wait for a long journal. Counts and costs may be
    /// missing. An idle job counts as live while it can call again.
    pub fn outline(context: &Context, id: &SessionId) -> anyhow::Result<Target> {
        let mut target = Target::read(context, id, SessionDir::outline)?;
        if target.session.killed.is_none() && store::can_call_again(&target.session) {
            target.summary = store::summarize(id, &target.session, true, store::clock::now());
        }
        Ok(target)
    }

    fn read(context: &Context, id: &SessionId, fold: fn(&SessionDir) -> io::Result<Session>) -> anyhow::Result<Target> {
        let dir = context.state.session(id);
        let session = match context.state.existing(id) {
            Ok(_) => fold(&dir).with_context(|| format!("cannot read {}", dir.journal().display()))?,
            Err(unknown) => Sessions::observed(context, id).ok_or(unknown)?,
        };
        let summary = store::summarize(id, &session, store::is_live(&session), store::clock::now());
        Ok(Target { dir, session, summary })
    }

    /// For a kill or hold of a run under which jobs were named.
    pub fn jobs_line(&self, stop: Stop) -> Option<Line> {
        let text = match stop {
            Stop::Hold => "Its named jobs are held with it, and so are those that start later.",
            Stop::Kill => "Its named jobs are killed with it.",
        };
        self.session.has_jobs.then(|| Line::Text(text.to_owned()))
    }

    /// For a kill or hold of a tap's own session, which does not reach the jobs that the tap serves.
    pub fn jobs_warning(&self) -> Option<Line> {
        let serves_jobs = !matches!(self.session.opening.identity, Identity::Job | Identity::Host | Identity::Run)
            && self.session.opening.parent.is_none()
            && self.session.taps.iter().any(|tap| tap.is_shared);
        let warning = "its tap serves named jobs too, or other clients. Only those that you select stop; a new or idle one \
                       is served, unless you add --future to --tenant or --server.";
        serves_jobs.then(|| Line::Warning(warning.to_owned()))
    }

    /// Fails if this command runs inside any live session. Actions that loosen a guard of every session need this.
    pub fn ensure_operator_is_outside_all(context: &Context) -> anyhow::Result<()> {
        let live = context.state.maybe_live_ids()?;
        live.iter()
            .filter_map(|id| Target::load(context, id).ok())
            .try_for_each(|target| target.ensure_operator_is_outside())
    }

    /// Fails if this command runs inside the session, since an agent with a shell could lift its own limits.
    pub fn ensure_operator_is_outside(&self) -> anyhow::Result<()> {
        let Target { dir, session, .. } = self;
        let members: Vec<_> =
            session.opening.supervisor.into_iter().chain(session.agent).chain(session.own_taps()).collect();
        // A guessed host may be the operator's own shell.
        let is_member = |process: Process| {
            members.contains(&process.id) || session.hosts.contains(&process.id) && host::of_process(&process).is_some()
        };
        let is_named = std::env::var(SESSION_VARIABLE).is_ok_and(|id| id == dir.id.as_str())
            && session.opening.supervisor.is_some();
        ensure!(
            !is_named && !process::ancestors().any(is_member),
            "this command runs inside session {}, which may not do that for itself; ask an operator",
            dir.id
        );
        Ok(())
    }
}
