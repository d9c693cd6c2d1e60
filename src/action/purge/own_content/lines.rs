//! Finds the tenant's lines in excerpt and stash files outside its own folder.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io::{self, BufRead};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Context as _;

use super::copies::Copies;
use crate::action::purge::{Subject, remove};
use crate::domain::event::Event;
use crate::domain::id::{EntryId, Name, TenantId};
use crate::domain::view::traffic::Side;
use crate::log::OrLog;
use crate::store::content::{self, Excerpt, naming};
use crate::store::lines::{Cursor, skip_hole};
use crate::store::{Context, SessionDir, files, journal, stash, tenants};
use crate::wire::json::Json;
use crate::wire::tenancy;

pub struct Lines {
    pub path: PathBuf,
    /// The metadata of the file when it was read.
    metadata: Metadata,
    /// A description and the byte range of each line, in the file's order.
    pub found: Vec<(&'static str, Range<u64>)>,
}

impl Lines {
    /// The lines that `pick` gives a name to. `None` if there are none.
    fn find(path: PathBuf, mut pick: impl FnMut(&[u8]) -> Option<&'static str>) -> anyhow::Result<Option<Lines>> {
        let mut read = || {
            let file = File::open(&path)?;
            let (mut found, mut start) = (Vec::new(), skip_hole(&file, 0));
            for line in io::BufReader::new(&file).split(b'\n') {
                let line = line?;
                let end = start + line.len() as u64;
                found.extend((!line.is_empty()).then(|| pick(&line)).flatten().map(|what| (what, start..end)));
                start = end + 1;
            }
            Ok((file.metadata()?, found))
        };
        let read = remove::unless_gone(read()).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(read.filter(|(_, found)| !found.is_empty()).map(|(metadata, found)| Lines { path, metadata, found }))
    }

    /// Blanks the lines from the last to the first. After a crash, a second run can then still find a reply through its
    /// request.
    pub fn blank(&self, erased: &mut dyn FnMut(u64)) -> anyhow::Result<()> {
        let file = File::options().write(true).open(&self.path)?;
        // A new run may have taken over the session's id, and with it this path.
        anyhow::ensure!(file.metadata()?.ino() == self.metadata.ino(), "it was replaced meanwhile");
        for (_, span) in self.found.iter().rev() {
            files::blank(&file, span.clone())?;
            erased(1);
        }
        Ok(())
    }
}

/// Whether a folder of content is named after an id that is no known tenant. A call is filed under its first tenant
/// argument, which may be an OAuth client beside the real tenant.
pub fn is_of_unknown_id(context: &Context, dir: &SessionDir, folder: &Path) -> bool {
    let is_known = |id: &TenantId| {
        let mut aliases = context.config.tenants.aliases.iter();
        aliases.any(|(tenant, aliases)| tenant == id || aliases.contains(id)) || tenants::is_known(&context.state, id)
    };
    content::tenants(dir).find(|tenant| content::folder(dir, Some(tenant)) == folder).is_some_and(|id| !is_known(&id))
}

/// Finds the replies that name the subject, and the `copies`. Also finds the requests that name it and belong to no other
/// tenant, with their replies. Returns those lines, and the saved results and images of their calls.
pub fn of_excerpts(
    context: &Context,
    dir: &SessionDir,
    folder: &Path,
    subject: &Subject,
    copies: &Copies,
) -> anyhow::Result<(Option<Lines>, Vec<PathBuf>)> {
    let is_tenantless = folder == content::folder(dir, None);
    let is_no_tenant = LazyCell::new(|| is_of_unknown_id(context, dir, folder));
    let servers = LazyCell::new(|| servers_of_calls(dir));
    let is_subject = |id: &String| subject.names.iter().any(|name| name.as_str() == id);
    let is_subjects_request = |Excerpt { id, text, .. }: &Excerpt<'_>| {
        let arguments = Json::unchecked(text.as_bytes());
        if !is_tenantless {
            return tenancy::named_in(arguments).iter().any(is_subject) && *is_no_tenant;
        }
        // The call may be older than the config's paths. Another server's paths would match a number by chance.
        let is_at_path = context.config.servers.iter().any(|(server, settings)| {
            tenancy::at_paths(arguments, &settings.tenant_arguments).iter().any(is_subject)
                && servers.get(id) == Some(server)
        });
        is_at_path || subject.names.iter().any(|name| naming::in_request(text, name))
    };

    let (mut calls, mut saved) = (HashSet::new(), Vec::new());
    let (originals, mut noted) = (content::original_files(folder), Vec::new());
    let lines = Lines::find(folder.join(content::EXCERPTS), |line| {
        let Ok(excerpt) = serde_json::from_slice::<Excerpt<'_>>(line) else {
            return (is_tenantless && names_subject(subject, line)).then_some("a torn line");
        };
        let is_copy = copies.holds(&excerpt, is_tenantless);
        if excerpt.side == Side::Request {
            return (is_copy || is_subjects_request(&excerpt)).then(|| calls.insert(excerpt.id)).map(|_| "a request");
        }
        let is_named = || subject.names.iter().any(|name| naming::in_reply(&excerpt.text, name));
        let is_subjects = is_copy || calls.contains(&excerpt.id) || is_named();
        // The note that names a saved image is written just before the reply that held the image.
        let is_in_text =
            |file: &&PathBuf| file.file_name().is_some_and(|it| excerpt.text.contains(&*it.to_string_lossy()));
        let earlier = noted.len();
        noted.extend(originals.iter().filter(is_in_text).cloned());
        if is_subjects {
            calls.insert(excerpt.id);
            saved.append(&mut noted);
        } else if noted.len() == earlier {
            noted.clear();
        }
        is_subjects.then_some("a reply")
    })?;
    let is_subjects_result = |file: &PathBuf| content::call_of_result(file).is_some_and(|call| calls.contains(&call));
    saved.extend(content::result_files(folder).into_iter().filter(is_subjects_result));
    Ok((lines, saved))
}

fn servers_of_calls(dir: &SessionDir) -> HashMap<EntryId, Name> {
    let mut servers = HashMap::new();
    let Ok(file) = File::open(dir.journal()) else { return servers };
    journal::read(&file, &mut Cursor::default(), u64::MAX, |record| match &record.event {
        Event::Call(call) | Event::Waiting(call) => _ = servers.insert(call.id, call.server.clone()),
        Event::Observed(observed) => _ = servers.insert(observed.0.id, observed.0.server.clone()),
        _ => {}
    })
    .or_log("read the servers of a journal's calls");
    servers
}

/// The stashed writes whose item's key names the subject, and whether any other line mentions it.
pub fn of_stash(folder: &Path, subject: &Subject) -> anyhow::Result<(Option<Lines>, bool)> {
    let (mut writes, mut mentions) = (HashSet::new(), false);
    let lines = Lines::find(folder.join(stash::FILE), |line| {
        // Each kind of line is an object with one member, whose value is the write's id or holds it.
        let (_, value) = Json::unchecked(line).members().next()?;
        let [id, key] = value.pick(["id", "read_arguments"]);
        let id = id.unwrap_or(value).number::<u64>()?;
        let key = key.map(|key| String::from_utf8_lossy(key.bytes()));
        if key.is_some_and(|key| subject.names.iter().any(|name| naming::in_request(&key, name))) {
            writes.insert(id);
        }
        mentions |= !writes.contains(&id) && names_subject(subject, line);
        writes.contains(&id).then_some("a stashed value")
    })?;
    Ok((lines, mentions))
}

pub fn names_subject(subject: &Subject, text: &[u8]) -> bool {
    subject.names.iter().any(|name| naming::in_text(text, name))
}
