//! Pages and metrics, and `watch`, the headless process that sends them.

mod metrics;
pub mod paging;
pub mod watch;
