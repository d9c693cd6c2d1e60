//! `proxy`: the tap between HTTP clients and one remote server. `meter` shares its listener.
//!
//! It serves whoever connects, so it belongs to no session's processes: a kill refuses calls and leaves it running.

mod access;
mod buffers;
mod events;
mod exchange;
mod fault;
mod forward;
mod listener;
mod meter;
mod options;
mod outbox;
mod relay;
mod requests;
mod server;
mod upstream;
mod waiting;
pub mod webhook;

use std::sync::Arc;

use self::access::AccessControl;
use self::listener::Service;
pub use self::meter::meter;
pub use self::options::{Listening, Options};
use self::relay::Relay;
use self::upstream::Upstream;
use self::webhook::Webhook;
use super::gate::Gate;
use super::identity::{self, TapOptions};
use crate::config::ConfigError;
use crate::domain::id::Fingerprint;

/// Serves until it is told to end.
pub fn proxy(tap_options: &TapOptions, options: &Options) -> anyhow::Result<()> {
    let (access, mut upstream) = (AccessControl::for_proxy(options)?, Upstream::new(options)?);
    server::serve(&options.listening, access, |address| {
        if upstream.is_at(address) {
            return Err(ConfigError::new("--upstream is this proxy's own address; give the server's").into());
        }
        let router = identity::join(tap_options, &options.server, Some(address.port()))?;
        let gate = Arc::new(Gate::new(options.server.clone(), Fingerprint::of(&options.upstream), router));
        let settings = gate.tap.router.context.config.servers.get(&options.server);
        upstream.add_configured_headers(settings).inspect_err(|_| gate.tap.router.leave())?;
        let greeting = format!("listening on http://{address}{} for {}", upstream.path(), upstream.host());
        let service = match options.is_webhook {
            true => Service::Webhook(Arc::new(Webhook::new(gate.tap.clone(), upstream)), gate),
            false => Service::Mcp(Arc::new(Relay::new(gate, upstream))),
        };
        Ok((service, greeting))
    })
}
