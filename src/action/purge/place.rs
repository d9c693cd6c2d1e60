//! What every kind of cache and store implements.

use super::{Holdings, Subject};

/// Somewhere that a tenant's data lies.
pub trait Place {
    /// It goes into plans and receipts, so it holds no URL.
    fn name(&self) -> String;
    /// What its entries are called. `None` for a place that is only asked to purge itself.
    fn unit(&self) -> Option<&'static str>;
    /// Changes nothing.
    fn scan(&self, _subject: &Subject) -> anyhow::Result<Holdings> {
        Ok(Holdings::default())
    }
    /// Erases what is certainly the subject's, and the uncertain entries that it `takes`. Tells `erased` of entries as
    /// they go.
    fn erase(&self, subject: &Subject, erased: &mut dyn FnMut(u64)) -> anyhow::Result<()>;
    /// What is left after the erasure, or `None` when the place has no way to look.
    fn verify(&self, subject: &Subject) -> anyhow::Result<Option<Holdings>> {
        self.scan(subject).map(Some)
    }
}
