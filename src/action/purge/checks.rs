//! What must hold before a tenant is offboarded: no job names it, and no session works for it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, ensure};
use globset::GlobBuilder;
use walkdir::WalkDir;

use super::Subject;
use crate::config::bounded;
use crate::domain::id::TenantId;
use crate::domain::state::session::Session;
use crate::domain::text::count;
use crate::domain::view::plan::{Line, PurgeScope, Reach, Request};
use crate::store::{self, Context};
use crate::wire::{encoding, tenancy};

const MAX_JOB_CONFIG_BYTES: u64 = 64 * bounded::MIB;

#[derive(Default)]
pub struct Checks {
    pub lines: Vec<Line>,
    pub failures: Vec<String>,
    /// The request that would end the tenant's live sessions.
    pub kill: Option<Request>,
}

pub fn run(context: &Context, subject: &Subject, scope: &PurgeScope) -> anyhow::Result<Checks> {
    let mut checks = Checks::default();
    if scope.is_flush {
        return Ok(checks);
    }
    let patterns = &context.config.tenants.job_configs;
    if patterns.is_empty() {
        checks.lines.push(Line::Warning("[tenants] lists no job_configs, so no job was checked.".to_owned()));
    }
    for pattern in patterns {
        match search(pattern, subject, &mut checks.failures) {
            Ok(files) => checks.lines.push(Line::Text(format!("Checked {}.", count(files, "job config")))),
            Err(error) => checks.failures.push(format!("job_configs {}: {error:#}", pattern.display())),
        }
    }
    let mut kills = Vec::new();
    for id in context.state.maybe_live_ids()? {
        let Ok(session) = context.state.session(&id).load() else { continue };
        if can_still_work(&session) && session.opening.tenant.as_ref().is_some_and(|own| subject.names.contains(own)) {
            checks.failures.push(format!("session {id} is live; end it with `mcpops kill {id}`"));
            kills.push(Request::Kill { session: id, reach: Reach::Session });
        }
    }
    checks.kill = if kills.len() > 1 { Some(Request::Several(kills)) } else { kills.pop() };
    Ok(checks)
}

/// Whether the session can still make calls. A killed session's tap and a host without taps are live, but forward none.
fn can_still_work(session: &Session) -> bool {
    store::is_live(session)
        && (session.opening.supervisor.is_some() || session.killed.is_none() && !session.taps.is_empty())
}

/// Adds to `mentions` each line of the matching files that names the subject. Returns how many files it read.
fn search(pattern: &Path, subject: &Subject, mentions: &mut Vec<String>) -> anyhow::Result<u64> {
    let pattern: PathBuf = pattern.components().collect();
    let is_literal = |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(['*', '?', '[', '{']);
    let base: PathBuf = pattern.iter().take_while(is_literal).collect();
    let text = pattern.to_string_lossy();
    let glob = GlobBuilder::new(&text).literal_separator(true).build()?.compile_matcher();
    let is_deep = base == pattern || text.contains("**");
    let depth = if is_deep { usize::MAX } else { pattern.iter().count() - base.iter().count() };
    ensure!(base.exists(), "it matches no file; correct the pattern");
    let mut files = 0;
    for entry in WalkDir::new(&base).follow_links(true).max_depth(depth).sort_by_file_name() {
        let entry = entry?;
        let path = entry.path();
        if !entry.file_type().is_file() || base != pattern && !glob.is_match(path) {
            continue;
        }
        files += 1;
        let bytes =
            bounded::read(path, MAX_JOB_CONFIG_BYTES).with_context(|| format!("cannot read {}", path.display()))?;
        for (line, name) in lines_naming(&bytes, subject) {
            let line = line.map(|number| format!(":{number}")).unwrap_or_default();
            mentions.push(format!("{}{line} still names {name}", path.display()));
        }
    }
    ensure!(files > 0, "it matches no file; correct the pattern");
    Ok(files)
}

/// The numbers of the lines that name the subject. An id that is continued over a line break has no number.
fn lines_naming<'a>(file: &[u8], subject: &'a Subject) -> BTreeMap<Option<usize>, &'a TenantId> {
    let name_in = |text: &str| {
        // In a shell's `${TENANT:-acme}`, the dash is no part of the id. Unmarked UTF-16 has a NUL beside each letter.
        let text = text.replace(":-", ": ").replace('\0', "");
        subject.names.iter().find(|name| tenancy::names(text.as_bytes(), name.as_str()))
    };
    let mut lines = BTreeMap::new();
    // One stray byte makes a UTF-8 file look like another encoding, so it is read both ways.
    for text in [encoding::decode(file).into(), String::from_utf8_lossy(file)] {
        let Some(name) = name_in(&text) else { continue };
        lines.extend(text.lines().zip(1..).filter_map(|(line, number)| Some((Some(number), name_in(line)?))));
        if lines.is_empty() {
            lines.insert(None, name);
        }
    }
    lines
}
