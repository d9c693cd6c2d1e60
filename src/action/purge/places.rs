//! The places that a purge reaches, in order.

use super::transcripts::Lineage;
use super::{Place, Subject, command, files, http, json, mcp, own_content, redis, sqlite, transcripts};
use crate::config::Cache;
use crate::domain::id::Fingerprint;
use crate::domain::view::plan::PurgeScope;
use crate::store::Context;

/// The tenant's conversations. A flush leaves them alone, and so reads none.
pub fn lineage(context: &Context, scope: &PurgeScope, subject: &Subject) -> Lineage {
    if scope.is_flush { Lineage::default() } else { Lineage::read(context, subject) }
}

/// The places in the order to purge them. Servers come before files, since a server may flush its memory to disk.
pub fn places<'a>(context: &'a Context, scope: &PurgeScope, lineage: &'a Lineage) -> Vec<Box<dyn Place + 'a>> {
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
        ranked.push((3, Box::new(own_content::OwnContent { context, lineage })));
        ranked.push((4, Box::new(transcripts::Transcripts::new(context, lineage, scope.transcripts))));
    }
    ranked.into_iter().map(|(_, place)| place).collect()
}

/// Identifies the tenant's names, and the caches' URLs as they read now. The operator adds the config's text, which
/// holds every other setting, but may only name the file that holds a URL.
pub fn fingerprint(context: &Context, subject: &Subject) -> Fingerprint {
    let urls = context.config.caches.iter().flat_map(|cache| match cache {
        Cache::Redis(cache) => vec![&cache.url],
        Cache::Http(cache) => [&cache.url.0].into_iter().chain(cache.verify.iter().map(|it| &it.url.0)).collect(),
        Cache::Mcp(_) | Cache::Command(_) | Cache::Files(_) | Cache::Json(_) | Cache::Sqlite(_) => Vec::new(),
    });
    let urls = urls.map(|url| Fingerprint::of(url.reveal().unwrap_or_default()));
    let names = subject.names.iter().map(|name| Fingerprint::of(name.as_str()));
    names.chain(urls).fold(Fingerprint::default(), Fingerprint::and)
}
