//! What purges have erased, so that no reader shows it again from a host's transcript.
//!
//! A retirement ends when its tenant is reinstated. A receipt stays, and still covers what came before its purge.

pub mod past_links;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use serde::Deserialize;

use super::content::naming;
use super::receipts::{Mark, Marks};
use super::tenants::Retired;
use super::{Context, StateDir, files, receipts};
use crate::config::Config;
use crate::domain::event::Call;
use crate::domain::id::{Fingerprint, Name, SessionId, TenantId};
use crate::domain::time::{Time, rfc3339};
use crate::domain::view::traffic::{Entry, Item};
use crate::wire::json::Json;
use crate::wire::tenancy;

/// The part of a receipt that says what was erased.
#[derive(Clone, PartialEq, Deserialize)]
struct Purge {
    tenant: TenantId,
    aliases: Vec<TenantId>,
    /// False for a flush, which leaves the stored content.
    retired: bool,
    #[serde(with = "rfc3339")]
    time: Time,
    #[serde(default)]
    conversations: BTreeSet<SessionId>,
    #[serde(default)]
    marks: Marks,
}

impl Purge {
    fn names(&self) -> impl Iterator<Item = &TenantId> {
        std::iter::once(&self.tenant).chain(&self.aliases)
    }
}

/// The purges of this machine. The default is for a reader that has not read them yet, and hides all of a transcript.
#[derive(Default, PartialEq)]
pub struct Purges {
    all: Vec<Purge>,
    /// Whether every receipt has been read. If not, any text of a transcript may be a purged tenant's.
    is_complete: bool,
    /// A message for each receipt that cannot be read.
    pub problems: Vec<String>,
    /// The arguments that name a tenant, for each server that has its own.
    tenant_arguments: BTreeMap<Name, Vec<String>>,
    /// What each receipt that has a mark says of it.
    marks: HashMap<Fingerprint, Vec<Marked>>,
}

#[derive(Clone, PartialEq)]
struct Marked {
    /// When the tenant's part in the original began.
    since: Time,
    /// The times through which the calls and the text of a later fork are hidden.
    through: [Option<Time>; 2],
}

impl Purges {
    /// Reads them once.
    pub fn read(context: &Context) -> Arc<Purges> {
        let mut reader = PurgeReader::new(&context.config);
        reader.refresh(&context.state);
        reader.purges
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Whether a conversation can be hidden by its marks.
    pub fn has_marks(&self) -> bool {
        !self.marks.is_empty()
    }

    /// The times through which the calls and the text of a conversation with this mark are hidden.
    pub(super) fn of_mark(&self, mark: Mark) -> [Option<Time>; 2] {
        let applying = self.marks.get(&mark.fingerprint).into_iter().flatten().filter(|it| mark.at >= it.since);
        [0, 1].map(|side| applying.clone().filter_map(|it| it.through[side]).max())
    }

    fn index_marks(&mut self) {
        for purge in &self.all {
            let through = self.of_tenant(&purge.tenant);
            for (marks, calls_through) in [(&purge.marks.own, through), (&purge.marks.calling, None)] {
                for (mark, &since) in marks {
                    self.marks.entry(*mark).or_default().push(Marked { since, through: [calls_through, through] });
                }
            }
        }
    }

    /// The names of the tenants whose data of this time is erased.
    pub(super) fn names(&self, at: Time) -> impl Iterator<Item = &TenantId> {
        self.all.iter().filter(move |purge| at <= purge.time).flat_map(Purge::names)
    }

    /// The time through which a tenant's data is erased.
    pub(super) fn of_tenant(&self, tenant: &TenantId) -> Option<Time> {
        self.all.iter().filter(|purge| purge.names().any(|name| name == tenant)).map(|purge| purge.time).max()
    }

    /// The time through which the data is erased of the tenants that receipts tie to a conversation. They are known
    /// even after retention has removed the journals.
    pub(super) fn of_conversation(&self, conversation: &SessionId) -> Option<Time> {
        let listing = self.all.iter().filter(|purge| purge.conversations.contains(conversation));
        listing.filter_map(|purge| self.of_tenant(&purge.tenant)).max()
    }

    /// Removes the excerpts that a purge erases from an entry. `tenant` is its session's. Returns whether it was a
    /// purged tenant's as a whole.
    pub fn erase_from(&self, entry: &mut Entry, tenant: Option<&TenantId>) -> bool {
        let call = if let Item::Call(call, _) = &entry.item { Some(call) } else { None };
        self.erase(entry.at, call, tenant, [&mut entry.request, &mut entry.response])
    }

    pub(super) fn erase(
        &self,
        at: Time,
        call: Option<&Call>,
        tenant: Option<&TenantId>,
        [request, response]: [&mut Option<String>; 2],
    ) -> bool {
        let tenant = call.and_then(|call| call.tenant.as_ref()).or(tenant);
        let paths = call.and_then(|call| self.tenant_arguments.get(&call.server)).map(Vec::as_slice);
        let asked = request.as_deref().unwrap_or_default();
        let is_for = |name: &TenantId| {
            let arguments = Json::unchecked(asked.as_bytes());
            let named = [tenancy::named_in(arguments), tenancy::at_paths(arguments, paths.unwrap_or_default())];
            named.iter().flatten().any(|id| id == name.as_str())
                || tenant.map_or_else(|| naming::in_request(asked, name), |tenant| tenant == name)
        };
        let is_whole = self.names(at).any(is_for);
        request.take_if(|_| is_whole);
        response.take_if(|reply| is_whole || self.names(at).any(|name| naming::in_reply(reply, name)));
        is_whole
    }
}

/// Follows the purges. A refresh with no change reads no file, and a readable receipt is read only once.
pub struct PurgeReader {
    /// A new `Arc` whenever they change.
    pub purges: Arc<Purges>,
    retired: Retired,
    receipts: BTreeMap<PathBuf, Purge>,
    /// The last change of the receipts' folder, once that is too old for another to share its timestamp.
    settled: Option<SystemTime>,
}

impl PurgeReader {
    /// Reads nothing yet.
    pub fn new(config: &Config) -> PurgeReader {
        let servers = config.servers.iter().filter(|(_, server)| !server.tenant_arguments.is_empty());
        let tenant_arguments = servers.map(|(name, server)| (name.clone(), server.tenant_arguments.clone())).collect();
        let purges = Arc::new(Purges { tenant_arguments, ..Purges::default() });
        PurgeReader { purges, retired: Retired::default(), receipts: BTreeMap::new(), settled: None }
    }

