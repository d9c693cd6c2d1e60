//! An estimate of what each tool's results cost after the call, since every later request sends them again.
//!
//! No source says which tokens of a request came from which result. So a result's tokens are guessed from its size,
//! and each response's input cost is shared among the results that its conversation holds.

#[cfg(test)]
mod tests;
mod window;

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

pub use self::window::Fullness;
use crate::domain::event::ToolRef;
use crate::domain::event::usage::{Tokens, Turn};
use crate::domain::id::Name;
use crate::domain::money::Usd;
use crate::domain::time::Time;

/// The share of a request's tokens that were read from the cache, from 0 to 1. `None` if nothing was sent.
pub fn cache_hit_rate(tokens: Tokens) -> Option<f64> {
    (tokens.sent() > 0).then(|| tokens.cache_read as f64 / tokens.sent() as f64)
}

/// The usual size of a token of English, code or JSON.
pub const BYTES_PER_TOKEN: u64 = 4;

/// The usual prices of the other kinds of token, as multiples of an input token's.
const CACHE_READ: f64 = 0.1;
const CACHE_WRITE: f64 = 1.25;
const OUTPUT: f64 = 5.0;

/// These bound the memory and the work for each response.
const MAX_TOOLS: usize = 200;
const MAX_UNREAD: usize = 256;
const MAX_CONVERSATIONS: usize = 8;

/// How many tools a summary names.
const MAX_NAMED: usize = 5;

/// One tool's results, and their estimated cost in the requests that followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ResultCost {
    pub results: u64,
    pub bytes: u64,
    pub cost: Usd,
}

impl ResultCost {
    pub fn add(&mut self, other: ResultCost) {
        self.results = self.results.saturating_add(other.results);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.cost += other.cost;
    }
}

/// What a session's page shows of its context.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ContextSummary {
    pub latest: Option<Fullness>,
    /// The tools whose results cost the most, the dearest first.
    pub costliest: Vec<(ToolRef, ResultCost)>,
}

/// Tokens for each tool, by its index in `ContextUse::tools`.
type Shares = BTreeMap<usize, u64>;

/// A series of requests that each resend the one before: the agent's own, a sub-agent's, or a host's side requests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Conversation {
    model: Name,
    /// The input tokens of its latest request.
    tokens: u64,
    results: Shares,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ContextUse {
    pub tools: Vec<(ToolRef, ResultCost)>,
    /// What a million uncached input tokens cost in the latest request that held results.
    pub input_price: Option<Usd>,
    /// Results that no request has carried yet: when each came, its tool's index, and its tokens.
    unread: VecDeque<(Time, usize, u64)>,
    /// The one with the latest request comes last.
    conversations: Vec<Conversation>,
}

impl ContextUse {
    pub fn saw_result(&mut self, tool: ToolRef, bytes: u64, at: Time) {
        let index = self.tools.iter().position(|(known, _)| *known == tool).unwrap_or(self.tools.len());
        if index == self.tools.len() && index < MAX_TOOLS {
            self.tools.push((tool, ResultCost::default()));
        }
        let Some((_, total)) = self.tools.get_mut(index) else { return };
        total.add(ResultCost { results: 1, bytes, cost: Usd::ZERO });
        if self.unread.len() >= MAX_UNREAD {
            self.unread.pop_front();
        }
        self.unread.push_back((at, index, bytes.div_ceil(BYTES_PER_TOKEN)));
    }

