//! Where commands and the console read and act: on this machine, or on every machine of the fleet.

mod acting;
mod comparing;
mod naming;
mod reading;
mod searching;

use std::sync::Arc;

pub use self::reading::ViewSender;
use crate::fleet::Fleet;
pub use crate::fleet::Following;
use crate::store::Context;

#[derive(Clone)]
pub enum Backend {
    Local { context: Context, is_read_only: bool },
    Fleet(Arc<Fleet>),
}

impl Backend {
    pub fn local(context: Context, is_read_only: bool) -> Backend {
        tracing::debug!(is_read_only, "using the local backend");
        Backend::Local { context, is_read_only }
    }

    pub fn fleet(context: &Context, following: Following, is_read_only: bool) -> anyhow::Result<Backend> {
        Ok(Backend::Fleet(Fleet::connect(context, following, is_read_only)?.into()))
    }

    /// This machine's state directory and config.
    pub fn context(&self) -> &Context {
        match self {
            Backend::Local { context, .. } => context,
            Backend::Fleet(fleet) => fleet.context(),
        }
    }

    /// This backend with the config as it is now, or unchanged if that does not load. Members reload their own.
    pub fn reloaded(mut self) -> Backend {
        if let Backend::Local { context, .. } = &mut self
            && let Ok(current) = context.reload()
        {
            *context = current;
        }
        self
    }
}
