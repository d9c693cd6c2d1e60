//! Which sessions took part in a host's conversation, for whom, and when, as their journals tell it.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::Context as _;
use memchr::memmem;

use crate::action::purge::{Subject, remove};
use crate::domain::event::{Event, Link, Record};
use crate::domain::id::{ProcessId, SessionId, TenantId};
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::host;
use crate::log::OrLog;
use crate::store::journal::{self, Fold, Journal};
use crate::store::lines::Cursor;
use crate::store::{self, SessionDir, StateDir, files};

/// A host writes a few rows before it has started its taps, and after it has stopped them.
const HOST_OUTLASTS_TAP: Duration = Duration::from_secs(5);

/// One session's part in a conversation.
pub struct Run {
    pub dir: SessionDir,
    pub link: Link,
    pub tenant: Option<TenantId>,
    /// The session was started for the subject, made a call for it, or got a reply that was the subject's.
    pub involves_subject: bool,
    pub is_live: bool,
    /// A host resumed the conversation later. The journal does not say for which tenant.
    pub was_resumed: bool,
    is_supervised: bool,
    pub span: RangeInclusive<Time>,
}

impl Run {
    /// Whether a row of this time was written while the session's host ran.
    pub fn covers_row(&self, at: Time) -> bool {
        let slack = if self.is_supervised { Duration::ZERO } else { HOST_OUTLASTS_TAP };
        (*self.span.start() - slack..=*self.span.end() + slack).contains(&at)
    }

    /// Copies into the journal the figures that only the transcript has. No guard runs, since the session is over.
    pub fn keep_figures(&self, records: &[Record]) -> io::Result<()> {
        let mut journal = Journal::cached(files::open_append(&self.dir.journal())?, &self.dir.path(), Fold::Whole);
        let mut session = Session::default();
        let changed = journal.file.metadata()?.modified()?;
        journal.catch_up(&mut session)?;
        for record in records.iter().filter(|record| self.span.contains(&record.at)) {
            if host::is_news(&session, &record.event) {
                journal.append(record, &mut session)?;
            }
        }
        // Retention reads the file's time as the session's age, which this write must not reset.
        journal.file.set_modified(changed).or_log("restore the time of a journal");
        journal.file.sync_data()
    }
}

/// The conversations that involve the subject, each with all the sessions that link it.
pub fn by_conversation(state: &StateDir, subject: &Subject) -> anyhow::Result<Vec<Vec<Run>>> {
    if !may_involve_any(state, subject)? {
        return Ok(Vec::new());
    }
    Ok(all(state, subject)?.into_values().filter(|runs| runs.iter().any(|run| run.involves_subject)).collect())
}

pub fn may_involve_any(state: &StateDir, subject: &Subject) -> io::Result<bool> {
    Ok(state.session_ids()?.iter().any(|id| may_involve(&state.session(id), subject).unwrap_or(true)))
}

/// Every conversation that a journal links, with all the sessions that link it.
pub fn all(state: &StateDir, subject: &Subject) -> anyhow::Result<BTreeMap<SessionId, Vec<Run>>> {
    let dirs: Vec<SessionDir> = state.session_ids()?.iter().map(|id| state.session(id)).collect();
    let (mut runs, mut first_joined) = (Vec::new(), HashMap::new());
    for dir in &dirs {
        let read = remove::unless_gone(read(dir, subject, &mut first_joined));
        runs.extend(read.with_context(|| format!("cannot read {}", dir.journal().display()))?);
    }
    let mut conversations = BTreeMap::<SessionId, Vec<Run>>::new();
    for (of_session, taps) in runs {
        // A tap may have waited in another session until its host named the conversation.
        let first_tap = taps.iter().filter_map(|tap| first_joined.get(tap)).min();
        for mut run in of_session {
            let start = first_tap.map_or(*run.span.start(), |joined| *joined.min(run.span.start()));
            run.span = start.max(run.link.since)..=*run.span.end();
            conversations.entry(run.link.conversation.clone()).or_default().push(run);
        }
    }
    Ok(conversations)
}

/// Whether the journal has a link and one of the subject's names. This is much quicker than folding it.
fn may_involve(dir: &SessionDir, subject: &Subject) -> io::Result<bool> {
    let (mut has_link, mut has_name) = (false, false);
    Cursor::default().read(&File::open(dir.journal())?, u64::MAX, usize::MAX, |line| {
        let holds = |text: &str| memmem::find(line.unwrap_or_default(), text.as_bytes()).is_some();
        has_link = has_link || holds("\"linked\"");
        has_name = has_name || subject.names.iter().any(|name| holds(name.as_str()));
    })?;
    Ok(has_link && has_name)
}

/// A session's runs, one for each link, and its taps. Notes in `first_joined` when each tap first joined a session.
fn read(
    dir: &SessionDir,
    subject: &Subject,
    first_joined: &mut HashMap<ProcessId, Time>,
) -> io::Result<(Vec<Run>, Vec<ProcessId>)> {
    let (mut session, mut taps, mut last) = (Session::default(), Vec::new(), Time::default());
    let (mut has_called, mut was_resumed) = (false, false);
    let is_subject = |tenant: &Option<TenantId>| tenant.as_ref().is_some_and(|tenant| subject.names.contains(tenant));
    journal::read(&File::open(dir.journal())?, &mut Cursor::default(), u64::MAX, |record| {
        session.apply(record);
        match &record.event {
            Event::TapJoined(tap) => {
                let joined = first_joined.entry(tap.process).or_insert(record.at);
                *joined = record.at.min(*joined);
                taps.push(tap.process);
            }
            Event::Call(call) => has_called |= is_subject(&call.tenant),
            Event::Observed(observed) => has_called |= is_subject(&observed.0.tenant),
            Event::Resumed => was_resumed = true,
            _ => {}
        }
        last = last.max(record.at);
    })?;
    let end = session.ended.as_ref().map_or(last, |(at, _)| *at);
    let run = |link: &Link| Run {
        dir: dir.clone(),
        link: link.clone(),
        tenant: session.opening.tenant.clone(),
        involves_subject: has_called || session.tenants_served().any(|tenant| subject.names.contains(&tenant)),
        is_live: store::is_live(&session),
        was_resumed,
        is_supervised: session.opening.supervisor.is_some(),
        span: session.opened_at.unwrap_or(end)..=end,
    };
    Ok((session.links.iter().map(run).collect(), taps))
}
