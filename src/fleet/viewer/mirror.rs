//! The bucket as a snapshot. It is given values and times, and uses no clock or network.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail};

use super::known::Known;
use crate::domain::id::{Fingerprint, MachineId, Name};
use crate::domain::text::{count, nearest};
use crate::domain::time::Time;
use crate::domain::view::budget;
use crate::domain::view::cost::Cost;
use crate::domain::view::incident::Incident;
use crate::domain::view::machine::{Machine, Silence};
use crate::domain::view::order::Order;
use crate::domain::view::silence;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::summary::Summary;
use crate::fleet::message::{self, Beat, Skipped, Stored};
use crate::fleet::subject::Key;
use crate::store::machines::KnownMachines;

#[derive(Default)]
pub struct Mirror {
    machines: BTreeMap<MachineId, Known>,
    /// Every machine that is known to have joined, whether or not the bucket has it.
    pub remembered: KnownMachines,
    /// How long the bucket keeps a value. Zero means for ever.
    expiry: Duration,
    pub outage: Option<String>,
    malformed: u64,
    newer: u64,
    /// The sorted sessions, and below them the incidents. Each is `None` when it must be rebuilt.
    sessions: Option<Vec<Arc<Summary>>>,
    incidents: Option<Arc<Vec<Incident>>>,
}

impl Mirror {
    /// Prepares for a new read of the bucket. The machines are kept, since the server may have lost them.
    pub fn start_over(&mut self, expiry: Duration) {
        (self.expiry, self.malformed, self.newer) = (expiry, 0, 0);
    }

    /// Applies a change to a key. `value` is absent if the key was removed.
    pub fn apply(&mut self, subject: &str, value: Option<&[u8]>, at: Time) {
        let applied = match (Key::parse(subject), value) {
            // The machine's heartbeat has the same time.
            (Some((_, Key::Joined(_))), _) => Ok(()),
            (Some((machine, key)), Some(value)) => self.put(machine, key, value, at),
            (Some((machine, key)), None) => return self.remove(&machine, key),
            (None, Some(value)) => message::decode::<serde::de::IgnoredAny>(value).and(Err(Skipped::Malformed)),
            (None, None) => Ok(()),
        };
        self.malformed += u64::from(applied == Err(Skipped::Malformed));
        self.newer += u64::from(applied == Err(Skipped::Newer));
    }

    fn put(&mut self, machine: MachineId, key: Key, bytes: &[u8], at: Time) -> Result<(), Skipped> {
        let known = self.machines.entry(machine.clone()).or_insert_with(|| Known { heard_at: at, ..Known::default() });
        match key {
            Key::Beat => {
                let decoded = message::decode::<Stored<Beat>>(bytes);
                (known.heard_at, known.is_unreadable) = (at, decoded.is_err());
                let Stored { round, value } = decoded?;
                if let Some(joined_at) = value.joined_at.filter(|_| !value.is_ephemeral) {
                    self.remembered.join(&machine, joined_at);
                }
                known.beat = Some(value);
                if known.sessions.extract_if(|_, stored| stored.round != round).count() > 0 {
                    self.sessions = None;
                }
                if known.incidents.extract_if(|_, stored| stored.round != round).count() > 0 {
                    self.incidents = None;
                }
            }
            Key::Joined(_) => {}
            Key::Twin => known.twin_until = at + message::decode::<Stored<Beat>>(bytes)?.value.lifetime(),
            Key::Session(key) => {
                let Stored::<Summary> { round, value } = message::decode(bytes)?;
                known.sessions.insert(key, Stored { round, value: Arc::new(value.on(&machine)) });
                self.sessions = None;
            }
            Key::Incident(key) => {
                let Stored::<Incident> { round, value } = message::decode(bytes)?;
                known.incidents.insert(key, Stored { round, value: Incident { key, machine: Some(machine), ..value } });
                self.incidents = None;
            }
        }
        Ok(())
    }

    fn remove(&mut self, machine: &MachineId, key: Key) {
        let Some(known) = self.machines.get_mut(machine) else { return };
        match key {
            Key::Beat => _ = self.machines.remove(machine),
            Key::Joined(_) => {}
            Key::Twin => known.twin_until = Time(0),
            Key::Session(key) => _ = known.sessions.remove(&key),
            Key::Incident(key) => _ = known.incidents.remove(&key),
        }
        (self.sessions, self.incidents) = (None, None);
    }

