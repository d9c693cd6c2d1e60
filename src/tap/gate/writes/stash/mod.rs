//! The stash: read an item before it is written, and keep what it held.

mod read_back;

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow, ensure};
use serde_json::{Map, Value};

use crate::config::Stash;
use crate::domain::text::{prefix, printable};
use crate::domain::verdict::Refusal;
use crate::log::OrLog;
use crate::process;
use crate::recorder::Recorder;
use crate::store::clock;
use crate::store::stash::{self, Before, Ended, Ending, Line};
use crate::store::tenants::Retired;
use crate::tap::gate::context::TapContext;
use crate::tap::gate::flight::Origin;
use crate::tap::gate::own_calls::Caller;
use crate::tap::gate::tenant::TenantCheck;
use crate::wire::json::Json;
use crate::wire::mcp::Ask;
use crate::wire::{document, fields};

const MAX_CAUSE_BYTES: usize = 300;

/// A write whose item has been read, so that its previous value can be saved.
pub struct Stashing<'a> {
    tap: &'a TapContext,
    settings: &'a Stash,
    before: Before,
    recorder: Arc<Recorder>,
    file: PathBuf,
    /// Whether the previous value is saved and the write's end is not.
    is_open: Cell<bool>,
}

pub fn refusal(error: &anyhow::Error) -> Refusal {
    let cause = format!("{error:#}");
    Refusal::because(format_args!(
        "the previous value could not be stashed ({}), so the write could not be undone",
        printable(prefix(&cause, MAX_CAUSE_BYTES))
    ))
}

impl Stashing<'_> {
    /// Saves the previous value. Call it after the write is admitted, and before it is forwarded.
    pub fn save(&self) -> Result<(), Refusal> {
        if self.is_retired() {
            return Err(Refusal::because("its tenant has been retired"));
        }
        stash::append(&self.file, &Line::Before(Box::new(self.before.clone())))
            .map_err(|error| refusal(&error.into()))?;
        self.is_open.set(true);
        Ok(())
    }

    fn end(&self, ended: Ended) {
        self.is_open.set(false);
        self.append(&Line::Ended(ended));
    }

    /// Appends to the stash. A failure is tolerated, since a missing line only makes a rollback more cautious.
    fn append(&self, line: &Line) {
        stash::append(&self.file, line).or_log("append to the stash");
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.settings.timeout_seconds)
    }

    /// Whether the tenant's purge has begun since the write was saved. Nothing more is then read for it.
    fn is_purged(&self) -> bool {
        self.is_retired() || !self.file.exists()
    }

    fn is_retired(&self) -> bool {
        stash::is_retired(&self.recorder.dir, &self.file, &Retired::read(&self.recorder.context.state))
    }
}

impl Drop for Stashing<'_> {
    /// Records an unknown end. Without one, a rollback would wait for the write for as long as this tap lives.
    fn drop(&mut self) {
        if self.is_open.get() {
            let (id, at) = (self.before.id, clock::now());
            self.end(Ended { id, at, ending: Ending::Unknown, fields: None, is_echoed: false });
        }
    }
}

impl<'a> Stashing<'a> {
    /// Reads the item that a write is about to change.
    pub fn read_before(
        tap: &'a TapContext,
        settings: &'a Stash,
        origin: &Origin,
        ask: &Ask<'_>,
        caller: &Caller<'_>,
        tenants: &TenantCheck,
    ) -> anyhow::Result<Stashing<'a>> {
        let arguments: Map<String, Value> =
            serde_json::from_slice(ask.arguments.bytes()).context("the arguments are no JSON object")?;
        let key = settings.key.iter().filter_map(|name| {
            Some((settings.read_as.get(name).unwrap_or(name).clone(), arguments.get(name)?.clone()))
        });
        let read_arguments: Map<String, Value> = key.collect();
        let result =
            caller.call(&settings.read, &read_arguments).with_context(|| format!("{} failed", settings.read))?;
        let json = Json::unchecked(&result);
        let mut reading = origin.clone();
        reading.call.name = settings.read.clone();
        ensure!(
            tenants.check_data(&reading, json, true).refusal.is_none(),
            "{} failed the tenant check",
            settings.read
        );

        let written: Vec<&String> = arguments
            .keys()
            .filter(|name| !settings.key.contains(name) && !settings.passthrough.contains(name))
            .collect();
        ensure!(!written.is_empty(), "the write has no argument beside its key to put a value back with");
        let is_plain_text = written.len() == 1 && document::documents(json).next().is_none();
        let path_of = |name: &String| {
            settings
                .fields
                .get(name)
                .map_or(if is_plain_text { fields::WHOLE_TEXT } else { name }, String::as_str)
                .to_owned()
        };
        let paths: Vec<(String, String)> = written.into_iter().map(|name| (name.clone(), path_of(name))).collect();
        let before = Before {
            id: origin.call.id,
            at: clock::now(),
            tap: Some(process::current()),
            server: tap.server.clone(),
            write: settings.write.clone(),
            read: settings.read.clone(),
            fields: fields::read(json, &paths).map_err(|missing| {
                anyhow!("{}: {missing}; name it in `key`, `fields` or `passthrough` of this stash", settings.read)
            })?,
            result: String::from_utf8_lossy(&result).into_owned(),
            arguments,
            read_arguments,
            paths,
        };
        let (recorder, file) = (origin.recorder.clone(), stash::path(&origin.recorder.dir, origin.owner()));
        Ok(Stashing { tap, settings, before, recorder, file, is_open: Cell::new(false) })
    }
}
