//! The sum of the ledger's entries, in which each response counts once.
//!
//! Only the last minutes' responses are remembered one by one, so its size does not grow with a window's history. A
//! report that is older than those cannot be matched, and the whole ledger is then summed again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::charge::Charge;
use super::ledger::{Check, Entry, Extension};
use crate::config::Config;
use crate::domain::budget::{Bounds, Per, Window};
use crate::domain::id::{Fingerprint, Name};
use crate::domain::money::Usd;
use crate::domain::pairs;
use crate::domain::time::Time;
use crate::store::clock;

const REMEMBERED_FOR: Duration = Duration::from_mins(15);
/// How far apart in time two reports of one response are expected to be, at most.
const REPORTS_WITHIN: Duration = Duration::from_mins(5);
/// A clock that is set back by up to this much renews no budget. Charges that are dated further ahead come from a clock
/// that was wrong, and must not refuse requests until their day has come.
const LONGEST_SETBACK: Duration = Duration::from_hours(24);
/// How long the ledger keeps a charge: the longest month, and a margin for time zones.
pub const KEPT_FOR: Duration = Duration::from_hours(33 * 24);

/// What the config says of how to sum. A change of a budget's name or limit leaves it as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grouping {
    groups: BTreeSet<(Per, Window)>,
    /// The tenant of each alias.
    tenants: BTreeMap<Name, Name>,
    /// It keeps apart the totals of processes in different time zones.
    utc_offset: i32,
}

impl Grouping {
    pub fn of(config: &Config, now: Time) -> Grouping {
        let aliases = config.tenants.aliases.values().flatten().map(|alias| alias.as_str());
        Grouping {
            groups: config.budgets.iter().map(|budget| (budget.per, budget.window)).collect(),
            tenants: aliases.map(|alias| (alias.into(), config.tenants.canonical(alias).into())).collect(),
            utc_offset: clock::utc_offset(now),
        }
    }
}

/// The best report of a response so far.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Counted {
    charge: Charge,
    /// The time of its first row in a transcript. A copy of the transcript has the same.
    transcribed_at: Option<Time>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    pub grouping: Grouping,
    /// Each window's total by tenant or job. The machine's is under the empty name.
    #[serde(with = "pairs")]
    windows: BTreeMap<(Per, Window, Bounds), BTreeMap<Name, Usd>>,
    /// The last charge's time and the total of each run that has a `--max-total-cost`.
    runs: HashMap<Fingerprint, (Time, Usd)>,
    /// The remembered responses, by the id of their first charge.
    counted: HashMap<Fingerprint, Counted>,
    /// The key in `counted` for each further id of a response, and for each provider's id.
    by_id: HashMap<Fingerprint, Fingerprint>,
    by_response: HashMap<Fingerprint, Fingerprint>,
    /// Windows that ended by this time are dropped.
    horizon: Time,
    /// Charges before this time cannot matter to any window that is kept.
    earliest: Time,
    /// The responses before the horizon have been dropped too.
    is_abridged: bool,
    pub extensions: Vec<Extension>,
    pub check: Option<Check>,
    pub bad_lines: u64,
    /// A line is unreadable, and no check has made up for it.
    pub is_damaged: bool,
    /// A charge came that is too old to be matched, and was left out.
    #[serde(skip)]
    pub has_missed: bool,
    /// The last bounds that were worked out for each kind of window.
    #[serde(skip)]
    last_bounds: BTreeMap<Window, Bounds>,
}

impl Totals {
    pub fn new(grouping: Grouping, now: Time) -> Totals {
        let mut totals = Totals { grouping, ..Totals::default() };
        totals.set_horizon(now - REMEMBERED_FOR);
        totals
    }

    fn set_horizon(&mut self, horizon: Time) {
        let starts = self.grouping.groups.iter().map(|(_, window)| window.around(horizon, clock::utc_offset).start);
        (self.horizon, self.earliest) = (horizon, starts.min().map_or(Time(i64::MAX), |start| start - REMEMBERED_FOR));
    }

    /// Whether it still has the windows around `now`. It may not, after the clock was set back.
    pub fn covers(&self, now: Time) -> bool {
        now >= self.horizon + REPORTS_WITHIN
    }

