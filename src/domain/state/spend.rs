//! A session's turns and what they cost, counted once however many sources report them.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::domain::event::usage::{Pricing, Source, Tokens, Turn};
use crate::domain::id::{EntryId, Fingerprint};
use crate::domain::money::Usd;
use crate::domain::time::Time;

pub const BURN_WINDOW: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    turns: Vec<(Time, Turn)>,
    by_entry: HashMap<EntryId, usize>,
    by_response: HashMap<Fingerprint, usize>,
    pub tokens: Tokens,
    pub cost: Usd,
    /// The provider has billed something that `cost` leaves out.
    #[serde(default)]
    pub has_unpriced_usage: bool,
}

impl Spend {
    /// Adds or updates a turn. Returns whether the response is new, or has just become complete.
    pub fn add(&mut self, at: Time, turn: &Turn) -> bool {
        let before = self.turns.len();
        let index = self.position(turn).unwrap_or_else(|| {
            let nothing_yet = Turn { tokens: Tokens::default(), cost: Usd::ZERO, partial: true, ..turn.clone() };
            self.turns.push((at, nothing_yet));
            self.turns.len() - 1
        });
        self.by_entry.insert(turn.id, index);
        self.by_response.extend(turn.response.map(|response| (response, index)));

        let known = &mut self.turns[index].1;
        let merged = merge(known, turn);
        self.tokens = self.tokens.zip(known.tokens, u64::saturating_sub).zip(merged.tokens, u64::saturating_add);
        self.cost = self.cost - known.cost + merged.cost;
        let completes = known.partial && is_exact(turn);
        *known = merged;
        self.turns.len() > before || completes
    }

    /// The index in `turns` of the response that this record reports, if it is known.
    pub fn position(&self, turn: &Turn) -> Option<usize> {
        self.by_entry.get(&turn.id).copied().or_else(|| {
            let index = *self.by_response.get(&turn.response?)?;
            // Two metered requests are both billed, even when a gateway gives them the same id.
            let both_metered = turn.source == Source::Meter && self.turns[index].1.source == Source::Meter;
            (!both_metered).then_some(index)
        })
    }

    /// Whether adding the turn would change anything.
    pub fn is_news(&self, turn: &Turn) -> bool {
        self.position(turn).map(|index| &self.turns[index].1).is_none_or(|known| {
            let merged = merge(known, turn);
            (merged.tokens, merged.cost, merged.partial) != (known.tokens, known.cost, known.partial)
        })
    }

    /// Keeps only the latest turns whole. Earlier ones within the burn window are summed for each few seconds, and the
    /// rest count only in the totals.
    pub fn abridge(&mut self) {
        const KEPT_TURNS: usize = 32;
        const SUMMED_OVER: Duration = Duration::from_secs(5);
        let cut = self.turns.len().saturating_sub(KEPT_TURNS);
        let Some(&(latest, _)) = self.turns.last() else { return };
        let (mut places, mut is_last_a_sum) = (HashMap::new(), false);
        for (index, (at, turn)) in std::mem::take(&mut self.turns).into_iter().enumerate() {
            // The estimate of a compaction may be replaced by its real counts at any later time.
            if index >= cut || turn.partial && turn.response.is_none() {
                places.insert(index, self.turns.len());
                self.turns.push((at, turn));
                is_last_a_sum = false;
            } else if latest.since(at) <= BURN_WINDOW {
                match self.turns.last_mut().filter(|(start, _)| is_last_a_sum && at.since(*start) < SUMMED_OVER) {
                    Some((_, sum)) => sum.cost += turn.cost,
                    None => self.turns.push((at, Turn { partial: false, ..turn })),
                }
                is_last_a_sum = true;
            }
        }
        let is_kept = |index: &mut usize| places.get(index).map(|place| *index = *place).is_some();
        self.by_entry.retain(|_, index| is_kept(index));
        self.by_response.retain(|_, index| is_kept(index));
    }

    pub fn turns(&self) -> &[(Time, Turn)] {
        &self.turns
    }

    pub fn since(&self, start: Time) -> Usd {
        self.turns.iter().filter(|(at, _)| *at >= start).map(|(_, turn)| turn.cost).sum()
    }

    /// Whether any part of the cost was not metered in full, or was priced by a guess.
    pub fn is_estimate(&self) -> bool {
        let lacks_agent = self.turns.iter().all(|(_, turn)| turn.source == Source::Judge);
        lacks_agent || self.turns.iter().any(|(_, turn)| !is_exact(turn) || turn.pricing == Pricing::Fallback)
    }
}

fn is_exact(turn: &Turn) -> bool {
    turn.source != Source::Transcript && !turn.partial
}

fn merge(known: &Turn, new: &Turn) -> Turn {
    if is_exact(new) {
        return new.clone();
    }
    // A transcript's list price must not replace a cost that owes nothing to a price list.
    let is_unlisted = matches!(known.pricing, Pricing::Reported | Pricing::Local) && new.pricing != known.pricing;
    if is_exact(known) || is_unlisted && new.source == Source::Transcript {
        return known.clone();
    }
    // A request with no response of its own, such as a compaction, is estimated until its real counts are known.
    if new.source == Source::Transcript && new.response.is_none() && known.partial != new.partial {
        return if known.partial { new.clone() } else { known.clone() };
    }
    // Counts only grow while a response streams, so the largest of each is the latest.
    Turn {
        tokens: known.tokens.zip(new.tokens, u64::max),
        cost: known.cost.max(new.cost),
        partial: known.partial && new.partial,
        source: if known.cost > new.cost { known.source } else { new.source },
        ..new.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turn(number: u64, cost: u64) -> Turn {
        let (id, response) = (EntryId(number), Some(Fingerprint(number)));
        serde_json::from_value(serde_json::json!({
            "id": id, "response": response, "model": "m", "tokens": Tokens::default(), "cost": Usd(cost),
            "source": Source::Transcript, "pricing": Pricing::Bundled, "partial": false,
        }))
        .unwrap()
    }

    #[test]
    fn an_abridged_spend_stays_small_and_keeps_its_total_and_its_burn_rate() {
        let (mut whole, mut abridged) = (Spend::default(), Spend::default());
        let estimate = Turn { response: None, partial: true, ..turn(u64::MAX, 900) };
        let turns = (0..1_000).flat_map(|number| [turn(number, 1), turn(number.saturating_sub(9), 2)]);
        let all =
            [estimate.clone()].into_iter().chain(turns).chain([Turn { partial: false, cost: Usd(7), ..estimate }]);
        for (step, turn) in all.enumerate() {
            for spend in [&mut whole, &mut abridged] {
                spend.add(Time(step as i64 * 50), &turn);
            }
            abridged.abridge();
        }
        assert!(abridged.cost == whole.cost && abridged.turns().len() < 50);
        let start = Time(100_000) - BURN_WINDOW;
        let (ours, exact) = (abridged.since(start).0, whole.since(start).0);
        assert!(ours <= exact && ours * 10 >= exact * 9, "{ours} of {exact}");
    }
}
