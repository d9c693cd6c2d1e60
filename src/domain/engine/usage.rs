//! Counts what fills a conversation's context, and the turns that pay for it.

use std::time::Duration;

use crate::domain::event::usage::{Source, Turn};
use crate::domain::event::{Call, Outcome, Reply};
use crate::domain::state::session::Session;
use crate::domain::time::Time;

impl Session {
    /// Notes the size of a tool's result, if it reached the agent.
    pub(super) fn weigh_result(&mut self, call: &Call, number: u64, reply: &Reply, at: Time) {
        if call.role.is_tool() && matches!(reply.outcome, Outcome::Ok | Outcome::Error(_) | Outcome::Uninspected) {
            let text = reply.text_size();
            self.context.saw_result(call.tool(), text.kept.unwrap_or(text.bytes), at);
            // A host limits its own tools' results, and reports more of them than its model reads.
            if !call.builtin {
                self.large_results.answered(call, number, reply, at, &self.opening.policy);
            }
        }
    }

    /// Adds or updates a turn. Returns whether the response is new, or has just become complete.
    pub(super) fn spend_on(&mut self, turn: &Turn, at: Time) -> bool {
        let before = self.spend.turns().len();
        let is_news = self.spend.add(at, turn);
        // A metered request that only reads, as for an embedding, is paid for but is no turn of a conversation.
        let only_reads =
            turn.source == Source::Meter && !turn.partial && turn.tokens.output == 0 && turn.tokens.sent() > 0;
        if self.spend.turns().len() > before && turn.source != Source::Judge && !only_reads {
            self.allowance.turns += 1;
            self.context.saw_turn(turn, at - Duration::from_millis(turn.latency_ms.unwrap_or(0)));
        }
        is_news
    }
}