    /// The totals of a window, and of those just after it, which have any only if the clock was set back.
    pub fn since_window(&self, per: Per, window: Window, bounds: Bounds) -> impl Iterator<Item = &BTreeMap<Name, Usd>> {
        let last = Bounds { start: bounds.end + LONGEST_SETBACK, end: Time(i64::MAX) };
        self.windows.range((per, window, bounds)..=(per, window, last)).map(|(_, totals)| totals)
    }

    /// Whether any total of a current window is lower than it was `before`.
    pub fn is_below(&self, before: &Totals, now: Time) -> bool {
        before.windows.iter().filter(|((.., bounds), _)| bounds.contains(now)).any(|(window, totals)| {
            let total = |key: &Name| self.windows.get(window).and_then(|totals| totals.get(key)).copied();
            totals.iter().any(|(key, was)| total(key).unwrap_or_default() < *was)
        })
    }

    pub fn of_run(&self, run: Fingerprint) -> Usd {
        self.runs.get(&run).map_or(Usd::ZERO, |(_, total)| *total)
    }

    /// Applies the ledger's next line. `None` is a damaged one.
    pub fn apply(&mut self, entry: Option<Entry>) {
        match entry {
            Some(Entry::Charge(charge)) => self.count(charge),
            Some(Entry::Extension(new)) => {
                let is_same = |known: &Extension| (&known.account, known.bounds) == (&new.account, new.bounds);
                self.extensions.retain(|known| !is_same(known) || known.at > new.at);
                if !self.extensions.iter().any(is_same) {
                    self.extensions.push(new);
                }
            }
            Some(Entry::Check(check)) => {
                (self.check, self.is_damaged) = (Some(check), self.bad_lines > check.bad_lines)
            }
            None | Some(Entry::Cut(_)) => (self.bad_lines, self.is_damaged) = (self.bad_lines + 1, true),
        }
    }

    fn count(&mut self, new: Charge) {
        let known = self.find(&new);
        if known.is_none() && new.at < self.earliest && new.payer.run.is_none() {
            return;
        }
        if known.is_none() && self.is_abridged && !self.covers(new.at) {
            self.has_missed = true;
            return;
        }
        let key = known.unwrap_or(new.id);
        if key != new.id {
            self.by_id.insert(new.id, key);
        }
        self.by_response.extend(new.response.map(|response| (response, key)));
        let mut counted = Counted { transcribed_at: (!new.is_metered).then_some(new.at), charge: new };
        if let Some(before) = self.counted.remove(&key) {
            self.change(&before.charge, |total, cost| total - cost);
            counted.charge = before.charge.merged_with(&counted.charge);
            counted.transcribed_at = before.transcribed_at.or(counted.transcribed_at);
        }
        self.change(&counted.charge, |total, cost| total + cost);
        self.counted.insert(key, counted);
    }

    /// The key of the response that the charge reports again, if it is remembered.
    fn find(&self, new: &Charge) -> Option<Fingerprint> {
        let own = self.by_id.get(&new.id).copied().unwrap_or(new.id);
        if self.counted.contains_key(&own) {
            return Some(own);
        }
        let key = *self.by_response.get(&new.response?)?;
        let Counted { charge, transcribed_at } = self.counted.get(&key)?;
        // A gateway or a local server may give many responses one id. Two metered requests are both billed, and so
        // are two rows of different times.
        let is_same = match new.is_metered {
            true => !charge.is_metered,
            false => transcribed_at.is_none_or(|at| at == new.at),
        };
        is_same.then_some(key)
    }

    fn change(&mut self, charge: &Charge, by: fn(Usd, Usd) -> Usd) {
        let Charge { at, cost, payer, .. } = charge;
        let tenant = payer.tenant.as_ref().map(|tenant| self.grouping.tenants.get(tenant).unwrap_or(tenant));
        let machine = [Name::default()];
        for &(per, window) in &self.grouping.groups {
            let bounds = self.last_bounds.entry(window).or_default();
            if !bounds.contains(*at) {
                *bounds = window.around(*at, clock::utc_offset);
            }
            let keys = match per {
                _ if bounds.end <= self.horizon => &[][..],
                Per::Machine => &machine[..],
                Per::Tenant => tenant.map(std::slice::from_ref).unwrap_or_default(),
                Per::Job => &payer.jobs[..],
            };
            for key in keys {
                let total = self.windows.entry((per, window, *bounds)).or_default().entry(key.clone()).or_default();
                *total = by(*total, *cost);
            }
        }
        if let Some(run) = payer.run {
            let (latest, total) = self.runs.entry(run).or_default();
            (*latest, *total) = (*at.max(latest), by(*total, *cost));
        }
    }

