use std::time::Duration;

use proptest::prelude::*;

use super::Field::{Bytes, Count, Dollars, Names, Prose, Span};
use super::*;
use crate::domain::event::ToolRef;
use crate::domain::money::Usd;
use crate::domain::view::incident::Incident;
use crate::domain::view::summary::Summary;
use crate::domain::view::traffic::Entry;

struct Row {
    tenant: &'static str,
    tool: &'static str,
    note: &'static str,
    cents: Option<u64>,
    calls: u64,
}

impl Filterable for Row {
    const FIELDS: &'static [(&'static str, Field<Row>)] = &[
        ("tenant", Names(|row| vec![row.tenant])),
        ("tool", Names(|row| vec![row.tool])),
        ("note", Prose(|row| vec![row.note])),
        ("cost", Dollars(|row| row.cents.map(|cents| Usd(cents * 10_000_000)))),
        ("calls", Count(|row| Some(row.calls))),
        ("size", Bytes(|row| Some(row.calls * 1_000))),
        ("age", Span(|row, _| Some(Duration::from_secs(row.calls)))),
    ];
}

const ROWS: [Row; 3] = [
    Row { tenant: "acme", tool: "get_order", note: "Timed out at 03:12", cents: Some(20), calls: 2 },
    Row { tenant: "acme-eu", tool: "forget_it", note: "see http://wiki/a*b", cents: Some(21), calls: 90 },
    Row { tenant: "Ørsted", tool: "get_user", note: "can't", cents: None, calls: 1_100 },
];

#[test]
fn terms_choose_rows() {
    let cases: &[(&str, &[usize])] = &[
        ("", &[0, 1, 2]),
        (" ! ", &[0, 1, 2]),
        ("ACME", &[0, 1]),
        ("acme !eu", &[0]),
        ("-acme", &[2]),
        ("03:12", &[0]),
        ("can't", &[2]),
        ("Tenant:acme", &[0]),
        ("tenant: acme", &[0]),
        ("tenant:ørsted,acme", &[0, 2]),
        ("tenant!=acme", &[1, 2]),
        ("!tenant!=acme", &[0]),
        ("tool:get_*", &[0, 2]),
        ("tool:get_????", &[2]),
        ("tool:\"get_*\"", &[]),
        ("note:'timed out'", &[0]),
        ("\"http://wiki/a*b\"", &[1]),
        ("cost>0.2", &[1]),
        ("cost >= $0.20", &[0, 1]),
        ("cost:>0.2", &[1]),
        ("cost<5", &[0, 1]),
        ("!cost>0.2", &[0]),
        ("cost!=0.2", &[1]),
        ("calls=1.1k", &[2]),
        ("size<=90KB", &[0, 1]),
        ("age>1500ms age<2m", &[0, 1]),
    ];
    for (text, expected) in cases {
        let filter = Filter::parse::<Row>(text).unwrap();
        let chosen: Vec<usize> = (0..ROWS.len()).filter(|index| filter.passes(&ROWS[*index], Time(0))).collect();
        assert_eq!(chosen, *expected, "{text}");
    }
}

#[test]
fn mistakes_name_the_fix() {
    let cases = [
        ("tennat:acme", "there is no field \"tennat\"; did you mean tenant?"),
        ("age>5", "age needs a time with its unit"),
        ("cost>cheap", "cost needs dollars"),
        ("cost>0,2", "cost needs dollars"),
        ("calls>1.5", "calls needs a whole number"),
        ("tenant:", "tenant needs a value"),
        ("tenant>a", "write tenant:VALUE"),
        ("\"timed out", "a quote is not closed"),
        (&"a ".repeat(501), "at most 1000 bytes"),
    ];
    for (text, expected) in cases {
        let mistake = Filter::parse::<Row>(text).unwrap_err().to_string();
        assert!(mistake.contains(expected), "{mistake}");
    }
}

#[test]
fn the_manual_lists_every_field() {
    fn check<Row: Filterable>(heading: &str) {
        let manual = include_str!("../../../../docs/reference/filters.md");
        let line = manual.lines().find(|line| line.starts_with(&format!("| {heading} |"))).unwrap();
        for (name, _) in Row::FIELDS {
            assert!(line.contains(&format!("`{name}`")), "{heading} lacks `{name}`");
        }
    }
    check::<Summary>("Sessions");
    check::<Entry>("Traffic");
    check::<Incident>("Incidents");
}

proptest! {
    #[test]
    fn adding_a_term_never_adds_a_row(term in "(cost|tool|age|[-!:<>=,*?\"' é.$1ms]){0,8}") {
        if let Ok(filter) = Filter::parse::<Row>(&format!("tool:\"get_order\" {term}")) {
            prop_assert!(!ROWS[1..].iter().any(|row| filter.passes(row, Time(0))));
        }
    }
}

#[test]
fn a_tool_can_be_named_with_its_server() {
    let mut session = Summary::new("job".parse().unwrap(), &Default::default(), &Default::default());
    session.tools = vec![(ToolRef { server: "shop".into(), tool: "get".into() }, Default::default())];
    let passes = |text| Filter::parse::<Summary>(text).unwrap().passes(&session, Time(0));
    let terms = ["tool:get", "tool:shop/get", "tool:shop/*", "tool:crm/get", "tool:sh*"];
    assert_eq!(terms.map(passes), [true, true, true, false, false]);
}

#[test]
fn an_outcome_that_no_run_can_have_is_a_mistake() {
    assert!(CallFilter::parse("outcome:error").unwrap_err().to_string().contains("use status"));
    assert!(CallFilter::parse("outcome:fail* !outcome:STOPPED").is_ok());
}
