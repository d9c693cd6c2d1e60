//! What only the transcripts have of a session's story: its prompts, its answer, its sub-agents and some excerpts.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::domain::event::{Link, ToolRef};
use crate::domain::id::{EntryId, Fingerprint, SessionId};
use crate::domain::text::and_list;
use crate::domain::time::Time;
use crate::domain::view::story::{Quote, Story};
use crate::domain::view::summary::{Coverage, Summary};
use crate::domain::view::timeline::nesting::Subagents;
use crate::domain::view::timeline::row::{Notice, NoticeKind, Row, Totals};
use crate::domain::view::timeline::steps::agent_id;
use crate::history::transcripts::Transcripts;
use crate::host::{self, Dialogue, Message, MessageKind, Rows, Transcript};
use crate::store::erasure::Erasure;
use crate::store::receipts::Mark;
use crate::wire::excerpt;

/// How much of the first prompt and of the final answer is shown.
const MAX_QUOTE_BYTES: usize = 32 * 1024;
/// How much is shown of any other message, and how many of the latest of those get a row.
const MAX_MESSAGE_BYTES: usize = 2 * 1024;
const MAX_MESSAGES: usize = 200;

#[derive(Default)]
pub struct Transcribed {
    conversations: BTreeMap<SessionId, (Transcript, Dialogue)>,
    /// The request and the response of each entry. They are not masked yet.
    excerpts: HashMap<EntryId, [Option<String>; 2]>,
    pub subagents: Subagents,
    pub marks: Vec<Mark>,
}

impl Transcribed {
    /// Reads the new rows of the session's conversations. Returns whether there were any.
    pub fn read(&mut self, id: &SessionId, linked: &[Link], transcripts: &Transcripts) -> bool {
        let links: Vec<Link> = transcripts.links_of(id).into_iter().chain(linked.iter().cloned()).collect();
        if self.conversations.keys().any(|known| links.iter().all(|link| link.conversation != *known)) {
            *self = Transcribed::default();
        }
        for link in links {
            if !self.conversations.contains_key(&link.conversation) {
                let conversation = link.conversation.clone();
                self.conversations.extend(Transcript::new(link).map(|it| (conversation, (it, Dialogue::default()))));
            }
        }
        let (mut has_news, mut was_replaced) = (false, false);
        for (conversation, (transcript, dialogue)) in &mut self.conversations {
            match transcripts.index.conversations.get(conversation) {
                Some(listed) => listed.files().for_each(|path| transcript.add(path.clone())),
                None => transcript.find_files(),
            }
            let said = |dialogue: &Dialogue| (dialogue.messages.len(), dialogue.messages.last().cloned());
            let (before, mut out) = (said(dialogue), Rows::new(&transcripts.index.pricer, true));
            out.dialogue = Some(std::mem::take(dialogue));
            was_replaced |= transcript.read(&mut out);
            *dialogue = out.dialogue.unwrap_or_default();
            self.marks.extend(out.heading.marks);
            has_news |= !out.rows.is_empty() || said(dialogue) != before;

            let id_of = |subagent: &str| agent_id(conversation.as_str(), subagent);
            self.subagents.parents.extend(dialogue.nested().map(|(child, parent)| (id_of(child), id_of(parent))));
            self.subagents.starts.extend(dialogue.tasks.iter().map(|(subagent, task)| (id_of(subagent), task.at)));
            for row in out.rows {
                self.subagents.note(&row.record.event, row.subagent.as_deref().map(id_of));
                let entry =
                    host::entry_of(&row.record.event).filter(|_| row.request.is_some() || row.response.is_some());
                self.excerpts.extend(entry.map(|entry| (entry, [row.request, row.response])));
            }
        }
        if was_replaced {
            *self = Transcribed::default();
            self.read(id, linked, transcripts);
        }
        has_news || was_replaced
    }

    pub fn conversations(&self) -> impl Iterator<Item = &SessionId> {
        self.conversations.keys()
    }

    pub fn excerpts(&self, entry: EntryId) -> [Option<String>; 2] {
        let masked = |text: &Option<String>| text.as_deref().map(|text| excerpt::of_text(text).into_owned());
        self.excerpts.get(&entry).map(|both| both.each_ref().map(masked)).unwrap_or_default()
    }

    /// The start of a sub-agent's prompt.
    pub fn task(&self, subagent: Fingerprint, erasure: &Erasure) -> Option<String> {
        let task = self.conversations.iter().find_map(|(conversation, (_, dialogue))| {
            let mut tasks = dialogue.tasks.iter();
            tasks.find(|(name, _)| agent_id(conversation.as_str(), name) == subagent).map(|(_, task)| task)
        });
        task.filter(|task| !erasure.hides(&task.text, task.at)).map(|task| task.shown(MAX_MESSAGE_BYTES))
    }

