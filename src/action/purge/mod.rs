//! Purge: check that a tenant is out of use, erase it from every cache and from our own content, then look again.

mod checks;
mod command;
mod files;
mod holdings;
mod http;
mod ids;
pub mod json;
mod mcp;
mod own_content;
pub mod pattern;
mod plan;
mod redis;
pub mod reinstate;
mod remove;
mod run;
mod sqlite;
mod subject;
mod transcripts;

use anyhow::ensure;

use self::holdings::{Doubt, Holdings, doubt_key};
pub use self::plan::plan;
pub use self::run::{REMAINS, run};
use self::subject::Subject;
use crate::config::Cache;
use crate::domain::id::{Fingerprint, TenantId};
use crate::domain::view::plan::PurgeScope;
use crate::store::Context;

/// Somewhere that a tenant's data lies.
trait Place {
    /// It goes into plans and receipts, so it holds no URL.
    fn name(&self) -> String;
    /// What its entries are called. `None` for a place that is only asked to purge itself.
    fn unit(&self) -> Option<&'static str>;
    /// Changes nothing.
    fn scan(&self, _subject: &Subject) -> anyhow::Result<Holdings> {
        Ok(Holdings::default())
    }
    /// Erases what is certainly the subject's, and the uncertain entries that it `takes`. Tells `erased` of entries as
    /// they go.
    fn erase(&self, subject: &Subject, erased: &mut dyn FnMut(u64)) -> anyhow::Result<()>;
    /// What is left after the erasure, or `None` when the place has no way to look.
    fn verify(&self, subject: &Subject) -> anyhow::Result<Option<Holdings>> {
        self.scan(subject).map(Some)
    }
}

/// Memory comes first, since a server may flush it to disk.
fn places<'a>(context: &'a Context, scope: &PurgeScope) -> Vec<Box<dyn Place + 'a>> {
    let place = |cache: &'a Cache| -> (u8, Box<dyn Place + 'a>) {
        match cache {
            Cache::Mcp(cache) => (0, Box::new(mcp::Mcp(cache, context))),
            Cache::Http(cache) => (0, Box::new(http::Http(cache))),
            Cache::Command(cache) => (0, Box::new(command::Command(cache))),
            Cache::Redis(cache) => (1, Box::new(redis::Redis(cache))),
            Cache::Files(cache) => (2, Box::new(files::Files(cache))),
            Cache::Json(cache) => (2, Box::new(json::Index(cache, &context.config.caches))),
            Cache::Sqlite(cache) => (2, Box::new(sqlite::Sqlite(cache, &context.config.caches))),
        }
    };
    let mut ranked: Vec<_> = context.config.caches.iter().map(place).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    if !scope.is_flush {
        ranked.push((3, Box::new(own_content::OwnContent(context))));
        ranked.push((4, Box::new(transcripts::Transcripts::new(context, scope.transcripts))));
    }
    ranked.into_iter().map(|(_, place)| place).collect()
}

fn fingerprint(context: &Context, subject: &Subject) -> Fingerprint {
    Fingerprint::of(format!("{:?}{:?}", subject.names, context.config.caches))
}

/// The checks again, just before the run. No scan is needed, since each place spares uncertain entries as it erases.
pub fn recheck(context: &Context, tenant: &TenantId, scope: &PurgeScope) -> anyhow::Result<Fingerprint> {
    let subject = Subject::of(context, tenant, scope)?;
    let failures = checks::run(context, &subject, scope)?.failures;
    ensure!(failures.is_empty(), "nothing was done: {}", failures.join("; "));
    Ok(fingerprint(context, &subject))
}