    /// Charges a new response's input to the results in it. `asked` is when its request was sent.
    pub fn saw_turn(&mut self, turn: &Turn, asked: Time) {
        let Tokens { input, output, cache_read, cache_write } = turn.tokens;
        let (tokens, uncached) = (turn.tokens.sent(), input.saturating_add(cache_write));
        if tokens == 0 {
            return;
        }
        let is_first = self.conversations.is_empty();
        let known = self.take_conversation(&turn.model, tokens);
        let is_largest = self.conversations.iter().all(|other| other.tokens <= tokens);
        let new = if known.is_some() || is_first { self.read(asked, uncached, is_largest) } else { Shares::new() };
        let mut results = known.map(|conversation| conversation.results).unwrap_or_default();
        let new_tokens = total(&new);
        shrink(&mut results, tokens - new_tokens);

        let uncached_weight = input as f64 + cache_write as f64 * CACHE_WRITE;
        let input_weight = uncached_weight + cache_read as f64 * CACHE_READ;
        let unit = turn.cost.0 as f64 / (input_weight + output as f64 * OUTPUT);
        let new_price = unit * uncached_weight / uncached.max(1) as f64;
        let old_price = (unit * input_weight - new_price * new_tokens as f64) / (tokens - new_tokens).max(1) as f64;
        for (shares, price) in [(&results, old_price), (&new, new_price)] {
            for (index, tokens) in shares {
                self.tools[*index].1.cost += Usd((*tokens as f64 * price) as u64);
            }
        }
        for (index, tokens) in new {
            *results.entry(index).or_default() += tokens;
        }
        if is_largest || !results.is_empty() {
            self.input_price = Some(Usd((unit * 1e6) as u64));
        }
        if self.conversations.len() >= MAX_CONVERSATIONS {
            self.conversations.remove(0);
        }
        self.conversations.push(Conversation { model: turn.model.clone(), tokens, results });
    }

    /// Removes and returns the conversation that a request of this size continues. A host may trim a conversation a
    /// little between requests, but a much smaller request belongs to another.
    fn take_conversation(&mut self, model: &Name, tokens: u64) -> Option<Conversation> {
        let may_continue = |known: &Conversation| known.model == *model && tokens >= known.tokens / 4 * 3;
        let candidates = self.conversations.iter().enumerate().rev().filter(|(_, known)| may_continue(known));
        let (index, _) = candidates.min_by_key(|(_, known)| known.tokens.abs_diff(tokens))?;
        Some(self.conversations.remove(index))
    }

    /// Takes the results that had come when a request was sent. They are new, so they fit in its uncached tokens. If
    /// they seem not to, the host has cut them, or this is a side request that does not hold them.
    fn read(&mut self, asked: Time, uncached: u64, is_largest: bool) -> Shares {
        let (mut new, count) = (Shares::new(), self.unread.iter().take_while(|(at, ..)| *at <= asked).count());
        for (_, index, tokens) in self.unread.iter().take(count) {
            let share = new.entry(*index).or_default();
            *share = share.saturating_add(*tokens);
        }
        if !is_largest && total(&new) / 2 > uncached {
            return Shares::new();
        }
        self.unread.drain(..count);
        shrink(&mut new, uncached);
        new
    }

    pub fn compacted(&mut self) {
        self.conversations.clear();
    }

    pub fn summary(&self) -> ContextSummary {
        let mut costliest: Vec<_> = self.tools.iter().filter(|(_, total)| total.cost > Usd::ZERO).collect();
        costliest.sort_by_key(|(_, total)| Reverse(total.cost));
        ContextSummary { latest: self.latest(), costliest: costliest.into_iter().take(MAX_NAMED).cloned().collect() }
    }

    /// The agent's latest request. A host's side requests go to a smaller model, and hold no results.
    fn latest(&self) -> Option<Fullness> {
        let largest = self.conversations.iter().max_by_key(|conversation| conversation.tokens)?;
        let latest = self.conversations.iter().rfind(|it| it.model == largest.model || !it.results.is_empty())?;
        Some(Fullness::of(&latest.model, latest.tokens))
    }
}

fn total(shares: &Shares) -> u64 {
    shares.values().fold(0, |sum, tokens| sum.saturating_add(*tokens))
}

/// Scales the shares down, if they come to more than `room`.
fn shrink(shares: &mut Shares, room: u64) {
    let total: u128 = shares.values().map(|tokens| u128::from(*tokens)).sum();
    if total > u128::from(room) {
        for tokens in shares.values_mut() {
            *tokens = (u128::from(*tokens) * u128::from(room) / total) as u64;
        }
    }
}
