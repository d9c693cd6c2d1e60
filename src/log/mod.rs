//! The diagnostic log, which `MCPOPS_LOG` turns on. It goes to stderr, and holds ids, sizes and decisions, never
//! payloads.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::domain::text::printable;

const VARIABLE: &str = "MCPOPS_LOG";

type Sink = Box<dyn Fn(&[u8]) + Send + Sync>;

static SINK: OnceLock<Sink> = OnceLock::new();

/// Starts the log if the variable asks for it. A wrong level only gets a message, since it must not stop a tap.
pub fn start() {
    let Some(level) = std::env::var(VARIABLE).ok().filter(|level| !level.is_empty()) else { return };
    let Ok(level) = level.parse::<LevelFilter>() else {
        _ = writeln!(Line, "mcpops: {VARIABLE} must be off, error, warn, info, debug or trace, so nothing is logged");
        return;
    };
    // Only our own events are admitted, since those of the MCP library hold payloads.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let layer = tracing_subscriber::fmt::layer().with_writer(|| Line).with_filter(ours);
    _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer));
}

/// Sends the log somewhere other than straight to stderr, for a process that must never wait for stderr's reader.
pub fn redirect(sink: impl Fn(&[u8]) + Send + Sync + 'static) {
    _ = SINK.set(Box::new(sink));
}

/// Writes one event for each call, as one line of printable text.
struct Line;

impl Write for Line {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = format!("{}\n", printable(String::from_utf8_lossy(bytes).trim_end()));
        match SINK.get() {
            Some(sink) => sink(line.as_bytes()),
            None => _ = io::stderr().write_all(line.as_bytes()),
        }
        Ok(bytes.len())
    }

    fn write_fmt(&mut self, text: std::fmt::Arguments<'_>) -> io::Result<()> {
        self.write_all(text.to_string().as_bytes())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// For a failure that the caller can do nothing about.
pub trait OrLog {
    /// Logs the error, if there is one. `attempt` completes "cannot", as in "remove the live mark".
    fn or_log(self, attempt: &str);
}

impl<T, E: Display> OrLog for Result<T, E> {
    fn or_log(self, attempt: &str) {
        if let Err(error) = self {
            tracing::warn!("cannot {attempt}: {error:#}");
        }
    }
}
