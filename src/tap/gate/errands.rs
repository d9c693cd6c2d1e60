//! Calls that a purge asks this tap to make, since only it can reach its server's memory.

use std::sync::{Arc, LazyLock};

use super::{Gate, Wire};
use crate::domain::id::ProcessId;
use crate::process;
use crate::store::errands::{self, Errand};
use crate::wire::json::Json;
use crate::wire::jsonrpc::Request;

static THIS_TAP: LazyLock<ProcessId> = LazyLock::new(process::current);

impl Gate {
    /// With no handshake, every call must say what the client's own calls say of the protocol.
    pub(super) fn learn_meta(&self, request: &Request<'_>) {
        if self.client_meta.get().is_none() && !matches!(&*request.method, "initialize" | "server/discover" | "ping") {
            let [meta] = request.params.pick(["_meta"]);
            _ = self.client_meta.set(meta.map(|meta| meta.bytes().to_vec()).unwrap_or_default());
        }
    }

    /// Each runs on a thread of its own, so that a slow server holds up no tick.
    pub fn run_errands(self: &Arc<Self>, wire: &Arc<impl Wire + Send + Sync + 'static>) {
        for taken in errands::take(&self.seats.context.state, *THIS_TAP) {
            let (gate, wire) = (self.clone(), wire.clone());
            _ = std::thread::Builder::new().spawn(move || {
                let Errand { tool, arguments } = &taken.errand;
                let meta = Json::unchecked(gate.client_meta.get().map_or(&[], Vec::as_slice));
                let result = gate.caller(&*wire, meta, errands::TIMEOUT).call(tool, arguments);
                let text = result.map(|result| String::from_utf8_lossy(&result).into_owned());
                _ = taken.answer(&text.map_err(|error| format!("{error:#}")));
            });
        }
    }
}
