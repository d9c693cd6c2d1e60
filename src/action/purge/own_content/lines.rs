//! Finds the tenant's lines in excerpt and stash files outside its own folder.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io::{self, BufRead};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Context as _;

use crate::action::purge::{Subject, remove};
use crate::domain::event::Event;
use crate::domain::id::{EntryId, Name};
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

/// Finds the replies that name the subject. Also finds the requests that name it and belong to no other tenant, with
/// their replies.
pub fn of_excerpts(
    context: &Context,
    dir: &SessionDir,
    folder: &Path,
    subject: &Subject,
) -> anyhow::Result<Option<Lines>> {
    let is_tenantless = folder == content::folder(dir, None);
    // A call is filed under its first tenant argument, which may be an OAuth client beside the real tenant.
    let is_no_tenant = LazyCell::new(|| {
        let owner = content::tenants(dir).find(|tenant| content::folder(dir, Some(tenant)) == folder);
        owner.is_some_and(|owner| {
            !context.config.tenants.aliases.contains_key(&owner) && !tenants::is_known(&context.state, &owner)
        })
    });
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

    let mut requests = HashSet::new();
    Lines::find(folder.join(content::EXCERPTS), |line| {
        let Ok(excerpt) = serde_json::from_slice::<Excerpt<'_>>(line) else {
            return (is_tenantless && names_subject(subject, line)).then_some("a torn line");
        };
        match excerpt.side {
            Side::Request => is_subjects_request(&excerpt).then(|| requests.insert(excerpt.id)).map(|_| "a request"),
            Side::Response => {
                let is_named = || subject.names.iter().any(|name| naming::in_reply(&excerpt.text, name));
                (requests.contains(&excerpt.id) || is_named()).then_some("a reply")
            }
        }
    })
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
