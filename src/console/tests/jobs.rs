//! The Jobs view, and how a run's outcome shows among the sessions.

use std::sync::Arc;
use std::time::Duration;

use insta::assert_snapshot;

use super::{TestConsole, samples};
use crate::domain::event::RunOutcome::{self, Failed, Stopped, Succeeded};
use crate::domain::money::Usd;
use crate::domain::view::comparison::run::last_success;
use crate::domain::view::cost::Cost;
use crate::domain::view::incident::Incident;
use crate::domain::view::jobs::JobView;
use crate::domain::view::plan::{Containment, Request};
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::summary::{State, Summary};

/// A job's daily runs, oldest first, from their outcomes, calls and costs in cents.
fn runs(job: &str, all: &[(RunOutcome, u64, u64)]) -> Vec<Summary> {
    let run = |((outcome, iterations, cents), number): (&(RunOutcome, u64, u64), usize)| {
        let started_at = samples::empty().now - Duration::from_hours((all.len() - number) as u64 * 24 + 5);
        let ended_at = started_at + Duration::from_secs(iterations * 20);
        Summary {
            job: job.into(),
            is_named: true,
            state: State::Ended,
            is_live: false,
            outcome: Some(*outcome),
            exit_status: Some(i32::from(*outcome == Failed)),
            iterations: *iterations,
            cost: Some(Cost { amount: Usd(cents * 10_000_000), is_estimate: false }),
            started_at,
            active_at: ended_at,
            ended_at: Some(ended_at),
            ..samples::session(&if number == all.len() { job.to_owned() } else { format!("{job}.{number}") })
        }
    };
    all.iter().zip(1..).map(run).collect()
}

fn snapshot() -> Snapshot {
    let (good, now) = ([(Succeeded, 18, 31), (Succeeded, 17, 29), (Succeeded, 20, 35)], samples::empty().now);
    let sessions = [
        runs("nightly", &[&good[..], &[(Failed, 2, 4)]].concat()),
        runs("support", &[(Stopped, 25, 50); 3]),
        runs("digest", &[&good[..], &[(Succeeded, 19, 140)]].concat()),
        runs("backup", &good),
    ];
    let view = |runs: &Vec<Summary>| JobView::new(runs[0].job.parse().unwrap(), runs.iter().collect(), now);
    let mut jobs: Vec<JobView> = sessions.iter().map(view).collect();
    jobs[1].is_in_restart_loop = true;
    let sessions = sessions.into_iter().flat_map(|runs| runs.into_iter().rev()).map(Arc::new).collect();
    Snapshot { sessions, jobs: jobs.into(), ..samples::empty() }
}

#[test]
fn the_view() {
    let mut ui = TestConsole::with(snapshot());
    ui.press("7");
    for size in [(160, 45), (80, 24)] {
        ui.size = size;
        assert_snapshot!(format!("jobs_view_{}x{}", size.0, size.1), ui.frame());
    }
}

#[test]
fn a_failed_run_stands_out_and_offers_a_rerun() {
    let mut ui = TestConsole::with(snapshot());
    for words in ["✖ failed", "Failed with status 1", "E runs it again"] {
        ui.sees(words);
    }
    assert_eq!(ui.plan("E").1.request, Request::Rerun { session: "nightly".parse().unwrap() });
}

#[test]
fn the_keys_act_on_the_selected_job() {
    let request = |keys| TestConsole::with(snapshot()).plan(keys).1.request;
    assert_eq!(request("7jjE"), Request::Rerun { session: "digest".parse().unwrap() });
    let release = Request::Contain { session: "support".parse().unwrap(), how: Containment::Release };
    assert_eq!((request("7jh"), request("jjjjh")), (release.clone(), release));

    let mut read_only = TestConsole::with(snapshot());
    read_only.console.is_read_only = true;
    assert!(read_only.press("7E").iter().all(|effect| !matches!(effect, super::Effect::Plan(..))));
    read_only.sees("read-only");
}

#[test]
fn the_traffic_is_that_of_the_selected_jobs_latest_run() {
    let mut ui = TestConsole::with(snapshot());
    ui.press("7jj2");
    assert_eq!(ui.selected(), "digest");
}

#[test]
fn an_ended_run_with_an_open_incident_comes_before_later_successes() {
    let mut snapshot = snapshot();
    let ours = samples::busy().incidents.iter().find(|it| it.ours && it.is_open()).cloned().unwrap();
    let (session, time) = (Some("support".to_owned()), Some(snapshot.now));
    snapshot.incidents = Arc::new(vec![Incident { session, time, sessions: Vec::new(), ..ours }]);
    assert_eq!(TestConsole::with(snapshot).selected(), "support");
}

#[test]
fn a_retry_is_the_last_choice_of_a_success_to_compare_with() {
    let mut all = runs("nightly", &[(Succeeded, 18, 31), (Succeeded, 2, 4), (Failed, 2, 4)]);
    all[1].recovery_of = Some(all[0].id.clone());
    assert_eq!(last_success(&all[2], all.iter()), Some(&all[0]));
    assert_eq!(last_success(&all[2], all[1..].iter()), Some(&all[1]));
}
