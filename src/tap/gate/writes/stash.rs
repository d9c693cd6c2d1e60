//! The stash: read an item before it is written, and again after.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, anyhow, ensure};
use serde_json::{Map, Value};

use crate::config::Stash;
use crate::domain::guard::Refusal;
use crate::domain::text::{prefix, printable};
use crate::store::clock;
use crate::store::stash::{self, Before, Line};
use crate::tap::gate::tasks::Origin;
use crate::tap::gate::{Gate, Wire};
use crate::wire::json::Json;
use crate::wire::jsonrpc::Message;
use crate::wire::mcp::{Answer, Ask};
use crate::wire::{document, fields};

const MAX_CAUSE_BYTES: usize = 300;

/// A write whose previous value is in hand.
pub struct Stashing<'a> {
    settings: &'a Stash,
    before: Before,
    file: PathBuf,
}

pub fn refusal(error: &anyhow::Error) -> Refusal {
    let cause = format!("{error:#}");
    Refusal::because(format_args!(
        "the previous value could not be stashed ({}), so the write could not be undone",
        printable(prefix(&cause, MAX_CAUSE_BYTES))
    ))
}

impl Stashing<'_> {
    /// Call it once the write is admitted, and before it is forwarded.
    pub fn save(&self) -> Result<(), Refusal> {
        stash::append(&self.file, &Line::Before(Box::new(self.before.clone()))).map_err(|error| refusal(&error.into()))
    }
}

impl Gate {
    pub(super) fn read_before<'a>(
        &self,
        settings: &'a Stash,
        origin: &Origin,
        ask: &Ask<'_>,
        wire: &dyn Wire,
    ) -> anyhow::Result<Stashing<'a>> {
        let arguments: Map<String, Value> =
            serde_json::from_slice(ask.arguments.bytes()).context("the arguments are no JSON object")?;
        let key = settings.key.iter().filter_map(|name| {
            Some((settings.read_as.get(name).unwrap_or(name).clone(), arguments.get(name)?.clone()))
        });
        let read_arguments: Map<String, Value> = key.collect();
        let timeout = Duration::from_secs(settings.timeout_seconds);
        let result = self
            .call_server(wire, &settings.read, &read_arguments, ask.meta, timeout)
            .with_context(|| format!("{} failed", settings.read))?;
        let json = Json::unchecked(&result);
        let mut reading = origin.clone();
        reading.call.name = settings.read.clone();
        ensure!(self.check_tenant(&reading, json, true).refusal.is_none(), "{} failed the tenant check", settings.read);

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
            server: self.server.clone(),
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
        Ok(Stashing { settings, before, file: stash::path(&origin.recorder.dir, origin.owner()) })
    }

    /// A failure here only makes a rollback compare with what was written instead.
    pub(in crate::tap::gate) fn read_after(
        &self,
        stashing: &Stashing<'_>,
        reply: Option<&[u8]>,
        meta: Json<'_>,
        wire: &dyn Wire,
    ) {
        let Stashing { settings, before, file } = stashing;
        let response = reply.and_then(|reply| Message::parse(Json::unchecked(reply)));
        let failed = matches!(response, Some(Message::Response(response)) if matches!(Answer::of(response.body), Answer::Failed(_)));
        let result = self.call_server(
            wire,
            &before.read,
            &before.read_arguments,
            meta,
            Duration::from_secs(settings.timeout_seconds),
        );
        if let Some(fields) = result.ok().and_then(|result| fields::read(Json::unchecked(&result), &before.paths).ok())
        {
            _ = stash::append(file, &Line::After { id: before.id, fields, failed });
        }
    }
}
