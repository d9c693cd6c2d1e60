//! Converts the rows of a transcript into the events that taps and the meter record.

use std::path::PathBuf;
use std::sync::OnceLock;

use serde_json::Value;

use super::denial::is_denial;
use super::marks;
use super::transcript::dialogue::Dialogue;
use super::transcript::heading::Heading;
use crate::config::prices::{PriceSettings, Prices};
use crate::domain::event::ToolRef;
use crate::domain::event::usage::{Compaction, ErrorClass, ModelError, Pricing, Source, Turn};
use crate::domain::event::{Call, Cause, Event, Images, Outcome, Record, Reply, Role};
use crate::domain::id::{self, EntryId, Fingerprint, Name};
use crate::domain::money::Usd;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::wire::classify::{classify, error_words};
use crate::wire::json::{self, Json};
use crate::wire::usage::Billable;
use crate::wire::{excerpt, mask, reply, tenancy};

const MAX_ERROR_BYTES: usize = 4096;
/// How many calls a parser keeps while it waits for their results.
pub const MAX_OPEN_CALLS: usize = 1_000;

/// Reads one file's rows in order.
pub trait Parser: Send {
    /// Adds a row's events to `out`. Returns `None` for a row of a known type that cannot be read.
    fn read(&mut self, row: &[u8], out: &mut Rows<'_>) -> Option<()>;

    /// The calls that have no result so far, and so no event, with the time of each.
    fn unanswered(&self) -> Vec<(Time, ToolRef)> {
        Vec::new()
    }

    /// What a parser in another process needs to count the cost of the rows that follow. It is stored, so it must be
    /// small and hold no payloads.
    fn memory(&self) -> Value {
        Value::Null
    }

    /// Goes on from another parser's [`Parser::memory`], in the middle of a file.
    fn recall(&mut self, _memory: Value) -> Option<()> {
        Some(())
    }
}

/// An event, with its excerpts if they were asked for. They are not redacted yet.
pub struct Row {
    pub record: Record,
    pub request: Option<String>,
    pub response: Option<String>,
    /// The sub-agent whose event it is. It is set only if the dialogue was asked for.
    pub subagent: Option<Name>,
}

/// The entry id of an event, if it is one that comes from a transcript.
pub fn entry_of(event: &Event) -> Option<EntryId> {
    match event {
        Event::Observed(observed) => Some(observed.0.id),
        Event::Turn(turn) if turn.source == Source::Transcript => Some(turn.id),
        Event::ModelError(error) if error.source == Source::Transcript => Some(error.id),
        Event::Compacted(compaction) => Some(compaction.id),
        _ => None,
    }
}

/// Prices that are parsed when a turn first needs them.
pub struct Pricer {
    settings: PriceSettings,
    loaded: OnceLock<(Prices, Option<String>)>,
}

impl Pricer {
    pub fn new(settings: &PriceSettings) -> Pricer {
        Pricer { settings: settings.clone(), loaded: OnceLock::new() }
    }

    /// The prices. If the user's price file is broken, the other rates are used, so that a ceiling still works.
    fn prices(&self) -> &Prices {
        let load = || match Prices::load(&self.settings) {
            Ok(prices) => (prices, None),
            Err(error) => {
                let mut settings = self.settings.clone();
                settings.litellm_file = None;
                (Prices::load(&settings).expect("the bundled prices are tested"), Some(format!("{error:#}")))
            }
        };
        &self.loaded.get_or_init(load).0
    }

    pub fn problem(&self) -> Option<&String> {
        self.loaded.get()?.1.as_ref()
    }
}

/// A model response.
pub struct Usage<'a> {
    /// Identifies the response. It must be the same each time that the row is read.
    pub key: Fingerprint,
    pub response: Option<Fingerprint>,
    pub model: &'a str,
    pub billable: Billable,
    pub partial: bool,
}

/// A failed model request.
pub struct Failure<'a> {
    pub key: Fingerprint,
    pub status: Option<u16>,
    pub body: &'a str,
    /// The class, if the host reports one. Otherwise it is worked out from the status and the body.
    pub class: Option<ErrorClass>,
    pub retry: bool,
    pub gave_up: bool,
}

/// A call whose result is yet to be seen.
pub struct Asked {
    call: Call,
    /// The start of its arguments, which an error may quote.
    arguments: Box<[u8]>,
    excerpt: Option<String>,
}

impl Asked {
    pub fn tool(&self) -> ToolRef {
        self.call.tool()
    }

    /// Adds the fingerprint of the id that the host also gives its hooks, so that the call counts once.
    pub fn with_id(mut self, id: Fingerprint) -> Asked {
        self.call.host_id = Some(id);
        self
    }
}

