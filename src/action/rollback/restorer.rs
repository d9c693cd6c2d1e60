//! Restores one write: read the item, decide whose value it holds, write the old one back, and read it again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure};
use serde_json::{Map, Value};

use super::authorship::{self, Author};
use super::server::{Connection, Failure};
use super::unsettled;
use crate::domain::id::Name;
use crate::domain::text::duration;
use crate::domain::view::plan::Progress;
use crate::log::OrLog;
use crate::net::mcp;
use crate::store::stash::{self, Before, Fields, Line, Stashed};
use crate::store::tenants::Retired;
use crate::store::{Context, SessionDir, clock};
use crate::wire::fields;
use crate::wire::json::Json;
use crate::wire::tenancy::Signature;

const MAX_TRIES: u32 = 8;
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
const SHORT_WAIT: Duration = Duration::from_secs(5);
const LANDING_POLL: Duration = Duration::from_millis(500);
const RETIREMENT_POLL: Duration = Duration::from_millis(100);
const READS_DIFFERENTLY: &str = "it was written back, but reads differently";

/// The result of rolling back one write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    /// The item reads as it did before the write.
    Restored,
    /// The write was never seen to land, and is too old to land now.
    NeverLanded,
    Changed,
    Uncertain,
    /// The write may still land.
    Open,
    Retired,
    Failed,
}

#[derive(Debug, thiserror::Error)]
#[error("its tenant is retired")]
struct TenantRetired;

pub struct Restorer<'a> {
    context: &'a Context,
    dir: &'a SessionDir,
    connections: BTreeMap<&'a Name, Connection<'a>>,
    retired: Retired,
    /// Until when the run waits for writes that may still land.
    deadline: Instant,
    report: &'a mut dyn FnMut(Progress),
    pub progress: Progress,
}

