//! Calls that a purge asks this tap to make, since only it can reach its server's memory.

use std::sync::{Arc, LazyLock};

use super::own_calls::OwnCalls;
use super::transport::Transport;
use crate::domain::id::ProcessId;
use crate::log::OrLog;
use crate::process;
use crate::store::StateDir;
use crate::store::delegated_calls::{self, DelegatedCall};
use crate::wire::json::Json;
use crate::wire::jsonrpc::Request;

static THIS_TAP: LazyLock<ProcessId> = LazyLock::new(process::current);

impl OwnCalls {
    /// Keeps the client's `_meta`. In the protocol without a handshake, the tap's own calls must repeat its version.
    pub(super) fn learn_meta(&self, request: &Request<'_>) {
        if self.client_meta.get().is_none() && !matches!(&*request.method, "initialize" | "server/discover" | "ping") {
            let [meta] = request.params.pick(["_meta"]);
            _ = self.client_meta.set(meta.map(|meta| meta.bytes().to_vec()).unwrap_or_default());
        }
    }

    /// Makes the calls that were delegated to this tap, each on its own thread, so that a slow server delays no tick.
    pub fn run_delegated(self: &Arc<Self>, state: &StateDir, transport: &Arc<impl Transport + Send + Sync + 'static>) {
        for taken in delegated_calls::take(state, *THIS_TAP) {
            let (calls, transport) = (self.clone(), transport.clone());
            let run = move || {
                let DelegatedCall { tool, arguments } = &taken.delegated;
                let meta = Json::unchecked(calls.client_meta.get().map_or(&[], Vec::as_slice));
                let result = calls.caller(&*transport, meta, delegated_calls::TIMEOUT).call(tool, arguments);
                let text = result.map(|result| String::from_utf8_lossy(&result).into_owned());
                taken.answer(&text.map_err(|error| format!("{error:#}"))).or_log("answer a delegated call");
            };
            std::thread::Builder::new().spawn(run).or_log("start the thread of a delegated call");
        }
    }
}
