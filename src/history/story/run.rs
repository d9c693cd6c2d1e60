//! A session as one side of a comparison.

use std::collections::BTreeMap;

use super::StoryReader;
use crate::domain::id::{Fingerprint, Name};
use crate::domain::text::{shortened, with_plain_letters};
use crate::domain::view::comparison::run::{ModelUse, Run, RunCall};
use crate::domain::view::summary::Summary;
use crate::domain::view::timeline::row::{is_failure, reply_text};
use crate::domain::view::timeline::rows::entry_of;
use crate::domain::view::timeline::steps::is_work;
use crate::domain::view::traffic::Item;
use crate::history::sessions::Sessions;
use crate::host::MessageKind;
use crate::wire::shape;

/// How much of a prompt, of arguments and of an error is kept.
const MAX_TEXT_BYTES: usize = 240;

impl StoryReader {
    pub fn run(&self, sessions: &Sessions, session: Summary) -> Run {
        let erasure = self.erasure(sessions, &session);
        let (mut fill, versions) = (self.filler(&erasure), &self.timeline.session().server_versions);
        let (mut calls, mut turn, mut models) = (Vec::new(), 0, BTreeMap::<Name, ModelUse>::new());
        let mut servers: BTreeMap<Name, Option<Name>> =
            versions.iter().map(|(server, version)| (server.clone(), Some(version.clone()))).collect();
        for step in self.timeline.layout.ordered(self.timeline.steps()) {
            let Some(entry) = entry_of(step, session.is_live, &mut fill) else { continue };
            let (call, reply) = match &entry.item {
                Item::Call(call, reply) if is_work(call) => (call, reply),
                Item::Turn(response) => {
                    let used = models.entry(response.model.clone()).or_default();
                    (*used, turn) = (ModelUse { turns: used.turns + 1, cost: used.cost + response.cost }, turn + 1);
                    continue;
                }
                _ => continue,
            };
            if !call.builtin {
                servers.entry(call.server.clone()).or_default();
            }
            let has_failed = is_failure(&entry.item);
            // A tenant's id may look like any other, and yet another tenant is a real difference.
            let tenant = Fingerprint::of(call.tenant.as_ref().map_or("", |tenant| tenant.as_str()));
            calls.push(RunCall {
                at: step.at,
                tool: call.tool(),
                turn,
                exact: call.signature.arguments.unwrap_or(call.arguments),
                shape: entry.request.as_deref().map(|arguments| shape::of(arguments).and(tenant)),
                outcome: entry.outcome_in_words().unwrap_or_default().into(),
                has_failed,
                result: reply.as_ref().map(|reply| reply.result).unwrap_or_default(),
                arguments: entry
                    .request
                    .as_deref()
                    .map(|arguments| shortened(&with_plain_letters(arguments), MAX_TEXT_BYTES)),
                error: entry
                    .response
                    .as_deref()
                    .filter(|_| has_failed)
                    .map(|reply| shortened(&reply_text(reply), MAX_TEXT_BYTES)),
            });
        }
        let messages = self.transcribed.messages(&session.id, &sessions.transcripts);
        let prompt =
            messages.into_iter().find(|it| it.kind == MessageKind::Prompt).filter(|it| !erasure.hides(&it.text, it.at));
        let prompt_shape = prompt.map(|prompt| shape::of(&prompt.text));
        Run { prompt: prompt.map(|prompt| prompt.shown(MAX_TEXT_BYTES)), prompt_shape, calls, models, servers, session }
    }
}