impl<'a> Restorer<'a> {
    pub fn new(
        context: &'a Context,
        dir: &'a SessionDir,
        deadline: Instant,
        report: &'a mut dyn FnMut(Progress),
    ) -> Restorer<'a> {
        let progress = Progress { step: String::new(), done: 0, total: 0 };
        Restorer { context, dir, connections: BTreeMap::new(), retired: Retired::default(), deadline, report, progress }
    }

    /// Restores one write. `concurrent` holds the earlier writes to the item that may have landed after this one.
    pub fn restore(&mut self, write: &'a Stashed, concurrent: &[&Stashed]) -> anyhow::Result<Status> {
        self.report("restoring".to_owned());
        match self.try_to_restore(write, concurrent) {
            Err(error) if error.is::<TenantRetired>() => Ok(Status::Retired),
            result => result,
        }
    }

    fn try_to_restore(&mut self, write: &'a Stashed, concurrent: &[&Stashed]) -> anyhow::Result<Status> {
        let before = &write.before;
        let mut arguments = before.arguments.clone();
        arguments.extend(before.fields.clone());
        let (mut tries, mut must_read) = (0, true);
        loop {
            if must_read && let Some(status) = self.inspect(write, concurrent)? {
                return Ok(status);
            }
            let Err(delay) = self.call(write, &before.write, &arguments)? else { break };
            tries += 1;
            let waited = self.back_off(write, &before.write, delay, tries)?;
            // Someone may have edited the item meanwhile. But where the read uses up the only call that the server
            // allows, the write would never get through.
            must_read = tries < 3 || waited > SHORT_WAIT;
        }
        let fields = self.read(write)?;
        if fields != before.fields {
            stash::append(&write.file, &Line::Mismatch { id: before.id, fields }).or_log("record a mismatch");
            bail!(READS_DIFFERENTLY);
        }
        Ok(Status::Restored)
    }

    /// Reads the item. Returns `None` if the old value is to be written back.
    fn inspect(&mut self, write: &'a Stashed, concurrent: &[&Stashed]) -> anyhow::Result<Option<Status>> {
        let (before, config) = (&write.before, &self.context.config);
        let stashes = &config.server(&before.server).stashes;
        let rewrites = stashes.iter().any(|stash| stash.write == before.write && stash.rewrites);
        loop {
            let current = self.read(write)?;
            let is_old = current == before.fields;
            if is_old && unsettled::has_landed(write) {
                return Ok(Some(Status::Restored));
            }
            ensure!(write.mismatch.as_ref() != Some(&current), READS_DIFFERENTLY);
            let author = |write: &Stashed| authorship::of(write, &current, rewrites);
            if !is_old && author(write) == Author::Agent {
                return Ok(None);
            }
            let may_land = unsettled::may_still_land(config, write, clock::now());
            if may_land && Instant::now() < self.deadline {
                self.report("waiting for a write that may still land".to_owned());
                self.sleep(write, LANDING_POLL)?;
                continue;
            }
            return Ok(match author(write) {
                _ if may_land => Some(Status::Open),
                _ if is_old => Some(Status::NeverLanded),
                _ if concurrent.iter().any(|earlier| author(earlier) == Author::Agent) => None,
                Author::Uncertain => Some(Status::Uncertain),
                _ => Some(Status::Changed),
            });
        }
    }

    fn read(&mut self, write: &'a Stashed) -> anyhow::Result<Fields> {
        let Before { read, read_arguments, paths, .. } = &write.before;
        let mut tries = 0;
        let result = loop {
            tries += 1;
            match self.call(write, read, read_arguments)? {
                Ok(result) => break result,
                Err(delay) => _ = self.back_off(write, read, delay, tries)?,
            }
        };
        let result = Json::unchecked(result.as_bytes());
        let Signature { requested, resolved } = Signature::of(result, &[]);
        let tenants = &self.context.config.tenants;
        let is_same = |got: &String| requested.iter().any(|asked| tenants.canonical(asked) == tenants.canonical(got));
        ensure!(resolved.iter().all(is_same), "{read} answered for another tenant");
        fields::read(result, paths).map_err(|missing| anyhow!("{read}: {missing}"))
    }

    /// Calls a tool once. The inner error means that the server is busy, and holds the delay that it asks for.
    fn call(
        &mut self,
        write: &'a Stashed,
        tool: &str,
        arguments: &Map<String, Value>,
    ) -> anyhow::Result<Result<String, Option<Duration>>> {
        let prepared = self.connection(write)?.prepare();
        self.ensure_not_retired(write)?;
        let connection = self.connection(write)?;
        match prepared.and_then(|()| connection.call(tool, arguments)) {
            Ok(result) => Ok(Ok(result)),
            Err(Failure::Busy(delay)) => Ok(Err(delay)),
            Err(Failure::Other(error)) => Err(error),
        }
    }

    /// Waits as long as the server asked, and returns how long that was.
    fn back_off(
        &mut self,
        write: &'a Stashed,
        tool: &str,
        asked: Option<Duration>,
        tries: u32,
    ) -> anyhow::Result<Duration> {
        let wait = asked.filter(|asked| !asked.is_zero()).unwrap_or(Duration::from_millis(250 << tries));
        if wait > LONGEST_WAIT || tries >= MAX_TRIES {
            let cause = match wait > LONGEST_WAIT {
                true => format!("{} is rate limited, and asks for a wait of {}", write.before.server, duration(wait)),
                false => format!("{tool} is still rate limited after {MAX_TRIES} tries"),
            };
            // Give up on the whole server, since the call for the next item would come sooner than it asked.
            self.connection(write)?.given_up = Some(cause.clone());
            bail!(cause);
        }
        self.report(format!("rate limited; waiting {}", duration(wait)));
        self.sleep(write, wait).map(|()| wait)
    }

    fn connection(&mut self, write: &'a Stashed) -> anyhow::Result<&mut Connection<'a>> {
        let name = &write.before.server;
        let settings = mcp::reachable(&self.context.config, name)?;
        Ok(self.connections.entry(name).or_insert_with(|| Connection::new(name, settings)))
    }

    /// Sleeps, and fails early if the write's tenant is retired meanwhile.
    fn sleep(&mut self, write: &Stashed, span: Duration) -> anyhow::Result<()> {
        let start = Instant::now();
        while let Some(left) = span.checked_sub(start.elapsed()) {
            std::thread::sleep(left.min(RETIREMENT_POLL));
            self.ensure_not_retired(write)?;
        }
        Ok(())
    }

    fn ensure_not_retired(&mut self, write: &Stashed) -> anyhow::Result<()> {
        ensure!(!self.is_retired(write), TenantRetired);
        Ok(())
    }

    /// Whether the write's tenant is retired. A missing stash counts too: it was purged, even if the tenant was
    /// reinstated since.
    pub fn is_retired(&mut self, write: &Stashed) -> bool {
        self.retired.refresh(&self.context.state);
        stash::is_retired(self.dir, &write.file, &self.retired.all) || !write.file.exists()
    }

    fn report(&mut self, step: String) {
        (self.report)(Progress { step, ..self.progress.clone() });
    }
}
