//! What the gate needs of stdio or HTTP, to send a message by itself.

pub trait Transport {
    fn to_client(&self, message: &[u8]);
    fn to_server(&self, message: &[u8]);
    fn has_client_left(&self) -> bool;

    /// Ends the client's response, though the tap may still send the server requests of its own.
    fn release_client(&self) {}

    fn has_headers(&self) -> bool {
        false
    }

    /// Sends a request of the tap's own, with the HTTP headers that repeat its body.
    fn ask_server(&self, message: &[u8], _headers: &[(String, String)]) {
        self.to_server(message);
    }
}