pub struct Answered<'a> {
    pub result: Json<'a>,
    /// The error message, if the call failed.
    pub failure: Option<String>,
    pub micros: u64,
    /// The declared media type and the base64 data of each image.
    pub images: Vec<(Name, Json<'a>)>,
}

impl Answered<'_> {
    pub fn reply(self, call: &Call, arguments: &[u8]) -> Reply {
        let read = match &self.failure {
            Some(words) if is_denial(words) => {
                Reply { cause: Cause::Denied, ..reply::of_error(call, arguments, None, words) }
            }
            Some(words) => reply::of_error(call, arguments, None, words),
            None => reply::of_result(call, self.result),
        };
        Reply { lone_surrogate: json::has_lone_surrogate(self.result.bytes()), ..self.measured(read) }
    }

    /// The reply with its time and its sizes.
    fn measured(&self, read: Reply) -> Reply {
        let Answered { result, micros, images, .. } = self;
        let size = |data: Json<'_>| data.escaped().unwrap_or_default().len() as u64 * 3 / 4;
        let largest = images.iter().max_by_key(|(_, data)| size(*data));
        Reply {
            size: result.bytes().len() as u64,
            micros: *micros,
            images: largest.map(|(media_type, data)| Images {
                count: images.len() as u64,
                replaced: 0,
                media_type: media_type.clone(),
                bytes: size(*data),
            }),
            ..read
        }
    }
}

/// Collects the events that parsers find.
pub struct Rows<'a> {
    pricer: &'a Pricer,
    with_excerpts: bool,
    only_counts: bool,
    pub rows: Vec<Row>,
    /// The host's working directory.
    pub directory: Option<PathBuf>,
    pub heading: Heading,
    /// Set it to gather what was said.
    pub dialogue: Option<Dialogue>,
}

