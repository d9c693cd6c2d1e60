//! Timelines that are laid out as their records arrive.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::layout::Layout;
use super::nesting::Subagents;
use super::row::{Content, Row};
use super::rows;
use super::steps::Steps;
use crate::domain::event::Record;
use crate::domain::money::Usd;
use crate::domain::state::session::Session;
use crate::domain::view::summary::{Outside, Summary};

#[derive(Default)]
struct Timeline {
    session: Session,
    steps: Steps,
    layout: Layout,
}

impl Timeline {
    fn record(&mut self, at: i64, event: Value) {
        let record: Record = serde_json::from_value(json!({"v": 1, "at": at, "e": event})).unwrap();
        let verdict = self.session.apply(&record);
        self.steps.see(&record, &verdict, &self.session);
    }

    fn rows(&mut self) -> Vec<Row> {
        self.layout.update(&mut self.steps, &Subagents::default());
        let summary =
            Summary::new("job".parse().unwrap(), &self.session, &Outside { is_live: true, ..Outside::default() });
        rows::of(&self.layout, &self.steps, &summary, &mut |_, _| {})
    }
}

fn call(id: i64, arguments: i64) -> Value {
    json!({"call": {"id": id, "server": "shop", "name": "get", "arguments": arguments}})
}

fn reply(id: i64, has_failed: bool) -> Value {
    json!({"reply": {"id": id, "result": id * i64::from(!has_failed), "outcome": if has_failed { json!({"error": "other"}) } else { json!("ok") }}})
}

fn turn(id: i64, cost: u64) -> Value {
    let turn = json!({"id": id, "model": "m", "tokens": {}, "cost": cost, "source": "meter", "pricing": "bundled", "partial": false});
    json!({ "turn": turn })
}

fn cost(rows: &[Row]) -> Usd {
    rows.iter().filter_map(|row| row.cost).map(|cost| cost.amount).sum()
}

#[test]
fn a_long_timeline_keeps_its_trouble_its_decisions_and_its_sums() {
    let mut timeline = Timeline::default();
    for step in 0..5_000 {
        timeline.record(step, turn(-step + 1_000_000, 3));
        timeline.record(step, call(step, step));
        timeline.record(step, reply(step, step == 2_000));
        if step == 3_000 {
            timeline.record(step, json!({"blocked": "put"}));
        }
    }
    let rows = timeline.rows();
    let calls = |row: &Row| match &row.content {
        Content::Omitted(totals) => totals.calls.into(),
        _ => row.count * u64::from(row.kind() == "call"),
    };
    assert!(rows.len() < 600);
    assert_eq!((cost(&rows), rows.iter().map(calls).sum::<u64>()), (Usd(15_000), 5_000));
    assert_eq!(rows.iter().find(|row| row.is_first_trouble).unwrap().at.0, 2_000);
    assert!(rows.iter().any(|row| row.detail() == "blocked put"));
}

proptest! {
    #[test]
    fn updates_give_the_rows_of_one_reading_and_the_costs_add_up(
        stretches in prop::collection::vec((0..3_i64, 1..70_i64, any::<bool>(), 0..300_i64), 1..6),
    ) {
        let (mut whole, mut stepwise, mut id) = (Timeline::default(), Timeline::default(), 0);
        for (arguments, times, has_failed, back) in stretches {
            let mut events = Vec::new();
            for _ in 0..times {
                id += 2;
                events.extend([(id, turn(id + 1, 5)), (id, call(id, arguments)), (id + 1, reply(id, has_failed))]);
            }
            // A turn that is reported again, and one that is recorded late.
            let earlier = (id - 2 * back).max(2);
            events.extend([(id, turn(earlier + 1, 9)), (earlier, turn(1_000_000 + id, 7))]);
            for (place, (at, event)) in events.into_iter().enumerate() {
                whole.record(at, event.clone());
                stepwise.record(at, event);
                if place % 7 == 0 {
                    stepwise.layout.update(&mut stepwise.steps, &Subagents::default());
                }
            }
        }
        let rows = whole.rows();
        prop_assert_eq!(cost(&rows), whole.session.spend.cost);
        prop_assert_eq!(stepwise.rows(), rows);
    }
}