    /// The machines in the bucket and those that are missing from it, except the retired ones.
    pub fn machines(&mut self, now: Time) -> BTreeMap<MachineId, Machine> {
        // Nothing expires during an outage, since heartbeats cannot arrive.
        let expires = !self.expiry.is_zero() && self.outage.is_none();
        if self.machines.extract_if(.., |_, known| expires && now.since(known.heard_at) > self.expiry).count() > 0 {
            (self.sessions, self.incidents) = (None, None);
        }
        let row = |(id, known): (&MachineId, &mut Known)| {
            let row = known.row(id, now);
            if std::mem::replace(&mut known.was_silent, row.silence.is_some()) != row.silence.is_some() {
                self.sessions = None;
            }
            let is_retired = known.is_retired(&row, self.remembered.get(id));
            if std::mem::replace(&mut known.was_retired, is_retired) != is_retired {
                (self.sessions, self.incidents) = (None, None);
            }
            (!is_retired).then(|| (id.clone(), row))
        };
        let mut rows: BTreeMap<_, _> = self.machines.iter_mut().filter_map(row).collect();
        for (id, joined_at) in self.remembered.members().filter(|(id, _)| !self.machines.contains_key(id)) {
            rows.insert(id.clone(), Machine::missing(id.clone(), joined_at));
        }
        rows
    }

    /// The machines that can be asked, grouped by the digest of the machines that they remember.
    pub fn by_memory(&self, now: Time) -> BTreeMap<Fingerprint, Vec<MachineId>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (id, known) in self.machines.iter().filter(|(id, known)| known.row(id, now).silence.is_none()) {
            if let Some(digest) = known.beat.as_ref().and_then(|beat| beat.remembers) {
                groups.entry(digest).or_default().push(id.clone());
            }
        }
        groups
    }

    /// The latest join of a machine, if it may be retired. It may be retired twice, to tell more members.
    pub fn join_to_retire(&self, id: &MachineId, now: Time) -> anyhow::Result<Time> {
        let known = self.machines.get(id);
        match known.map(|known| known.row(id, now).silence) {
            Some(None) => bail!("{id} is still in the fleet; stop its `mcpops watch` first"),
            Some(Some(Silence::Unreadable)) => bail!("{id} may still be running, with a newer mcpops than this one"),
            _ => {}
        }
        known.map(Known::joined_at).max(self.remembered.get(id).map(|it| it.joined_at)).ok_or_else(|| self.unknown(id))
    }

    fn unknown(&self, id: &MachineId) -> anyhow::Error {
        let names = self.machines.keys().chain(self.remembered.members().map(|(id, _)| id));
        let guess = nearest(id.as_str(), names.map(MachineId::as_str));
        let guess = guess.map(|name| format!("did you mean `{name}`? ")).unwrap_or_default();
        anyhow!("the fleet has no machine `{id}`; {guess}`mcpops machines` lists them")
    }

    /// The run of `watch` to address, and the time on its clock.
    pub fn address(&self, id: &MachineId, now: Time) -> anyhow::Result<(Name, Time)> {
        let Some(known) = self.machines.get(id) else {
            let member = self.remembered.get(id).filter(|it| !it.is_retired());
            let absence = member.and_then(|it| Machine::missing(id.clone(), it.joined_at).staleness(now));
            return Err(absence.map_or_else(|| self.unknown(id), anyhow::Error::msg));
        };
        if let Some(staleness) = known.row(id, now).staleness(now) {
            bail!(staleness);
        }
        let beat = known.beat.as_ref().context("it has no heartbeat")?;
        Ok((beat.instance.clone(), beat.at + now.since(known.heard_at)))
    }

    pub fn orders(&self) -> Vec<Order> {
        let mut all = Vec::new();
        for (id, known) in self.machines.iter().filter(|(_, known)| !known.was_retired) {
            let orders = known.beat.iter().flat_map(|beat| beat.orders.iter().cloned());
            all.extend(orders.map(|order| Order { machine: Some(id.clone()), ..order }));
        }
        all
    }

    fn silences(&self, now: Time) -> Vec<silence::Silence> {
        let mut all = Vec::new();
        for (id, known) in self.machines.iter().filter(|(_, known)| !known.was_retired) {
            let Some(beat) = &known.beat else { continue };
            // The machine's own clock decides, and a silent machine cannot say that a silence has ended.
            let active = beat.silences.iter().filter(|it| beat.at + now.since(known.heard_at) < it.until);
            all.extend(active.map(|it| silence::Silence { machine: Some(id.clone()), ..it.clone() }));
        }
        all.sort_by_key(|silence| silence.until);
        all
    }

    pub fn snapshot(&mut self, now: Time, midnight: Time) -> Snapshot {
        let rows = self.machines(now);
        let sessions = self.sessions.get_or_insert_with(|| ranked(&self.machines)).clone();
        let incidents = self.incidents.get_or_insert_with(|| {
            let stored =
                self.machines.values().filter(|known| !known.was_retired).flat_map(|known| known.incidents.values());
            let mut all: Vec<Incident> = stored.map(|stored| stored.value.clone()).collect();
            all.sort_by_cached_key(|incident| (incident.rank(), incident.machine.clone(), incident.key));
            Arc::new(all)
        });
        let today = self.machines.values().filter(|known| known.heard_at >= midnight);
        let lacks_some_of_today =
            today.clone().filter_map(|known| known.beat.as_ref()).any(|it| it.lacks_some_of_today);
        let skipped = [(self.malformed, "malformed message", ""), (self.newer, "message", " from a newer mcpops")];
        let skipped = skipped.into_iter().filter(|(total, ..)| *total > 0);
        let skipped = skipped.map(|(total, noun, rest)| format!("skipped {}{rest}", count(total, noun)));
        let of_machines = rows.values().flat_map(|row| match self.machines.get(&row.id) {
            Some(known) => known.problems(row, now),
            None => Vec::from_iter(row.staleness(now)),
        });
        let budgets = rows.keys().filter_map(|id| {
            let reported = self.machines.get(id)?.beat.as_ref()?.budgets.iter();
            Some((id.clone(), reported.filter(|row| now < row.bounds.end).cloned().collect()))
        });
        Snapshot {
            now,
            incidents: incidents.clone(),
            budgets: Arc::new(budget::merge(budgets)),
            tenants: sessions.iter().filter_map(|session| session.tenant.clone()).collect(),
            spent_today: Cost::total(today.filter_map(|known| known.beat.as_ref()?.spent_today))
                .filter(|_| !lacks_some_of_today),
            problems: self.outage.iter().cloned().chain(skipped).chain(of_machines).collect(),
            machines: Some(Arc::new(rows)),
            orders: self.orders(),
            silences: self.silences(now),
            sessions,
            ..Snapshot::default()
        }
    }
}

