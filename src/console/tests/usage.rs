//! Usage over time, for the tests of the charts.

use std::sync::Arc;

use crate::domain::money::Usd;
use crate::domain::time::Time;
use crate::domain::view::series::{self, Amounts};
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::usage::{Dimension, Usage};

/// A tenant, job, project, model and server.
type Names = [&'static str; 5];

pub const ACME: Names = ["acme", "design-mockups", "storefront", "claude-sonnet-4-5", "stitch"];

pub fn spent(dollars: f64, calls: u32, errors: u32) -> Amounts {
    Amounts { spent: Usd::from_dollars(dollars).unwrap(), charges: 1, calls, errors, ..Amounts::default() }
}

pub fn without_cost(calls: u32) -> Amounts {
    Amounts { calls, calls_without_cost: calls, ..Amounts::default() }
}

/// The snapshot with this usage. Each part comes with its age in seconds.
pub fn with(snapshot: Snapshot, parts: impl IntoIterator<Item = (i64, Names, Amounts)>) -> Snapshot {
    use Dimension::*;
    let mut usage = Usage { has_groups: true, ..Usage::default() };
    for (age, names, amounts) in parts {
        let slot = series::slot(Time(snapshot.now.0 - age * 1000), snapshot.now);
        Arc::make_mut(&mut usage.total).add(slot, amounts);
        for (dimension, name) in [Tenant, Job, Project, Model, Server].into_iter().zip(names) {
            usage.add_to((dimension, name.into()), slot, amounts);
        }
    }
    Snapshot { usage: Some(Arc::new(usage)), ..snapshot }
}

/// Six days of work by day, and a job each night.
pub fn week() -> impl Iterator<Item = (i64, Names, Amounts)> {
    let others: [Names; 4] = [
        ["globex", "intel-scrape", "research", "gpt-5", "scraper"],
        ["", "", "api", "claude-opus-4-1", "github"],
        ["initech", "triage", "support", "claude-haiku-4-5", "desk"],
        ["client_ab", "catalog", "storefront", "claude-haiku-4-5", "catalog"],
    ];
    (0..6 * 24_i64).flat_map(move |hours| {
        let (age, hour, noise) = (hours * 3600 + 20, (12 - hours).rem_euclid(24), (hours * 7919 % 13) as u32);
        let load = if (7..19).contains(&hour) { 5 + noise } else { noise / 5 };
        let part = |names, share: f64, errors| (age, names, spent(f64::from(load) * share, load * 3, errors));
        let nightly =
            (hour == 2).then(|| (age, ["acme", "nightly-report", "reports", ACME[3], "db"], spent(1.4, 17, 0)));
        let blind = (hours % 50 == 1).then(|| (age, ["東京商事", "週次-refresh", "", "", "site"], without_cost(2)));
        let parts = [part(ACME, 0.06, noise / 9 * (1 + noise % 4))].into_iter();
        let parts = parts.chain(
            others
                .into_iter()
                .zip([0.04, 0.03, 0.012, 0.008])
                .map(move |(it, share)| (age, it, spent(f64::from(load) * share, load, 0))),
        );
        parts.filter(move |_| load > 0).chain(nightly).chain(blind).collect::<Vec<_>>()
    })
}
