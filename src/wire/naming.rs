//! What a request says of its job: its name, its tenant, and how it has ended.

use percent_encoding::percent_decode;

use super::json::Json;
use crate::domain::event::RunOutcome;
use crate::domain::id::{self, InvalidId, TenantId};

/// The keys of the job, the tenant and the outcome in `params._meta`.
const META_KEYS: [&str; 3] = ["dev.mcpops/session", "dev.mcpops/tenant", "dev.mcpops/outcome"];
/// The same as headers.
pub const HEADERS: [&str; 3] = ["mcpops-session", "mcpops-tenant", "mcpops-outcome"];
/// The same in W3C baggage.
const BAGGAGE_KEYS: [&str; 3] = ["mcpops.session", "mcpops.tenant", "mcpops.outcome"];
pub const BAGGAGE: &str = "baggage";

/// The job, the tenant and the outcome as a request gives them, unchecked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Naming([Option<String>; 3]);

/// A [`Naming`] that has been checked.
#[derive(Debug, Default, PartialEq)]
pub struct Names {
    pub job: Option<String>,
    pub tenant: Option<TenantId>,
    /// The request is its job's last.
    pub outcome: Option<RunOutcome>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadName {
    #[error(transparent)]
    Tenant(#[from] InvalidId),
    #[error("{0:?} is not an outcome: use succeeded, failed or stopped")]
    Outcome(id::Name),
    #[error("it gives an outcome and names no job; send the job's name with it")]
    OutcomeWithoutJob,
}

impl Naming {
    /// An empty value names nothing.
    pub fn new(values: [Option<String>; 3]) -> Naming {
        Naming(values.map(|value| value.filter(|value| !value.is_empty())))
    }

    /// What a request's `_meta` says, or else its headers. In each place a name's own key wins over baggage.
    pub fn of_request(meta: Json<'_>, in_headers: &Naming) -> Naming {
        let [job, tenant, outcome, baggage] = meta.pick([META_KEYS[0], META_KEYS[1], META_KEYS[2], BAGGAGE]);
        // An id may be a number. Any other value is kept as it was written, so that it is not taken for none.
        let text =
            |value: Json<'_>| value.text().unwrap_or_else(|| String::from_utf8_lossy(value.bytes())).into_owned();
        let own = Naming::new([job, tenant, outcome].map(|value| value.filter(|it| !it.is_null()).map(text)));
        let in_baggage = baggage.and_then(Json::text).map(|list| Naming::in_baggage(list.as_bytes()));
        own.or(in_baggage.unwrap_or_default()).or(in_headers.clone())
    }

    pub fn in_baggage(list: &[u8]) -> Naming {
        Naming::new(BAGGAGE_KEYS.map(|key| members(list).find_map(|member| value_of(member, key))))
    }

    /// Fills in what this lacks from `other`.
    pub fn or(mut self, other: Naming) -> Naming {
        for (ours, theirs) in self.0.iter_mut().zip(other.0) {
            *ours = ours.take().or(theirs);
        }
        self
    }

    pub fn check(self) -> Result<Names, BadName> {
        let Naming([job, tenant, outcome]) = self;
        let all = [RunOutcome::Succeeded, RunOutcome::Failed, RunOutcome::Stopped];
        let known =
            |word: String| all.into_iter().find(|it| it.as_str() == word).ok_or(BadName::Outcome(id::name(&word)));
        let outcome = outcome.map(known).transpose()?;
        if outcome.is_some() && job.is_none() {
            return Err(BadName::OutcomeWithoutJob);
        }
        Ok(Names { job, tenant: tenant.map(|tenant| tenant.parse()).transpose()?, outcome })
    }
}

/// The baggage list without our members. `None` if it has none of ours.
pub fn baggage_of_others(list: &[u8]) -> Option<Vec<u8>> {
    let is_ours = |member: &&[u8]| BAGGAGE_KEYS.iter().any(|key| value_of(member, key).is_some());
    let (ours, others): (Vec<_>, Vec<_>) = members(list).partition(is_ours);
    (!ours.is_empty()).then(|| others.join(&b',').trim_ascii().to_vec())
}

fn members(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| *byte == b',')
}

fn value_of(member: &[u8], key: &str) -> Option<String> {
    let value = member.trim_ascii().strip_prefix(key.as_bytes())?.trim_ascii().strip_prefix(b"=")?;
    let without_properties = value.split(|byte| *byte == b';').next()?;
    Some(percent_decode(without_properties.trim_ascii()).decode_utf8_lossy().into_owned())
}