    /// Returns whether the purges have changed.
    pub fn refresh(&mut self, state: &StateDir) -> bool {
        // A receipt is written before its retirement ends, so this order misses no purge.
        let retired = self.retired.all.clone();
        self.retired.refresh(state);
        let changed = receipts::folder(state).metadata().and_then(|folder| folder.modified()).ok();
        // A receipt that is repaired in place does not change its folder.
        if self.purges.is_complete && changed.is_some() && changed == self.settled && retired == self.retired.all {
            return false;
        }
        self.settled = changed.filter(|changed| changed.elapsed().is_ok_and(|age| age.as_secs() >= 1));
        let problems = self.read_receipts(state);
        let standing = self.retired.all.iter().map(|retirement| Purge {
            tenant: retirement.tenant.clone(),
            aliases: retirement.aliases.clone(),
            retired: true,
            time: Time(i64::MAX),
            conversations: BTreeSet::new(),
            marks: Marks::default(),
        });
        let all = self.receipts.values().filter(|purge| purge.retired).cloned().chain(standing).collect();
        let tenant_arguments = self.purges.tenant_arguments.clone();
        let mut purges =
            Purges { all, is_complete: problems.is_empty(), problems, tenant_arguments, marks: HashMap::new() };
        purges.index_marks();
        let has_changed = purges != *self.purges;
        if has_changed {
            self.purges = Arc::new(purges);
        }
        has_changed
    }

    /// Reads the receipts that are new. Returns a message for each that cannot be read.
    fn read_receipts(&mut self, state: &StateDir) -> Vec<String> {
        const EFFECT: &str = "no text of a transcript is shown, since receipts say what a purge erased";
        let paths = match receipts::of_this_machine(state) {
            Ok(paths) => paths,
            Err(error) => return vec![format!("{error}; until it can be read, {EFFECT}")],
        };
        let (mut known, mut problems) = (std::mem::take(&mut self.receipts), Vec::new());
        for path in paths {
            match known.remove(&path).map_or_else(|| files::read_json(&path), Ok) {
                Ok(purge) => _ = self.receipts.insert(path, purge),
                Err(error) => problems.push(format!(
                    "cannot read the receipt {}: {error}; until you restore or remove it, {EFFECT}",
                    path.display()
                )),
            }
        }
        problems.sort();
        problems
    }
}
