//! What the gate needs of stdio or HTTP, to send a message by itself.

/// A transport, as a waiting request needs it.
pub trait Transport {
    fn to_client(&self, message: &[u8]);
    fn to_server(&self, message: &[u8]);
    fn has_client_left(&self) -> bool;

    /// Says that the client gets nothing more for this request, though the tap goes on asking the server.
    fn release_client(&self) {}

    fn has_headers(&self) -> bool {
        false
    }

    /// Sends a request of the tap's own, with the HTTP headers that repeat its body.
    fn ask_server(&self, message: &[u8], _headers: &[(String, String)]) {
        self.to_server(message);
    }
}