    /// The story with these rows, and with those of the prompts and the answers among them.
    pub fn story(
        &self,
        rows: Vec<Row>,
        totals: Totals,
        session: &Summary,
        owners: &Transcripts,
        erasure: &Erasure,
    ) -> Story {
        let messages = self.messages(&session.id, owners);
        let quote = |message: &Message| match erasure.hides(&message.text, message.at) {
            true => Quote::Missing(why_hidden(erasure)),
            false => Quote::Text(message.shown(MAX_QUOTE_BYTES)),
        };
        let missing =
            |lack: &str| Quote::Missing(self.why_none(erasure, session.started_at).unwrap_or_else(|| lack.to_owned()));
        let first = messages.iter().position(|message| message.kind == MessageKind::Prompt);
        let last = messages.last().copied();
        let no_answer = if session.is_live { "none yet" } else { "it ended without one" };
        let mut story = Story {
            prompt: first.map_or_else(|| missing("its transcript has none"), |first| quote(messages[first])),
            answer: last.filter(|last| last.kind == MessageKind::Answer).map_or_else(|| missing(no_answer), quote),
            last_words: last
                .filter(|it| it.kind == MessageKind::Remark)
                .and_then(|it| quote(it).text().map(Into::into)),
            rows,
            totals,
        };
        for (place, message) in messages.iter().enumerate() {
            let is_quoted = Some(place) == first || place + 1 == messages.len();
            let kind = match message.kind {
                _ if erasure.hides(&message.text, message.at)
                    || !is_quoted && place + MAX_MESSAGES < messages.len() =>
                {
                    continue;
                }
                MessageKind::Prompt => NoticeKind::Prompt,
                MessageKind::Answer => NoticeKind::Answer,
                MessageKind::Remark => continue,
            };
            let text = message.shown(if is_quoted { MAX_QUOTE_BYTES } else { MAX_MESSAGE_BYTES });
            story.insert(Row::of_notice(message.at, Notice::new(kind, kind.into(), text)));
        }
        // A tap or a hook records a call when it starts, so only a session without them lacks these.
        if session.coverage == Coverage::Observed {
            for (at, tool) in self.unanswered(&session.id, owners) {
                let words = format!("{tool} has no result{}", if session.is_live { " yet" } else { "" });
                story.insert(Row::of_notice(at, Notice::new(NoticeKind::Note, "call", words)));
            }
        }
        story
    }

    fn unanswered(&self, id: &SessionId, owners: &Transcripts) -> BTreeSet<(Time, ToolRef)> {
        let own = self.conversations.iter().flat_map(|(conversation, (transcript, _))| {
            transcript.unanswered().filter(move |(at, _)| owners.owner(conversation, *at) == id)
        });
        own.collect()
    }

    /// The messages that belong to the session, oldest first. A resumed conversation has some for each of its runs.
    pub fn messages(&self, id: &SessionId, owners: &Transcripts) -> Vec<&Message> {
        let mut all = Vec::new();
        for (conversation, (_, dialogue)) in &self.conversations {
            all.extend(dialogue.messages.iter().filter(|message| owners.owner(conversation, message.at) == id));
        }
        all.sort_by_key(|message| message.at);
        all
    }

    /// Why no message at all can be shown, if that is so.
    fn why_none(&self, erasure: &Erasure, started_at: Time) -> Option<String> {
        let transcripts = || self.conversations.values().map(|(transcript, _)| transcript);
        if self.conversations.is_empty() {
            let hosts: Vec<&str> = host::HOSTS.iter().filter(|it| it.has_transcripts()).map(|it| it.title()).collect();
            Some(format!("there is no transcript; mcpops reads those of {}", and_list(&hosts)))
        } else if erasure.hides_all_text(started_at) {
            Some(why_hidden(erasure))
        } else if self.conversations.values().any(|(_, dialogue)| !dialogue.messages.is_empty()) {
            None
        } else if transcripts().any(Transcript::exists) {
            transcripts().flat_map(Transcript::problems).next()
        } else {
            transcripts().next().map(|it| format!("its transcript is not in {}", it.link.home.display()))
        }
    }
}

fn why_hidden(erasure: &Erasure) -> String {
    match erasure.purges().is_complete() {
        true => "not shown, since it may be the text of a purged tenant".to_owned(),
        false => "not shown, since the receipt of a purge cannot be read".to_owned(),
    }
}
