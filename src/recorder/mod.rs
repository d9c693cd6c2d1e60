//! Writes sessions: chooses the session of a request, appends its events, and runs the guards after each.

mod budgets;
mod follow_up;
mod importer;
pub mod inherited;
mod job_faults;
mod outages;
mod router;
mod session;

pub use self::importer::{NamedFile, TranscriptImporter, whole_if_abridged};
pub use self::job_faults::report_if_lost;
pub use self::router::SessionRouter;
pub use self::session::Recorder;
