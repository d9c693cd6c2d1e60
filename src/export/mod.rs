//! What leaves the machine, and the headless process that sees to it.

mod metrics;
pub mod paging;
pub mod watch;