    /// Drops the responses, windows and extensions that are over.
    pub fn abridge(&mut self, now: Time) {
        let horizon = self.horizon.max(now - REMEMBERED_FOR);
        self.set_horizon(horizon);
        self.is_abridged = true;
        self.counted.retain(|_, counted| counted.charge.at >= horizon);
        self.counted.shrink_to_fit();
        for keys in [&mut self.by_id, &mut self.by_response] {
            keys.retain(|_, key| self.counted.contains_key(key));
            keys.shrink_to_fit();
        }
        self.windows.retain(|(.., bounds), _| bounds.end > horizon);
        self.extensions.retain(|extension| extension.bounds.end > horizon);
        self.runs.retain(|_, (latest, _)| now.since(*latest) < KEPT_FOR);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::charge::Payer;
    use super::*;
    use crate::domain::event::usage::{Pricing, Source, Tokens, Turn};
    use crate::domain::id::EntryId;
    use crate::domain::state::spend::Spend;

    /// The middle of a month, in any time zone.
    const NOW: Time = Time(1_781_524_800_000);

    fn empty() -> Totals {
        Totals::new(Grouping { groups: [(Per::Machine, Window::Month)].into(), ..Grouping::default() }, NOW)
    }

    fn total(totals: &Totals) -> u64 {
        totals.windows.values().flat_map(BTreeMap::values).map(|total| total.0).sum()
    }

    fn turn(source: Source, entry: u64, response: u64, cost: u64, partial: bool) -> Turn {
        let (id, response, tokens) = (EntryId(entry), Some(Fingerprint(response)), Tokens::default());
        let pricing = Pricing::Bundled;
        Turn { id, response, model: "m".into(), tokens, cost: Usd(cost), source, pricing, partial, latency_ms: None }
    }

    fn charge(totals: &mut Totals, run: u64, at: Time, turn: &Turn) {
        totals.apply(Some(Entry::Charge(Charge::of(at, turn, Fingerprint(run), Payer::default()))));
    }

    #[test]
    fn a_response_that_several_sessions_see_counts_once() {
        let (mut totals, later) = (empty(), NOW + Duration::from_secs(1));
        charge(&mut totals, 1, NOW, &turn(Source::Transcript, 10, 7, 90, false));
        charge(&mut totals, 2, later, &turn(Source::Meter, 11, 7, 80, false));
        charge(&mut totals, 3, NOW, &turn(Source::Transcript, 10, 7, 90, false));
        assert_eq!(total(&totals), 80);
        charge(&mut totals, 2, later, &turn(Source::Meter, 12, 7, 5, false));
        assert_eq!(total(&totals), 85, "a second metered request with the same id");
    }

    #[test]
    fn abridged_totals_stay_small_and_never_count_an_old_response_again() {
        let mut totals = empty();
        let minute = |number: u64| NOW + Duration::from_mins(number);
        for number in 0..1_000 {
            charge(&mut totals, 1, minute(number), &turn(Source::Transcript, number, number, 1, false));
            totals.abridge(minute(number));
        }
        assert!(totals.counted.len() <= 16 && totals.by_response.len() <= 16 && !totals.has_missed);
        charge(&mut totals, 2, minute(3), &turn(Source::Transcript, 3, 3, 1, false));
        assert_eq!((total(&totals), totals.has_missed), (1_000, true));
        assert!(!totals.covers(minute(900)));
    }

    proptest! {
        #[test]
        fn the_total_is_that_of_the_session_however_often_its_lines_are_written(
            reports in prop::collection::vec((0..5_u64, 0..3_u8, 1..50_u64), 0..30),
        ) {
            let (mut totals, mut spend) = (empty(), Spend::default());
            let turns: Vec<Turn> = reports.into_iter().map(|(response, kind, cost)| match kind {
                0 => turn(Source::Transcript, 100 + response, response, 50 + cost, false),
                1 => turn(Source::Meter, 200 + response, response, cost, true),
                _ => turn(Source::Meter, 200 + response, response, 50 + response, false),
            }).collect();
            turns.iter().for_each(|turn| _ = spend.add(NOW, turn));
            turns.iter().chain(turns.iter().rev()).for_each(|turn| charge(&mut totals, 1, NOW, turn));
            prop_assert_eq!(total(&totals), spend.cost.0);
        }
    }
}
