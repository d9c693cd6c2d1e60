//! Many machines behind one console, over NATS.
//!
//! A `member` keeps its summaries in one key-value bucket, and answers requests. A `viewer` mirrors the bucket, and
//! asks for everything else. No guard depends on either. Who sent a message is taken only from its subject, which is
//! what NATS permissions govern.

mod link;
pub mod member;
mod memory;
pub mod message;
mod parts;
mod probe;
mod settings;
mod stored;
pub mod subject;
mod viewer;

pub use self::probe::probe;
pub use self::viewer::{Fleet, Following};
