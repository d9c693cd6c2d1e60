//! The state that all of the proxy's MCP exchanges share.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Once, Weak};

use memchr::memmem::Finder;
use parking_lot::{Mutex, MutexGuard};

use super::buffers::Buffers;
use super::outbox::Outbox;
use super::upstream::Upstream;
use crate::domain::event::NoteKind;
use crate::domain::id::Fingerprint;
use crate::tap::gate::{Gate, GateDecision, Sender, Via};
use crate::tap::stderr::STDERR;
use crate::wire::naming::Naming;

pub const MCP_SESSION_HEADER: &str = "mcp-session-id";
/// Up to this size, inspecting a message with no image is quicker than handing work to another thread.
const LIGHT_BYTES: usize = 16 * 1024;
pub const OAUTH: &str = "the server asks for OAuth, which does not pass through a proxy; give the proxy a token with \
                         --header, or run a stdio bridge such as mcp-remote behind `mcpops wrap`";

/// An open stream of the old HTTP+SSE transport. It carries the replies to whatever is posted to its endpoint.
#[derive(Clone)]
pub struct OldStream {
    pub channel: Fingerprint,
    pub naming: Naming,
    pub outbox: Outbox,
}

pub struct Relay {
    pub gate: Arc<Gate>,
    pub upstream: Upstream,
    pub buffers: Arc<Buffers>,
    exchanges: AtomicU64,
    /// The open HTTP+SSE streams, by the path and query of their endpoints.
    old_streams: Mutex<HashMap<String, OldStream>>,
    /// The channels in which a client has reopened a stream, for as long as one is open.
    resumed: Mutex<HashMap<Fingerprint, Weak<()>>>,
    oauth_explained: Once,
}

impl Relay {
    pub fn new(gate: Arc<Gate>, upstream: Upstream) -> Relay {
        let (old_streams, resumed) = Default::default();
        let buffers = Arc::new(Buffers::new(gate.tap.router.context.state.path().to_owned()));
        Relay { gate, upstream, buffers, exchanges: 1.into(), old_streams, resumed, oauth_explained: Once::new() }
    }

    pub fn next_exchange(&self) -> u64 {
        self.exchanges.fetch_add(1, Ordering::Relaxed)
    }

    /// Passes a message through the gate. For a large one or an image, this thread's other tasks move to another first.
    pub fn pass(&self, via: &Via, sender: Sender, message: &[u8]) -> GateDecision {
        static MEDIA: LazyLock<[Finder<'_>; 2]> = LazyLock::new(|| ["\"image", "\"blob\""].map(Finder::new));
        let pass = || self.gate.pass(via, sender, message);
        if message.len() > LIGHT_BYTES || MEDIA.iter().any(|key| key.find(message).is_some()) {
            tokio::task::block_in_place(pass)
        } else {
            pass()
        }
    }

    pub fn explain_oauth(&self) {
        self.oauth_explained.call_once(|| {
            STDERR.say(OAUTH);
            self.gate.tap.note(NoteKind::Irregular, 0, OAUTH);
        });
    }

    pub fn old_streams(&self) -> MutexGuard<'_, HashMap<String, OldStream>> {
        self.old_streams.lock()
    }

    /// The channel counts as resumed until the mark is dropped.
    pub fn mark_resumed(&self, channel: Fingerprint) -> Arc<()> {
        let mut resumed = self.resumed.lock();
        resumed.retain(|_, mark| mark.strong_count() > 0);
        let mark = resumed.get(&channel).and_then(Weak::upgrade).unwrap_or_default();
        resumed.insert(channel, Arc::downgrade(&mark));
        mark
    }

    pub fn is_resumed(&self, channel: Fingerprint) -> bool {
        let resumed = self.resumed.lock();
        resumed.get(&channel).is_some_and(|mark| mark.strong_count() > 0)
    }
}