impl<'a> Rows<'a> {
    pub fn new(pricer: &'a Pricer, with_excerpts: bool) -> Rows<'a> {
        let (rows, directory, heading, dialogue) = Default::default();
        Rows { pricer, with_excerpts, only_counts: false, rows, directory, heading, dialogue }
    }

    /// For a reader that runs no guards. A successful result is measured but not read, which is most of a call's work.
    pub fn counting(pricer: &'a Pricer) -> Rows<'a> {
        Rows { only_counts: true, ..Rows::new(pricer, false) }
    }

    pub fn works_in(&mut self, directory: Option<Json<'_>>) {
        if self.directory.is_none() {
            self.directory = directory.and_then(Json::text).map(|path| path.into_owned().into());
        }
    }

    pub fn turn(&mut self, at: Time, usage: Usage<'_>) {
        let price = self.pricer.prices().price(&[usage.model], &usage.billable, at);
        self.priced_turn(at, usage, price.cost, price.pricing);
    }

    /// A response whose cost the host has recorded.
    pub fn reported_turn(&mut self, at: Time, usage: Usage<'_>, cost: Usd) {
        self.priced_turn(at, usage, cost, Pricing::Reported);
    }

    fn priced_turn(&mut self, at: Time, usage: Usage<'_>, cost: Usd, pricing: Pricing) {
        let turn = Turn {
            id: EntryId(usage.key.0),
            response: usage.response,
            model: id::name(usage.model),
            tokens: usage.billable.tokens,
            cost,
            source: Source::Transcript,
            pricing,
            partial: usage.partial,
            latency_ms: None,
        };
        self.push(at, Event::Turn(turn), None, None);
    }

    pub fn compacted(&mut self, at: Time, key: Fingerprint) {
        self.push(at, Event::Compacted(Compaction { id: compaction_id(key) }), None, None);
    }

    /// Notes a compaction that a fork copied from its parent. It is no event of this conversation.
    pub fn copied_compaction(&mut self, at: Time, key: Fingerprint) {
        self.heading.marks.push(marks::of_compaction(at, compaction_id(key)));
    }

    pub fn error(&mut self, at: Time, failure: Failure<'_>) {
        let words = error_words(failure.body);
        let error = ModelError {
            id: EntryId(failure.key.0),
            model: Name::default(),
            status: failure.status,
            class: failure.class.unwrap_or_else(|| classify(failure.status, failure.body)),
            fingerprint: mask::error_fingerprint(&words),
            source: Source::Transcript,
            latency_ms: None,
            retry: failure.retry,
            gave_up: failure.gave_up,
            account: Default::default(),
        };
        self.push(at, Event::ModelError(error), None, self.with_excerpts.then_some(words));
    }

    pub fn ask(&self, key: Fingerprint, server: &str, tool: &str, arguments: Option<Json<'_>>) -> Asked {
        let arguments = arguments.filter(|arguments| !arguments.is_null()).unwrap_or(Json::unchecked(b"{}"));
        let (canonical, signature) = mask::arguments(arguments, &crate::domain::event::policy::IGNORED_ARGUMENTS);
        let call = Call {
            id: EntryId(key.0),
            server: id::name(server),
            name: id::name(tool),
            role: Role::Tool,
            size: arguments.bytes().len() as u64,
            arguments: canonical,
            signature,
            tenant: tenancy::named_in(arguments).first().and_then(|tenant| tenant.parse().ok()),
            ..Call::default()
        };
        let excerpt = self.with_excerpts.then(|| excerpt::shorten(arguments).into_owned());
        Asked { call, arguments: reply::quotable(arguments).into(), excerpt }
    }

    /// A call of one of the host's own tools.
    pub fn ask_builtin(
        &self,
        key: Fingerprint,
        tool: &str,
        arguments: Option<Json<'_>>,
        read_only_tools: &[&str],
    ) -> Asked {
        let mut asked = self.ask(key, Call::BUILTIN_SERVER, tool, arguments);
        (asked.call.builtin, asked.call.read_only) = (true, read_only_tools.contains(&tool));
        asked
    }

    /// A call that its user stopped or declined. That is no error.
    pub fn cancel(&mut self, at: Time, asked: Asked) {
        let reply = Reply::without_result(asked.call.id, Outcome::Cancelled, 0);
        self.push(at, Event::Observed(Box::new((asked.call, reply))), asked.excerpt, None);
    }

    pub fn answer(&mut self, at: Time, asked: Asked, answered: Answered<'_>) {
        let result = answered.result;
        let reply = match self.only_counts && answered.failure.is_none() {
            true => answered.measured(Reply::without_result(asked.call.id, Outcome::Ok, 0)),
            false => answered.reply(&asked.call, &asked.arguments),
        };
        let response = self.with_excerpts.then(|| excerpt::shorten(result).into_owned());
        self.push(at, Event::Observed(Box::new((asked.call, reply))), asked.excerpt, response);
    }

    fn push(&mut self, at: Time, event: Event, request: Option<String>, response: Option<String>) {
        let subagent = self.dialogue.as_ref().and_then(|dialogue| dialogue.speaker.clone());
        let record = Record::new(at, event);
        self.heading.marks.extend(marks::of_record(&record));
        self.rows.push(Row { record, request, response, subagent });
    }
}

fn compaction_id(key: Fingerprint) -> EntryId {
    EntryId(key.and(Fingerprint::of("compacted")).0)
}

pub fn time(stamp: Option<Json<'_>>) -> Option<Time> {
    Time::parse_rfc3339(&stamp?.text()?)
}

pub fn is(value: Option<Json<'_>>, expected: &str) -> bool {
    value.and_then(Json::escaped) == Some(expected.as_bytes())
}

pub fn name(value: Option<Json<'_>>) -> Name {
    id::name(&value.and_then(Json::text).unwrap_or_default())
}

/// The fingerprint of a non-empty string, computed as the meter does for a response id.
pub fn fingerprint(value: Option<Json<'_>>) -> Option<Fingerprint> {
    value?.text().filter(|text| !text.is_empty()).map(|text| Fingerprint::of(&*text))
}

/// The media type of the image in a `data:` URL, and the URL as its data.
pub fn data_url(url: Json<'_>) -> Option<(Name, Json<'_>)> {
    let start = url.text_prefix(64)?;
    let media_type = start.strip_prefix("data:")?.split([';', ',']).next()?;
    media_type.starts_with("image/").then(|| (id::name(media_type), url))
}

/// The start of an error's text: of a string, of the texts in a list of blocks, or else of the raw JSON.
pub fn words(content: Json<'_>) -> String {
    let texts = content.elements().filter_map(|block| block.get("text")).chain([content]);
    let words = texts.filter_map(|text| text.text_prefix(MAX_ERROR_BYTES)).take(4).collect::<Vec<_>>().join("\n");
    if words.is_empty() { excerpt::of_bytes(content.bytes()).into_owned() } else { words }
}

/// Whether the session has yet to count this event. A turn with no response id cannot be matched to the meter's, so a
/// metered session skips it, or it would count twice.
pub fn is_news(session: &Session, event: &Event) -> bool {
    let is_unmatched = matches!(event, Event::Turn(turn) if turn.response.is_none());
    !(is_unmatched && session.sources.has_meter) && session.is_news(event)
}
