//! The `redis` cache: SCAN and UNLINK by pattern. The server's glob only narrows; our own pattern decides.

use std::time::Duration;

use anyhow::{Context as _, ensure};
use redis::{Client, Connection, TlsCertificates};

use super::pattern::{any_of, name_regex};
use super::{Holdings, Place, Subject};
use crate::config::{RedisCache, TENANT_PLACEHOLDER, bounded};

const TIMEOUT: Duration = Duration::from_secs(10);
const BATCH: u64 = 2000;
/// Measuring a key costs more than deleting it.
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
        // Its error already quotes its cause.
        let connection = client.get_connection_with_timeout(TIMEOUT);
        let mut connection = connection.map_err(|error| anyhow::anyhow!("cannot connect: {error}"))?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        let info: String = redis::cmd("INFO").arg("cluster").query(&mut connection)?;
        ensure!(
            !info.contains("cluster_enabled:1"),
            "it is a Redis cluster, of which a scan sees one node only; purge it with a `command` cache"
        );
        Ok(connection)
    }

    /// Visits the subject's keys a batch at a time, and returns those that are also another tenant's.
    fn walk(
        &self,
        subject: &Subject,
        mut visit: impl FnMut(&mut Connection, &[Vec<u8>]) -> anyhow::Result<()>,
    ) -> anyhow::Result<Holdings> {
        let mut connection = self.connect()?;
        let others = self.0.keys.iter().filter(|_| !subject.others.is_empty());
        let theirs = others.map(|key| name_regex(&key.0, &any_of(&subject.others))).collect::<Result<Vec<_>, _>>()?;
        let (mut contested, mut covered) = (Holdings::default(), Vec::<regex::bytes::Regex>::new());
        for (pattern, name) in self.0.keys.iter().flat_map(|key| subject.names.iter().map(move |name| (&key.0, name))) {
            let ours = name_regex(pattern, &regex::escape(name.as_str()))?;
            // To Redis `?` is one byte, and to us one character.
            let glob = escaped(pattern, r"\[]").replace('?', "*");
            let glob = glob.replace(TENANT_PLACEHOLDER, &escaped(name.as_str(), r"\[]*?"));
            let mut cursor = 0;
            loop {
                let mut scan = redis::cmd("SCAN");
                scan.arg(cursor).arg("MATCH").arg(&glob).arg("COUNT").arg(BATCH);
                let (next, mut keys): (u64, Vec<Vec<u8>>) = scan.query(&mut connection)?;
                keys.retain(|key| ours.is_match(key) && !covered.iter().any(|earlier| earlier.is_match(key)));
                for key in keys.extract_if(.., |key| theirs.iter().any(|other| other.is_match(key))) {
                    contested.add(|| String::from_utf8_lossy(&key).into_owned(), 0);
                }
                if !keys.is_empty() {
                    visit(&mut connection, &keys)?;
                }
                cursor = next;
                if cursor == 0 {
                    break;
                }
            }
            covered.push(ours);
        }
        Ok(contested)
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
        let contested = self.walk(subject, |connection, keys| {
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
        holdings.entries += contested.entries;
        holdings.contested = contested.samples.first().cloned();
        holdings.samples.extend(holdings.contested.clone());
        Ok(holdings)
    }

    fn erase(&self, subject: &Subject, erased: &mut dyn FnMut(u64)) -> anyhow::Result<()> {
        let unlink = |connection: &mut Connection, keys: &[Vec<u8>]| {
            erased(redis::cmd("UNLINK").arg(keys).query(connection)?);
            Ok(())
        };
        self.walk(subject, unlink).map(drop)
    }
}
