//! A span before it is given its place in a trace.

use std::time::Duration;

use crate::domain::id::Fingerprint;
use crate::domain::time::Time;
use crate::domain::view::summary::Summary;
use crate::wire::otlp::{KeyValue, Span, SpanKind, Value};

/// The key of a trace's root span.
pub const ROOT: Fingerprint = Fingerprint(0);

pub struct Draft {
    /// Tells the span from the others of its trace. It comes from the records, so every reading gives the same.
    pub key: Fingerprint,
    name: String,
    kind: SpanKind,
    pub start: Time,
    pub duration: Duration,
    attributes: Vec<KeyValue>,
    error: Option<String>,
    /// Until this time a later record may still change the span, so it is not sent.
    pub final_at: Time,
}

impl Draft {
    /// A span of no length, named by an operation and, unless that is empty, its target.
    pub fn new(key: Fingerprint, operation: &str, target: &str, kind: SpanKind, start: Time) -> Draft {
        let name = format!("{operation} {target}").trim_end().to_owned();
        let (duration, attributes, error, final_at) = Default::default();
        Draft { key, name, kind, start, duration, attributes, error, final_at }
    }

    pub fn end(&self) -> Time {
        self.start + self.duration
    }

    pub fn lasting(self, duration: Duration) -> Draft {
        Draft { duration, ..self }
    }

    pub fn final_at(self, final_at: Time) -> Draft {
        Draft { final_at, ..self }
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Draft {
        self.attributes.push(KeyValue::new(key, value));
        self
    }

    pub fn with_known(self, key: &str, value: Option<impl Into<Value>>) -> Draft {
        value.into_iter().fold(self, |draft, value| draft.with(key, value))
    }

    /// Marks the span as failed, if there is an error. That must be a code or a class, never an error's own text.
    pub fn failed(self, error: Option<&str>) -> Draft {
        Draft { error: error.map(str::to_owned), ..self.with_known("error.type", error) }
    }
}

/// The trace of one session.
pub struct Trace {
    pub key: Fingerprint,
    /// The attributes that each of its spans gets, unless it has its own.
    shared: Vec<KeyValue>,
}

impl Trace {
    pub fn of(session: &Summary) -> Trace {
        let key = Fingerprint::of(session.run_id.as_str());
        let shared = [
            ("mcpops.session.id", Some(session.id.as_str())),
            ("mcpops.run_id", Some(session.run_id.as_str())),
            ("mcpops.job", Some(session.job.as_str())),
            ("mcpops.tenant", session.tenant.as_ref().map(|tenant| tenant.as_str())),
        ];
        let shared = shared.into_iter().filter_map(|(name, value)| Some(KeyValue::new(name, value?))).collect();
        Trace { key, shared }
    }

    pub fn span(&self, draft: Draft) -> Span {
        let Draft { key, name, kind, start, duration, mut attributes, error, .. } = draft;
        for shared in &self.shared {
            if attributes.iter().all(|own| own.key != shared.key) {
                attributes.push(shared.clone());
            }
        }
        // No id may be all zeroes.
        let id = |key| self.key.and(key).0.max(1).to_be_bytes().to_vec();
        let nanos = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let start = start.since(Time(0));
        Span {
            trace_id: [self.key.0.to_be_bytes().to_vec(), id(Fingerprint::of("trace"))].concat(),
            span_id: id(key),
            parent_span_id: if key == ROOT { Vec::new() } else { id(ROOT) },
            name,
            kind,
            start_time_unix_nano: nanos(start),
            end_time_unix_nano: nanos(start.saturating_add(duration)),
            attributes,
            error,
        }
    }
}

/// The key of a span of this sort, such as "call".
pub fn key(sort: &str, number: u64) -> Fingerprint {
    Fingerprint::of(sort).and(Fingerprint(number))
}
