//! A hook's visit to its session: it joins, records its event, brings in the transcript's new rows, and decides.

use super::waiting::Seen;
use super::{Hook, contained};
use crate::domain::event::hook::{Activity, HookFired, HookPoint};
use crate::domain::event::{Event, Identity, Link, Note, NoteKind, Opening, Outcome};
use crate::domain::guard;
use crate::domain::id::{self, Fingerprint, ProcessId};
use crate::domain::verdict::Refusal;
use crate::domain::view::traffic::Side;
use crate::host::hook::Decision;
use crate::log::OrLog;
use crate::process::Process;
use crate::recorder::{NamedFile, Recorder, TranscriptImporter};
use crate::store::hook_state::HookState;
use crate::store::upkeep::Upkeep;
use crate::store::{Reuse, journal};
use crate::wire::framing::INSPECTION_LIMIT;

pub enum Progress {
    /// `None` lets the host go on.
    Done(Option<Decision>),
    Waits,
}

pub struct HookSession<'a> {
    pub hook: &'a Hook<'a>,
    pub recorder: Recorder,
    /// Whether this hook has waited, and so has recorded its event already.
    pub has_waited: bool,
    /// Its lock makes a session's hooks take turns, so that two hooks of one event write one record.
    state: HookState,
    has_imported: bool,
    /// The journal as it was before the session was read for the decision.
    seen: Seen,
}