fn ranked(machines: &BTreeMap<MachineId, Known>) -> Vec<Arc<Summary>> {
    let mut all: Vec<Arc<Summary>> = Vec::new();
    for known in machines.values().filter(|known| !known.was_retired) {
        all.extend(known.sessions.values().map(|Stored { value, .. }| match known.was_silent {
            true => Arc::new(value.silenced(known.heard_at)),
            false => value.clone(),
        }));
    }
    all.sort_by_cached_key(|session| session.rank());
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::money::Usd;

    const HEARD: Time = Time(1_798_000_000_000);

    /// A mirror of the keys that the first release wrote.
    fn released() -> Mirror {
        let mut mirror = Mirror::default();
        mirror.start_over(Duration::from_secs(3_600));
        for line in include_str!("../../../fixtures/fleet/bucket-1.txt").lines() {
            let (subject, value) = line.split_once(' ').unwrap();
            mirror.apply(subject, Some(value.as_bytes()), HEARD);
        }
        mirror
    }

    fn after(mirror: &mut Mirror, seconds: u64) -> Snapshot {
        mirror.snapshot(HEARD + Duration::from_secs(seconds), Time(0))
    }

    #[test]
    fn a_silent_machine_goes_stale_and_then_expires() {
        let mut mirror = released();
        let fresh = after(&mut mirror, 15);
        assert_eq!((fresh.sessions[0].id.as_str(), fresh.sessions[0].status()), ("worker-1/nightly", "loop"));
        assert_eq!(fresh.incidents[0].session_id().as_ref(), Some(&fresh.sessions[0].id));
        assert_eq!((fresh.burn().map(|burn| burn.amount), &fresh.problems[..]), (Some(Usd(90_000_000)), &[][..]));

        let stale = after(&mut mirror, 16);
        assert_eq!((stale.sessions[0].status(), stale.burn()), ("stale", None));
        assert_eq!(
            stale.machine_obstacle("worker-1/nightly").unwrap(),
            "worker-1 is stale: it has been silent for 16 s"
        );

        let gone = after(&mut mirror, 3_601);
        assert!(gone.sessions.is_empty() && gone.incidents.is_empty() && gone.problems.is_empty());
    }

    #[test]
    fn a_new_round_voids_what_it_did_not_write_again() {
        let mut mirror = released();
        let value = mirror.machines.values().next().unwrap().beat.clone();
        let beat = message::encode(&Stored { round: "next".into(), value }).unwrap();
        mirror.apply("$KV.mcpops.worker-1.beat.own", Some(&beat), HEARD);
        assert!(after(&mut mirror, 0).sessions.is_empty());
    }

    #[test]
    fn one_machines_unknown_spending_and_its_advice_are_the_fleets() {
        let mut mirror = released();
        let beat = mirror.machines.values_mut().next().unwrap().beat.as_mut().unwrap();
        beat.spent_today = Some(Cost { amount: Usd(1), is_estimate: false });
        (beat.lacks_some_of_today, beat.problems) = (true, vec!["use `mcpops kill --orphans`".to_owned()]);
        let snapshot = after(&mut mirror, 0);
        assert_eq!(snapshot.spent_today, None);
        assert_eq!(snapshot.problems, ["worker-1: use `mcpops --fleet kill --orphans`"]);
    }

    #[test]
    fn a_deadline_is_on_the_machines_own_clock() {
        let mut mirror = released();
        let known = mirror.machines.values_mut().next().unwrap();
        known.beat.as_mut().unwrap().at = HEARD - Duration::from_secs(600);
        let (_, clock) = mirror.address(&"worker-1".parse().unwrap(), HEARD + Duration::from_secs(2)).unwrap();
        assert_eq!(clock, HEARD - Duration::from_secs(598));
        assert!(after(&mut mirror, 2).problems[0].starts_with("worker-1: its clock is 10"));
    }
}
