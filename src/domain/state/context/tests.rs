use super::*;
use crate::domain::event::usage::{Pricing, Source};
use crate::domain::id::EntryId;

/// A session in which an uncached input token costs 1,000, and time passes with each step.
#[derive(Default)]
struct Played {
    context: ContextUse,
    now: Time,
}

impl Played {
    fn result(&mut self, tool: &str, tokens: u64) -> &mut Played {
        self.now.0 += 1;
        self.context.saw_result(ToolRef { server: "s".into(), tool: tool.into() }, tokens * BYTES_PER_TOKEN, self.now);
        self
    }

    fn turn(&mut self, model: &str, input: u64, cache_read: u64) -> &mut Played {
        self.now.0 += 1;
        let turn = Turn {
            id: EntryId(0),
            response: None,
            model: model.into(),
            tokens: Tokens { input, cache_read, output: 10, cache_write: 0 },
            cost: Usd(input * 1_000 + cache_read * 100 + 50_000),
            source: Source::Meter,
            pricing: Pricing::Bundled,
            partial: false,
            latency_ms: None,
        };
        self.context.saw_turn(&turn, self.now);
        self
    }

    /// Each tool's cost, in uncached tokens.
    fn costs(&self) -> Vec<u64> {
        self.context.tools.iter().map(|(_, total)| (total.cost.0 + 500) / 1_000).collect()
    }
}

#[test]
fn a_result_is_paid_for_in_every_later_turn_and_less_from_the_cache() {
    let mut played = Played::default();
    played.turn("m", 1_000, 0).result("early", 2_000).turn("m", 3_000, 0).turn("m", 3_000, 0);
    assert_eq!(played.costs(), [4_000]);
    played.result("late", 5_000).turn("m", 5_000, 3_000).result("last", 9_000);
    assert_eq!(played.costs(), [4_200, 5_000, 0]);
}

#[test]
fn a_result_that_its_host_cut_costs_only_what_the_request_grew_by() {
    let mut played = Played::default();
    played.turn("m", 9_000, 0).result("dump", 200_000).turn("m", 500, 9_000);
    assert_eq!(played.costs(), [500]);
}

#[test]
fn side_requests_and_sub_agents_do_not_pay_for_the_main_conversation() {
    let mut played = Played::default();
    played.turn("m", 50_000, 0).turn("small", 300, 0).result("big", 10_000).turn("small", 300, 0);
    played.turn("m", 60_000, 0).turn("m", 5_000, 0).result("sub", 1_000).turn("m", 6_000, 0).turn("m", 61_000, 0);
    assert_eq!(played.costs(), [20_000, 1_000]);
    assert_eq!(played.turn("small", 300, 0).context.summary().latest.unwrap().tokens, 61_000);
}

#[test]
fn nothing_is_paid_for_after_a_compaction_whether_or_not_it_is_reported() {
    for is_reported in [true, false] {
        let mut played = Played::default();
        played.turn("m", 50_000, 0).result("big", 10_000).turn("m", 60_000, 0);
        if is_reported {
            played.context.compacted();
        }
        played.turn("m", 8_000, 0).turn("m", 9_000, 0);
        assert_eq!((played.costs(), played.context.summary().latest.unwrap().tokens), (vec![10_000], 9_000));
    }
}
