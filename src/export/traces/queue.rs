//! The one batch of spans that waits for the receiver.
//!
//! A full batch blocks its caller until the receiver has answered. Spans that are not read yet stay in their journals
//! and transcripts, so an outage costs no memory and loses nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::receiver::{self, Answer, Receiver};
use crate::config::Otlp;
use crate::domain::id::Fingerprint;
use crate::domain::text::count;
use crate::log::OrLog;
use crate::store::traces::Progress;
use crate::wire::otlp::{self, KeyValue, Span};

const MAX_SPANS: usize = 512;
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(16);
/// The longest `Retry-After` that is obeyed.
const MAX_DELAY: Duration = Duration::from_hours(1);

/// How the export goes, for the metrics.
#[derive(Default)]
pub struct Health {
    pub sent: AtomicU64,
    pub rejected: AtomicU64,
    /// The latest request failed, or was rejected whole.
    pub is_failing: AtomicBool,
}

pub struct Queue<'a> {
    pub progress: Progress,
    /// The time spent on requests and between their retries.
    pub sending_time: Duration,
    config: &'a Otlp,
    resource: Vec<KeyValue>,
    receiver: Option<Receiver>,
    spans: Vec<Span>,
    health: Arc<Health>,
    /// Disconnects when `watch` ends.
    stop: mpsc::Receiver<()>,
    /// `watch` ended before a batch was delivered. Nothing more is sent or saved, so the next start sends it.
    is_abandoned: bool,
    say: fn(String),
    /// What the log last said of the receiver, so that it is said once.
    told: Option<String>,
}

impl<'a> Queue<'a> {
    pub fn new(
        config: &'a Otlp,
        progress: Progress,
        health: Arc<Health>,
        stop: mpsc::Receiver<()>,
        say: fn(String),
    ) -> Queue<'a> {
        let mut queue = Queue {
            progress,
            sending_time: Duration::ZERO,
            config,
            resource: receiver::resource(config),
            receiver: None,
            spans: Vec::new(),
            health,
            stop,
            is_abandoned: false,
            say,
            told: None,
        };
        match queue.receiver() {
            Ok(receiver) => say(format!("sending traces to {}", receiver.address())),
            Err(error) => queue.tell_waiting(&format!("{error:#}")),
        }
        queue
    }

    /// Adds a span, and sends the batch if that fills it.
    pub fn push(&mut self, trace: Fingerprint, id: Fingerprint, span: Span) {
        self.progress.add(trace, id);
        self.spans.push(span);
        if self.spans.len() >= MAX_SPANS {
            self.flush();
        }
    }

    /// Sends the batch, and then saves the progress.
    pub fn flush(&mut self) {
        let (spans, start) = (std::mem::take(&mut self.spans), Instant::now());
        if !self.is_abandoned && !spans.is_empty() {
            self.is_abandoned = !self.deliver(&spans);
        }
        if !self.is_abandoned {
            self.progress.save().or_log("save which spans were sent");
        }
        self.sending_time += start.elapsed();
    }

    /// Waits. Returns false, at once, when `watch` is ending.
    pub fn pause(&self, time: Duration) -> bool {
        self.stop.recv_timeout(time) == Err(RecvTimeoutError::Timeout)
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned
    }

    /// Tries until the receiver accepts or rejects the spans. Returns false if `watch` ends first.
    fn deliver(&mut self, spans: &[Span]) -> bool {
        let (total, mut backoff) = (spans.len() as u64, FIRST_BACKOFF);
        let request = otlp::export_request(&self.resource, spans);
        loop {
            let answer = self.receiver().and_then(|receiver| receiver.post(request.clone()));
            match answer.unwrap_or_else(|error| Answer::Failed { cause: format!("{error:#}"), delay: None }) {
                Answer::Accepted { rejected, message } => {
                    self.note_accepted(total, rejected.min(total), &message);
                    return true;
                }
                Answer::Rejected(cause) => {
                    self.health.rejected.fetch_add(total, Ordering::Relaxed);
                    self.health.is_failing.store(true, Ordering::Relaxed);
                    self.tell(format!("the receiver of traces rejects spans, which are not sent again: {cause}"));
                    return true;
                }
                Answer::Failed { cause, delay } => {
                    self.tell_waiting(&cause);
                    let jitter = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
                    if !self.pause(backoff.mul_f64(0.5 + jitter / 2.0).max(delay.unwrap_or_default().min(MAX_DELAY))) {
                        return false;
                    }
                    backoff = (backoff * 2).min(MAX_BACKOFF);
                }
            }
        }
    }

    fn receiver(&mut self) -> anyhow::Result<&Receiver> {
        let receiver = self.receiver.take().map_or_else(|| Receiver::new(self.config), Ok)?;
        Ok(self.receiver.insert(receiver))
    }

    fn note_accepted(&mut self, total: u64, rejected: u64, message: &str) {
        self.health.sent.fetch_add(total - rejected, Ordering::Relaxed);
        self.health.rejected.fetch_add(rejected, Ordering::Relaxed);
        if self.health.is_failing.swap(false, Ordering::Relaxed) {
            self.tell("traces are being sent again".to_owned());
        }
        if rejected > 0 {
            let cause = if message.is_empty() { "it gave no reason" } else { message };
            self.tell(format!("the receiver of traces rejected {}: {cause}", count(rejected, "span")));
        } else if !message.is_empty() {
            self.tell(format!("the receiver of traces warns: {message}"));
        }
    }

    fn tell_waiting(&mut self, cause: &str) {
        self.health.is_failing.store(true, Ordering::Relaxed);
        self.tell(format!("cannot send traces, so they wait: {cause}"));
    }

    fn tell(&mut self, line: String) {
        if self.told.as_ref() != Some(&line) {
            (self.say)(line.clone());
            self.told = Some(line);
        }
    }
}
