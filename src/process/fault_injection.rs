//! Lets a test cause a panic or a delay where no known input does. A release build has none of it.

/// Panics if the bytes hold the text of `MCPOPS_PANIC_ON`.
#[cfg(debug_assertions)]
pub fn pass(bytes: &[u8]) {
    static TEXT: std::sync::LazyLock<Option<String>> =
        std::sync::LazyLock::new(|| std::env::var("MCPOPS_PANIC_ON").ok());
    let is_tripped = TEXT.as_ref().is_some_and(|text| memchr::memmem::find(bytes, text.as_bytes()).is_some());
    assert!(!is_tripped, "MCPOPS_PANIC_ON was met");
}

#[cfg(not(debug_assertions))]
pub fn pass(_: &[u8]) {}

/// Delays the calling thread by `MCPOPS_RELAY_DELAY_MS`, as a busy machine may.
#[cfg(debug_assertions)]
pub fn delay_relay() {
    if let Some(millis) = std::env::var("MCPOPS_RELAY_DELAY_MS").ok().and_then(|text| text.parse().ok()) {
        std::thread::sleep(std::time::Duration::from_millis(millis));
    }
}

#[cfg(not(debug_assertions))]
pub fn delay_relay() {}
