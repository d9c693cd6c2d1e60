//! Records a hook's calls and their results, each once, however many sources report them.

use super::session::{HookSession, Progress};
use crate::domain::event::hook::HookPoint;
use crate::domain::event::{Call, Event, Outcome, Reply, Role};
use crate::domain::guard;
use crate::domain::id::{EntryId, Fingerprint, Name, TenantId};
use crate::domain::state::pending::Pending;
use crate::domain::state::session::Session;
use crate::domain::verdict::{Refusal, Verdict};
use crate::domain::view::controls::METER_TAP;
use crate::domain::view::traffic::Side;
use crate::host::Answered;
use crate::host::hook::{CallResult, Decision, HookCall};
use crate::process;
use crate::recorder::whole_if_abridged;
use crate::store::clock;
use crate::store::content::naming;
use crate::wire::json::Json;
use crate::wire::{excerpt, mask, reply, tenancy};

impl HookSession<'_> {
    pub fn describe(&self, asked: &HookCall<'_>) -> Call {
        let (recorder, config) = (&self.recorder, &self.recorder.context.config);
        let (mut arguments, signature) = mask::arguments(asked.arguments, &recorder.ignored_arguments);
        let origin = self.agent().and(asked.id.unwrap_or(asked.stamp)).and(Fingerprint::of(&asked.tool));
        if !self.hook.is_inspected {
            // Without a fingerprint of their own, different calls would look like a loop.
            arguments = origin;
        }
        let is_configured_read_only = |server: &Name| {
            config.servers.get(server).is_some_and(|settings| settings.read_only_tools.matches(server, &asked.tool))
        };
        let named = tenancy::named_in(asked.arguments).into_iter().next().filter(|_| recorder.tenant.is_none());
        Call {
            id: EntryId(origin.and(arguments).0),
            server: asked.server.clone().unwrap_or(Name::const_new(Call::BUILTIN_SERVER)),
            name: asked.tool.clone(),
            role: Role::Tool,
            size: if self.hook.is_inspected { asked.arguments.bytes().len() as u64 } else { self.hook.size },
            arguments,
            signature,
            tenant: named.and_then(|id| config.tenants.canonical(&id).parse().ok()),
            read_only: asked.read_only || asked.server.as_ref().is_some_and(is_configured_read_only),
            builtin: asked.server.is_none(),
            hooked: true,
            host_id: asked.id,
            agent: Some(self.agent()),
            ..Call::default()
        }
    }

    /// Decides on a call that is about to run.
    pub fn admit(&self, asked: &HookCall<'_>) -> Progress {
        let mut call = self.describe(asked);
        if let Some(server) = &asked.server {
            self.recorder.follow_stops(Some(server));
        }
        let (is_held, is_queued, is_open, is_known) = self.recorder.read(|session| {
            let is_open = session.pending.contains_key(&call.id);
            // With no ids, an event that equals that of a call which has run is a new call.
            let has_run = !is_open && guard::refuse_call(session, &call).is_none();
            if call.host_id.is_none() && has_run && session.sources.is_counted(&call) {
                call.id =
                    EntryId(Fingerprint(call.id.0).and(Fingerprint(session.iterations + session.builtin_calls)).0);
            }
            let is_known = is_open || session.sources.is_counted(&call);
            (guard::delay_call(session, &call).is_some(), session.waiting.contains_key(&call.id), is_open, is_known)
        });
        if is_held && (is_queued || is_known || asked.is_step) {
            return Progress::Waits;
        }
        if is_open {
            return Progress::Done(self.stop());
        }
        if is_known || asked.is_step {
            return self.refuse(self.bar(&call).or_else(|| self.recorder.read(|it| guard::refuse_call(it, &call))));
        }
        // A tap decides on its own calls. One that is held waits here, where the host does not time it out.
        if !is_held && !is_queued && self.recorder.read(|session| is_wrapped(session, &call)) {
            return Progress::Done(self.stop());
        }
        call.has_waited = is_queued;
        if !is_queued {
            self.excerpt(&call, asked, Side::Request, &excerpt::shorten(asked.arguments));
        }
        match self.recorder.admit(&call, self.bar(&call)) {
            Verdict::Waits(_) => Progress::Waits,
            Verdict::Accepted | Verdict::TooLate => Progress::Done(None),
            Verdict::Refused(refusal) => {
                self.end(&call, Outcome::Refused, &refusal.sentence);
                self.refuse(Some(refusal))
            }
        }
    }

    /// Records the result of a call, if the event has one.
    pub fn settle(&self, asked: &HookCall<'_>) {
        let Some(result) = &asked.result else { return };
        let call = self.describe(asked);
        if let Some(Pending { call, at, .. }) = self.recorder.read(|session| open_call(session, &call).cloned()) {
            let mut reply = self.reply(&call, asked, result);
            reply.micros = result.duration.unwrap_or_else(|| clock::now().since(at)).as_micros() as u64;
            self.recorder.record(Event::Reply(reply));
            return;
        }
        // No hook fired before this call, as when Claude Code rejects an edit that matches nothing.
        let is_new = |session: &Session| !is_wrapped(session, &call) && session.sources.is_new_call(&call);
        if !asked.is_step && self.recorder.read(is_new) && whole_if_abridged(&self.recorder).as_ref().is_none_or(is_new)
        {
            self.excerpt(&call, asked, Side::Request, &excerpt::shorten(asked.arguments));
            let reply = self.reply(&call, asked, result);
            self.recorder.record(Event::Observed(Box::new((call, reply))));
        }
    }

    /// Ends the calls for which the host never reported a result: at a prompt those of its agent, and at the end of a
    /// conversation's own session all.
    pub fn end_open_calls(&self) {
        let ends_all = self.hook.event.point == HookPoint::SessionEnd && self.hook.start.id.is_none();
        let is_over = |call: &&Call| call.hooked && (ends_all || call.agent == Some(self.agent()));
        let (admitted, waiting): (Vec<Call>, Vec<Call>) = self.recorder.read(|session| {
            let admitted = session.pending.values().map(|pending| &pending.call);
            (admitted.filter(is_over).cloned().collect(), session.waiting.values().filter(is_over).cloned().collect())
        });
        for call in &admitted {
            self.end(call, Outcome::Cancelled, "its turn ended, and the host reported no result");
        }
        for call in &waiting {
            self.end(call, Outcome::Refused, "its turn ended while it was held");
        }
    }

    /// Lists this agent's next model request as waiting for as long as its hook waits, as the meter does.
    pub fn track_held_request(&self, progress: &Progress) {
        let is_it = |call: &&Call| call.role == Role::Routine && call.agent == Some(self.agent());
        let listed = self.recorder.read(|session| session.waiting.values().find(is_it).map(|call| call.id));
        match (progress, listed) {
            (Progress::Waits, None) => {
                let (id, agent) = (self.recorder.next_entry(), Some(self.agent()));
                let (server, name, role) = (METER_TAP, "held request".into(), Role::Routine);
                self.recorder.record(Event::Waiting(Call {
                    id,
                    server,
                    name,
                    role,
                    agent,
                    hooked: true,
                    ..Call::default()
                }));
            }
            (Progress::Done(decision), Some(id)) => {
                let outcome = if decision.is_some() { Outcome::Refused } else { Outcome::Ok };
                self.recorder.record(Event::Reply(Reply::without_result(id, outcome, 0)));
            }
            _ => {}
        }
    }

    /// Records that a call ended without a result.
    pub fn end(&self, call: &Call, outcome: Outcome, reason: &str) {
        self.recorder.excerpt(call.id, Side::Response, call.tenant.as_ref(), reason);
        self.recorder.record(Event::Reply(Reply::without_result(call.id, outcome, 0)));
    }

    /// Identifies the conversation or sub-agent that the event is from.
    fn agent(&self) -> Fingerprint {
        let event = self.hook.event;
        Fingerprint::of(event.link.conversation.as_str()).and(Fingerprint::of(event.subagent.as_deref().unwrap_or("")))
    }

    /// The reason to refuse that the journal cannot know. A built-in call that only names a retired tenant goes on,
    /// since it may be a person's own work on the offboarding.
    fn bar(&self, call: &Call) -> Option<Refusal> {
        let owners = self.recorder.tenant.iter().chain(call.tenant.iter().filter(|_| !call.builtin));
        let tenant = self.recorder.retired_among(owners.map(TenantId::as_str))?;
        Some(Refusal::because(format_args!("tenant {tenant} is retired, so do no more work for it")))
    }

    fn refuse(&self, refusal: Option<Refusal>) -> Progress {
        Progress::Done(self.stop().or(refusal.map(|refusal| Decision::Deny(refusal.sentence))))
    }

    /// Stores the result's excerpt, and returns its record.
    fn reply(&self, call: &Call, asked: &HookCall<'_>, result: &CallResult<'_>) -> Reply {
        if !self.hook.is_inspected {
            return Reply { size: self.hook.size, ..Reply::without_result(call.id, Outcome::Uninspected, 0) };
        }
        let value = Json::unchecked(&result.value);
        self.excerpt(call, asked, Side::Response, &excerpt::shorten(value));
        if result.is_interrupted {
            return Reply::without_result(call.id, Outcome::Cancelled, 0);
        }
        let micros = result.duration.unwrap_or_default().as_micros() as u64;
        let answered =
            Answered { result: value, failure: result.failure.clone(), micros, images: result.images.clone() };
        answered.reply(call, reply::quotable(asked.arguments))
    }

    /// Stores one side of a call, unless its arguments name a retired tenant. The store cannot check that for a result,
    /// since another process stored the request.
    fn excerpt(&self, call: &Call, asked: &HookCall<'_>, side: Side, text: &str) {
        let retirements = self.recorder.retirements();
        let mut retired = retirements.iter().flat_map(|retirement| retirement.names());
        let is_named = |name| naming::in_request(&excerpt::shorten(asked.arguments), name);
        if self.hook.is_inspected && !retired.any(is_named) {
            self.recorder.excerpt(call.id, side, call.tenant.as_ref(), text);
        }
    }
}

/// Whether a running tap of the session will see this MCP call.
fn is_wrapped(session: &Session, call: &Call) -> bool {
    let mut taps = session.taps.iter().filter(|tap| session.sources.is_server_of(&tap.server, call));
    !call.builtin && taps.any(|tap| process::is_alive(tap.process))
}

/// The open call that a result belongs to. With no ids it is the latest with the same arguments, or else the latest
/// of the tool, since a user or another hook may have changed the arguments.
fn open_call<'a>(session: &'a Session, finished: &Call) -> Option<&'a Pending> {
    let latest = |is_match: &dyn Fn(&Call) -> bool| {
        let open = session.pending.values().filter(|open| open.call.hooked && is_match(&open.call));
        open.max_by_key(|open| open.position)
    };
    latest(&|call| call.join_key() == finished.join_key()).or_else(|| {
        let is_unmatched = finished.host_id.is_none() && session.sources.is_new_call(finished);
        latest(&|call| is_unmatched && call.host_id.is_none() && call.tool() == finished.tool())
    })
}