impl<'a> HookSession<'a> {
    /// Joins the enclosing run, or else the conversation's own session. `None` if there is nothing to do.
    pub fn open(hook: &'a Hook<'a>, has_waited: bool) -> Option<HookSession<'a>> {
        let Hook { start, event, .. } = hook;
        let id = start.id.as_ref().unwrap_or(&event.link.conversation);
        let identity = if start.id.is_some() { start.opening.identity } else { Identity::Host };
        let (dir, is_end) = (start.context.state.session(id), event.point == HookPoint::SessionEnd);
        if is_end && !dir.exists() {
            return None;
        }
        let state = HookState::lock(&dir);
        let opening = Opening {
            identity,
            program: Some(hook.host.host.name().into()),
            directory: event.directory.clone().or_else(|| start.opening.directory.clone()),
            is_from_hook: true,
            ..start.opening.clone()
        };
        let reuse = if is_end { Reuse::Always } else { Reuse::of(identity) };
        let recorder = Recorder::open(&start.context, id, opening, reuse, None).ok()?;
        Some(HookSession { hook, recorder, has_waited, state, has_imported: false, seen: Seen::now(dir.journal()) })
    }

    pub fn advance(&mut self) -> Progress {
        let point = self.hook.event.point;
        if !self.has_waited {
            self.record_event();
        }
        // Whichever source reports a call's result first ends the call.
        if self.hook.host.format.omits_failures() {
            self.import_transcripts();
            self.settle_calls();
        } else {
            self.settle_calls();
            self.import_transcripts();
        }
        if !self.has_waited && matches!(point, HookPoint::Prompt | HookPoint::SessionEnd) {
            self.end_open_calls();
        }
        self.recorder.tick();
        self.seen = Seen::now(self.recorder.dir.journal());
        let progress = match (point, self.hook.event.calls.first()) {
            (HookPoint::BeforeCall, Some(call)) => self.admit(call),
            (HookPoint::Notification, _) => Progress::Done(None),
            (HookPoint::SessionEnd, _) => self.leave(),
            _ if self.hook.can_wait() && self.recorder.read(guard::delay_model_request).is_some() => Progress::Waits,
            _ => Progress::Done(self.stop()),
        };
        if matches!(point, HookPoint::Prompt | HookPoint::BeforeModel) {
            self.track_held_request(&progress);
        }
        if matches!(progress, Progress::Done(Some(Decision::Stop(_)))) && self.hook.event.subagent.is_none() {
            self.record_activity(Activity::Idle);
        }
        progress
    }

    /// Ends a wait that cannot go on.
    pub fn give_up(&self, reason: &str) -> Progress {
        let Refusal { sentence, .. } = Refusal::because(format_args!("the session is held, and {reason}"));
        if let (HookPoint::BeforeCall, Some(call)) = (self.hook.event.point, self.hook.event.calls.first()) {
            self.end(&self.describe(call), Outcome::Refused, &sentence);
        }
        let stop = Progress::Done(Some(Decision::Stop(sentence)));
        self.track_held_request(&stop);
        stop
    }

    /// The stop that a kill or a crossed limit calls for.
    pub fn stop(&self) -> Option<Decision> {
        self.recorder.refuse_model_request().map(|refusal| Decision::Stop(refusal.sentence))
    }

    pub fn close(self) -> Seen {
        // The abridged fold forgets old rows, which is safe only once the transcripts have been read past them.
        if self.has_imported && self.recorder.is_written() {
            journal::refresh_recent(&self.recorder.dir.path()).or_log("save the recent fold");
        }
        if !self.recorder.is_written() {
            self.recorder.dir.mark_gap();
        }
        self.seen
    }

    fn record_event(&self) {
        let (Hook { host, start, event, .. }, recorder) = (self.hook, &self.recorder);
        if recorder.dir.take_gap_mark() {
            recorder.record(Event::Gap(1));
        }
        // A named session imports only the rows since it began, as its conversation may be an old one.
        let since = recorder.read(|session| session.opened_at).filter(|_| start.id.is_some());
        recorder.record_if_news(Event::Linked(Link { since: since.unwrap_or(event.link.since), ..event.link.clone() }));
        if event.point != HookPoint::SessionEnd {
            let (name, point, process) = (host.host.name().into(), event.point, self.host_process());
            let mut fired = HookFired { host: name, point, process, outdated: false };
            // Before the first call, the transcript may hold only the rows of an earlier version.
            if point == HookPoint::BeforeCall && recorder.read(|session| session.hooks.is_news(&fired)) {
                fired.outdated = event.transcript.as_deref().is_some_and(|path| host.format.is_outdated(path));
            }
            recorder.record_if_news(Event::HookFired(fired));
        }
        if let Some(activity) = event.activity {
            self.record_activity(activity);
        }
        if !self.hook.is_inspected {
            self.note_uninspected();
        }
        if event.point == HookPoint::SessionStart {
            Upkeep::default().tick(&start.context);
        }
    }

    fn settle_calls(&self) {
        for call in self.hook.event.calls.iter().filter(|_| !self.has_waited) {
            self.settle(call);
        }
    }

    /// Records a change of activity. A prompt always counts as one, since only the transcript shows the end of a turn.
    fn record_activity(&self, activity: Activity) {
        let known = self.recorder.read(|session| session.hooks.activity.map(|(_, known)| known));
        if known != Some(activity) || self.hook.event.point == HookPoint::Prompt {
            self.recorder.record(Event::Activity(activity));
        }
    }

    /// The host's process, unless it is a daemon, which says nothing about whether this conversation goes on.
    fn host_process(&self) -> Option<ProcessId> {
        let is_own = |process: &&Process| self.hook.host.host.is_process(process) && !process.serves_many();
        self.hook.start.host.as_ref().filter(is_own).map(|process| process.id)
    }

    fn note_uninspected(&self) {
        let (Hook { event, size, host, .. }, id) = (self.hook, self.recorder.next_entry());
        let is_oversized = *size > INSPECTION_LIMIT as u64;
        let cause = match is_oversized {
            true => format!("it is over the inspection limit of {} MiB", INSPECTION_LIMIT >> 20),
            false => "its inspection failed".to_owned(),
        };
        self.recorder.excerpt(id, Side::Response, None, &format!("a {} event is uninspected: {cause}", event.name));
        let server = id::name(host.host.name());
        self.recorder.record(Event::Note(Note { id, server, kind: NoteKind::Uninspected, size: *size }));
        if !is_oversized {
            self.recorder.record(Event::Gap(1));
        }
    }

    /// Brings in the cost so far, from where the last hook stopped reading.
    fn import_transcripts(&mut self) {
        let Hook { host, event, .. } = self.hook;
        let has_own_files = host.format.names_subagent_transcripts();
        let named = NamedFile {
            conversation: event.link.conversation.clone(),
            path: event.transcript.clone(),
            is_main: !(has_own_files && event.subagent.is_some()),
            // Where events name every file, the costly search is left to the ends of a turn.
            searches: !has_own_files || matches!(event.point, HookPoint::Prompt | HookPoint::SessionEnd),
        };
        let import = || {
            let run = self.recorder.read(|session| session.opening.run);
            let saved = self.state.read::<(Fingerprint, _)>().filter(|(saved_run, _)| *saved_run == run);
            let mut importer =
                TranscriptImporter::resuming(saved.map(|(_, bookmarks)| bookmarks).unwrap_or_default(), named);
            importer.copy(&self.recorder);
            // Rows that could not be recorded are read again by the next hook.
            if self.recorder.is_written() {
                self.state.write(&(run, importer.bookmarks()));
            }
        };
        self.has_imported = contained(import).is_some();
        if !self.has_imported {
            self.recorder.record(Event::Gap(1));
        }
    }

    fn leave(&self) -> Progress {
        self.recorder.checkpoint();
        // Any other session may have several hosts, and outlives each.
        if self.recorder.read(|session| session.opening.identity == Identity::Host && !session.hooks.fired.is_empty()) {
            self.recorder.record(Event::HostLeft);
            self.recorder.leave();
        }
        Progress::Done(None)
    }
}
