//! What every kind of cache and store implements.

use super::{Holdings, Subject};

/// A cache or store that may hold a tenant's data.
pub trait Place {
    /// The name for plans and receipts. It must hold no URL, since one may be secret.
    fn name(&self) -> String;
    /// What its entries are called. `None` for a place that is only asked to purge itself.
    fn unit(&self) -> Option<&'static str>;
    /// Lists the subject's entries, and changes nothing.
    fn scan(&self, _subject: &Subject) -> anyhow::Result<Holdings> {
        Ok(Holdings::default())
    }
    /// Erases the entries that are certainly the subject's, and the uncertain ones that the operator included. Reports
    /// counts to `erased` as it goes.
    fn erase(&self, subject: &Subject, erased: &mut dyn FnMut(u64)) -> anyhow::Result<()>;
    /// What is left after the erasure, or `None` when the place has no way to look.
    fn verify(&self, subject: &Subject) -> anyhow::Result<Option<Holdings>> {
        self.scan(subject).map(Some)
    }
}
