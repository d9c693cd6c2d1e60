//! The `redis` cache: SCAN and UNLINK by pattern. The server's glob only narrows the scan, and our own matcher decides.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context as _, bail};
use redis::{Client, Connection, InfoDict, TlsCertificates, Value};

use super::pattern::{Claim, Matcher};
use super::{Doubt, Holdings, Place, Subject, doubt_key};
use crate::config::{RedisCache, TENANT_PLACEHOLDER, bounded};

const TIMEOUT: Duration = Duration::from_secs(10);
const BATCH: u64 = 2000;
/// The most keys whose size is measured, since measuring a key costs more than deleting it.
const MAX_MEASURED: u64 = 1000;

pub struct Redis<'a>(pub &'a RedisCache);

fn escaped(text: &str, special: &str) -> String {
    text.chars().flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c])).collect()
}

impl Redis<'_> {
    fn connect(&self) -> anyhow::Result<Connection> {
        crate::net::http::use_ring();
        let url = self.0.url.reveal()?;
        let client = match &self.0.ca_file {
            Some(file) => {
                let root = bounded::read_settings(file).with_context(|| format!("cannot read {}", file.display()))?;
                Client::build_with_tls(url, TlsCertificates { client_tls: None, root_cert: Some(root) })
            }
            None => Client::open(url),
        };
        // The client's own error might quote the URL.
        let client = client.ok().context("its url must be redis://HOST, or rediss://HOST with any ca_file in PEM")?;
        // The error's text includes its cause, so a chain would repeat it.
        let connection = client.get_connection_with_timeout(TIMEOUT);
        let mut connection = connection.map_err(|error| anyhow::anyhow!("cannot connect: {error}"))?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        check_role(&mut connection)?;
        Ok(connection)
    }

    /// Visits the keys to erase, a batch at a time, and returns the others that match. With `included`, the keys to
    /// erase are the certain ones and those that the operator included.
    fn walk(
        &self,
        subject: &Subject,
        included: bool,
        mut visit: impl FnMut(&mut Connection, &[Vec<u8>]) -> anyhow::Result<()>,
    ) -> anyhow::Result<Holdings> {
        let mut connection = self.connect()?;
        let patterns: Vec<&str> = self.0.keys.iter().map(|key| key.0.as_str()).collect();
        let (ours, theirs) = Matcher::for_keys(&patterns, subject)?;
        let (place, mut doubtful, mut scanned) = (self.name(), Holdings::default(), Vec::<Matcher>::new());
        for (pattern, name) in patterns.iter().flat_map(|key| subject.names.iter().map(move |name| (*key, name))) {
            let alone = Subject { names: vec![name.clone()], ..Subject::default() };
            let (this_scan, _) = Matcher::for_keys(&[pattern], &alone)?;
            // `?` matches one byte in Redis, and one character in our patterns.
            let glob = escaped(pattern, r"\[]").replace('?', "*");
            let glob = glob.replace(TENANT_PLACEHOLDER, &escaped(name.as_str(), r"\[]*?"));
            let mut cursor = 0;
            loop {
                let mut scan = redis::cmd("SCAN");
                scan.arg(cursor).arg("MATCH").arg(&glob).arg("COUNT").arg(BATCH);
                let (next, mut keys): (u64, Vec<Vec<u8>>) = scan.query(&mut connection)?;
                keys.retain(|key| this_scan.matches_key(key) && !scanned.iter().any(|it| it.matches_key(key)));
                keys.retain(|key| {
                    let entry = || String::from_utf8_lossy(key).into_owned();
                    match (ours.claim_on_key(key), theirs.claim_on_key(key)) {
                        (Claim::None, _) => {}
                        (_, Claim::Certain(other)) => doubtful.contest(entry(), other),
                        (Claim::Certain(_), _) => return true,
                        (Claim::Uncertain(_), _) if included => return subject.takes(doubt_key(&place, key)),
                        (Claim::Uncertain(reason), _) => {
                            doubtful.doubt(Doubt {
                                key: doubt_key(&place, key),
                                entry: entry(),
                                reason: reason.into(),
                            });
                        }
                    }
                    false
                });
                if !keys.is_empty() {
                    visit(&mut connection, &keys)?;
                }
                cursor = next;
                if cursor == 0 {
                    break;
                }
            }
            scanned.push(this_scan);
        }
        Ok(doubtful)
    }
}

/// Refuses a server whose scan would not show all of the data. HELLO needs no permission, unlike INFO and ROLE, which
/// count as dangerous. Only servers before Redis 6, and some proxies, lack it.
fn check_role(connection: &mut Connection) -> anyhow::Result<()> {
    let (mode, role): (Option<String>, Option<String>) =
        match redis::cmd("HELLO").arg(2).query::<HashMap<String, Value>>(connection) {
            Ok(mut facts) => {
                let mut fact = |name| redis::from_redis_value(facts.remove(name)?).ok();
                (fact("mode"), fact("role"))
            }
            Err(_) => {
                let info: InfoDict = redis::cmd("INFO")
                    .query(connection)
                    .context("it answers neither HELLO nor INFO, so it may be a replica or a cluster")?;
                (info.get("redis_mode"), info.get("role"))
            }
        };
    match (mode.as_deref(), role.as_deref()) {
        (Some("cluster"), _) => {
            bail!("it is a Redis cluster, of which a scan sees one node only; purge it with a `command` cache")
        }
        (Some("sentinel"), _) => bail!("it is a sentinel, which holds no keys; give the url of the primary"),
        (_, Some("replica" | "slave")) => {
            bail!("it is a replica, whose keys may lag and come back from the primary; give the url of the primary")
        }
        _ => Ok(()),
    }
}

impl Place for Redis<'_> {
    fn name(&self) -> String {
        format!("{} (Redis)", self.0.name)
    }

    fn unit(&self) -> Option<&'static str> {
        Some("key")
    }

    fn scan(&self, subject: &Subject) -> anyhow::Result<Holdings> {
        let mut holdings = Holdings::default();
        let doubtful = self.walk(subject, false, |connection, keys| {
            let mut measure = redis::pipe();
            for key in keys {
                if holdings.entries < MAX_MEASURED {
                    measure.cmd("MEMORY").arg("USAGE").arg(key.as_slice());
                } else {
                    holdings.is_size_partial = true;
                }
                holdings.add(|| String::from_utf8_lossy(key).into_owned(), 0);
            }
            if !measure.is_empty() {
                // Hosted servers often forbid MEMORY.
                match measure.query::<Vec<Option<u64>>>(connection) {
                    Ok(sizes) => holdings.bytes += sizes.into_iter().flatten().sum::<u64>(),
                    Err(_) => holdings.is_size_partial = true,
                }
            }
            Ok(())
        })?;
        let Holdings { entries, bytes, is_size_partial, samples, .. } = holdings;
        Ok(Holdings { entries, bytes, is_size_partial, samples, ..doubtful })
    }

    fn erase(&self, subject: &Subject, erased: &mut dyn FnMut(u64)) -> anyhow::Result<()> {
        let unlink = |connection: &mut Connection, keys: &[Vec<u8>]| {
            erased(redis::cmd("UNLINK").arg(keys).query(connection)?);
            Ok(())
        };
        self.walk(subject, true, unlink).map(drop)
    }
}
