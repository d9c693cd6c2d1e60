//! Purge: check that a tenant is out of use, erase it from every cache and from our own content, then look again.

mod checks;
mod command;
mod files;
mod holdings;
mod http;
mod ids;
pub mod json;
mod mcp;
mod own_content;
pub mod pattern;
mod place;
mod places;
mod plan;
mod redis;
pub mod reinstate;
mod remove;
mod run;
mod sqlite;
mod subject;
mod transcripts;

use self::holdings::{Doubt, Holdings, doubt_key};
use self::place::Place;
pub use self::plan::{plan, recheck};
pub use self::run::{REMAINS, run};
pub use self::subject::Subject;
