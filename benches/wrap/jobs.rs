//! What a call costs when one tap serves many named jobs in turn.

use std::path::Path;
use std::time::Duration;

use crate::Bench;
use crate::common::calls::Client;
use crate::common::{median, millis, report};

const JOBS: [u64; 3] = [190, 210, 2_000];
const ROUNDS: u64 = 30;
const CALLS_PER_ROUND: u64 = 2_000;

/// Each count of jobs has a tap, with 1,024 descriptors. The taps take turns, so that all see the same machine.
pub fn in_turn(bench: &Bench, result: &Path) {
    let mut taps = JOBS.map(|jobs| {
        let mut command = bench.sandbox.program(&["sh", "-c", r#"ulimit -n 1024 && exec "$@""#, "sh"]);
        command.args(&bench.paths[1].1).arg(&bench.server).arg(result);
        (jobs, Client::spawn(command.env("MCPOPS_SESSION", format!("tap-{jobs}"))), Vec::new())
    });
    let call = |jobs: u64, client: &mut Client| client.call_for(&format!("of-{jobs}-{}", client.calls % jobs));
    taps.iter_mut().for_each(|(jobs, client, _)| (0..*jobs).for_each(|_| _ = call(*jobs, client)));
    for _ in 0..ROUNDS {
        for (jobs, client, times) in &mut taps {
            times.extend((0..CALLS_PER_ROUND).map(|_| call(*jobs, client)));
        }
    }

    // A tap that refused its calls, or filed them under one session, would look fast.
    let live = bench.sandbox.json(&["sessions"]);
    let micros = |times: &mut [Duration]| millis(median(&mut times.to_vec())) * 1e3;
    let figures = taps.each_mut().map(|(jobs, client, times)| {
        let rows = live.as_array().unwrap().iter();
        let rows = rows.filter(|row| row["id"].as_str().unwrap().starts_with(&format!("of-{jobs}-")));
        let counts: Vec<u64> = rows.map(|row| row["iterations"].as_u64().unwrap()).collect();
        assert_eq!((counts.len() as u64, counts.iter().sum::<u64>()), (*jobs, client.calls));
        let (early, late) = times.split_at_mut((ROUNDS * CALLS_PER_ROUND / 2) as usize);
        let (early, late) = (micros(early), micros(late));
        println!("  {jobs} jobs: {early:.1} µs in the first half of the calls, {late:.1} µs in the second");
        late
    });
    report("A call among 2,000 jobs, against one among 190", figures[2] / figures[0], 1.5, "x");
}
