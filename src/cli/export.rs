//! `mcpops export`.

use std::cell::RefCell;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context as _;
use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::globals::ConfigUse;
use super::{Globals, naming, output, sessions, tail};
use crate::backend::Following;
use crate::domain::id::SessionId;
use crate::history::evidence::Evidence;
use crate::store::{clock, files};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops export weekly-refresh --output evidence.json")]
pub struct Args {
    /// The session's id or the start of it, as `mcpops sessions --all` lists it
    #[arg(value_parser = SessionId::named)]
    session: SessionId,
    /// Write to this file, which only you can read, instead of stdout
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let backend = globals.backend(ConfigUse::LastGood, Following::Beats)?;
    let Evidence { session, incidents, audit, traffic } = backend.evidence(&naming::noted(&backend, &args.session)?)?;
    backend.unreadable_receipts().iter().for_each(output::note);
    let mut rows = traffic.map(|entry| Ok(tail::as_json(&session.id, &entry?)));
    let document = Document {
        exported: clock::now().rfc3339(),
        mcpops: env!("CARGO_PKG_VERSION"),
        session: sessions::as_json(&session),
        incidents: json!(incidents),
        audit: json!(audit),
        traffic: Streamed(RefCell::new(&mut rows)),
    };
    match &args.output {
        Some(path) => save(path, &document).with_context(|| format!("cannot write {}", path.display()))?,
        None => output::json(&document)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Writes the document to a private file. An existing file is replaced only once the new one is complete.
fn save(path: &Path, document: &Document<'_>) -> anyhow::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    files::create_dir(folder)?;
    let mut out = BufWriter::new(NamedTempFile::new_in(folder)?);
    serde_json::to_writer_pretty(&mut out, document)?;
    writeln!(out)?;
    out.into_inner()?.persist(&path)?;
    Ok(())
}

#[derive(Serialize)]
struct Document<'a> {
    exported: String,
    mcpops: &'static str,
    session: Value,
    incidents: Value,
    audit: Value,
    traffic: Streamed<'a>,
}

/// A JSON array whose items are produced while it is written, so that they are never all in memory.
struct Streamed<'a>(RefCell<&'a mut dyn Iterator<Item = anyhow::Result<Value>>>);

impl Serialize for Streamed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut array = serializer.serialize_seq(None)?;
        for item in &mut *self.0.borrow_mut() {
            let unreadable = |error| S::Error::custom(format_args!("cannot read the session's traffic: {error:#}"));
            array.serialize_element(&item.map_err(unreadable)?)?;
        }
        array.end()
    }
}
