//! Pages, metrics and traces, and `watch`, the headless process that sends them.

mod metrics;
pub mod paging;
pub mod traces;
pub mod watch;
