//! The places that a purge reaches, in order.

use super::{Place, Subject, command, files, http, json, mcp, own_content, redis, sqlite, transcripts};
use crate::config::Cache;
use crate::domain::id::Fingerprint;
use crate::domain::view::plan::PurgeScope;
use crate::store::Context;

/// Memory comes first, since a server may flush it to disk.
pub fn places<'a>(context: &'a Context, scope: &PurgeScope) -> Vec<Box<dyn Place + 'a>> {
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

pub fn fingerprint(context: &Context, subject: &Subject) -> Fingerprint {
    Fingerprint::of(format!("{:?}{:?}", subject.names, context.config.caches))
}
