//! The number of jobs that a tap is stated to serve, which takes too long for `cargo test`.

#[test]
#[ignore = "takes about a minute; .ci/real runs it"]
fn ten_thousand_jobs_in_flight_fit_in_1024_descriptors() {
    crate::identity::jobs::jobs_in_flight_at_once(10_000);
}
