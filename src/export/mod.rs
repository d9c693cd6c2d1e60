//! What leaves the machine, and the headless process that sees to it.

pub mod paging;
pub mod watch;
