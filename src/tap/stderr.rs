//! A tap's stderr: its own messages, its log, and a wrapped server's output. All go through a queue, so that traffic
//! flows even if nobody reads them.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::domain::text::printable;
use crate::wire::excerpt;

/// The most that is queued for a slow reader. Further output is dropped, since waiting would freeze the server.
const MAX_QUEUED_BYTES: usize = 1 << 20;
/// How long the queue may stay full before stderr counts as unread.
const TIMEOUT: Duration = Duration::from_millis(200);

pub static STDERR: LazyLock<Stderr> = LazyLock::new(Stderr::default);

#[derive(Default)]
struct State {
    queued: Vec<u8>,
    is_writing: bool,
    has_writer: bool,
    is_ignored: bool,
    is_draining: bool,
    /// The start of the server's output since the last note, and its full size.
    unrecorded: Vec<u8>,
    unrecorded_size: usize,
    /// The end of the output before `unrecorded`, which may hold the label of a secret in it.
    earlier: Vec<u8>,
    /// The end of the output that `unrecorded` had no room for.
    skipped: Vec<u8>,
}

/// Appends to the end of some output, of which an excerpt's worth is kept.
fn keep_end(end: &mut Vec<u8>, more: &[u8]) {
    end.extend_from_slice(&more[more.len().saturating_sub(excerpt::MAX_BYTES)..]);
    end.drain(..end.len().saturating_sub(excerpt::MAX_BYTES));
}

#[derive(Default)]
pub struct Stderr {
    state: Mutex<State>,
    changed: Condvar,
}

impl Stderr {
    /// Prints a message of the tap's own.
    pub fn say(&'static self, message: impl AsRef<str>) {
        self.pass_on(format!("mcpops: {}\n", printable(message.as_ref())).as_bytes());
    }

    /// Sends the log and panic messages through the queue. A direct write would block traffic while stderr is unread.
    pub fn take_over_diagnostics(&'static self) {
        crate::log::redirect(move |line| self.log(line));
        std::panic::set_hook(Box::new(move |panic| {
            self.say(format!("an inspector failed, and traffic goes on: {panic}"))
        }));
    }

    pub fn drain(&'static self, mut pipe: File) -> io::Result<()> {
        self.state.lock().is_draining = true;
        let drain = move || {
            let mut buffer = vec![0; 16 * 1024];
            loop {
                match pipe.read(&mut buffer) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Ok(0) | Err(_) => break,
                    Ok(read) => self.take(&buffer[..read]),
                }
            }
            self.state.lock().is_draining = false;
            self.changed.notify_all();
        };
        std::thread::Builder::new().spawn(drain).map(drop)
    }

    fn take(&'static self, chunk: &[u8]) {
        let mut state = self.state.lock();
        let room = (2 * excerpt::MAX_BYTES + 1).saturating_sub(state.unrecorded.len());
        let (kept, skipped) = chunk.split_at(chunk.len().min(room));
        state.unrecorded.extend_from_slice(kept);
        keep_end(&mut state.skipped, skipped);
        state.unrecorded_size += chunk.len();
        drop(state);
        self.pass_on(chunk);
    }

    /// An excerpt of the server's output since the last call, and its full size. Unless `is_last`, half a line waits
    /// for its end, so that no secret is split before it is masked.
    pub fn unrecorded(&self, is_last: bool) -> Option<(String, usize)> {
        let mut state = self.state.lock();
        let is_whole = is_last || state.unrecorded_size > state.unrecorded.len();
        let end =
            if is_whole { state.unrecorded.len() } else { memchr::memrchr2(b'\n', b'\r', &state.unrecorded)? + 1 };
        let text = String::from_utf8_lossy(state.unrecorded.drain(..end).as_slice()).into_owned();
        let size = state.unrecorded_size - state.unrecorded.len();
        state.unrecorded_size -= size;
        let (earlier, skipped) =
            (String::from_utf8_lossy(&state.earlier).into_owned(), std::mem::take(&mut state.skipped));
        keep_end(&mut state.earlier, text.as_bytes());
        keep_end(&mut state.earlier, &skipped);
        drop(state);
        (size > 0).then(|| (excerpt::of_text_after(&earlier, &text).into_owned(), size))
    }

    fn pass_on(&'static self, bytes: &[u8]) {
        let is_full = |state: &mut State| state.queued.len() >= MAX_QUEUED_BYTES;
        let mut state = self.wait_while(|state| is_full(state) && !state.is_ignored);
        state.is_ignored = is_full(&mut state);
        if !state.is_ignored {
            self.enqueue(&mut state, bytes);
        }
    }

    /// Queues a line of the log, or drops it. The log never waits, and leaves half of the queue to other output.
    fn log(&'static self, line: &[u8]) {
        let mut state = self.state.lock();
        if state.queued.len() < MAX_QUEUED_BYTES / 2 {
            self.enqueue(&mut state, line);
        }
    }

    fn enqueue(&'static self, state: &mut State, bytes: &[u8]) {
        state.queued.extend_from_slice(bytes);
        if !state.has_writer {
            state.has_writer = std::thread::Builder::new().spawn(move || self.write_queued()).is_ok();
        }
        self.changed.notify_all();
    }

    fn write_queued(&self) {
        let is_terminal = io::stderr().is_terminal();
        loop {
            let mut state = self.state.lock();
            self.changed.wait_while(&mut state, |state| state.queued.is_empty());
            let mut bytes = std::mem::take(&mut state.queued);
            state.is_writing = true;
            drop(state);
            self.changed.notify_all();
            if is_terminal {
                bytes = String::from_utf8_lossy(&bytes)
                    .split('\n')
                    .map(printable)
                    .collect::<Vec<_>>()
                    .join("\n")
                    .into_bytes();
            }
            _ = io::stderr().write_all(&bytes);
            self.state.lock().is_writing = false;
            self.changed.notify_all();
        }
    }

    /// Waits briefly for the end of the server's output.
    pub fn wait_for_end(&self) {
        drop(self.wait_while(|state| state.is_draining));
    }

    /// Waits briefly for the queue to be written.
    pub fn flush(&self) {
        drop(self.wait_while(|state| state.is_writing || !state.queued.is_empty()));
    }

    fn wait_while(&self, condition: impl FnMut(&mut State) -> bool) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, condition, TIMEOUT);
        state
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_is_written_in_parts_is_masked_in_each() {
        // It drops what it would pass on, so that the test prints nothing.
        let state = State { is_ignored: true, queued: vec![0; MAX_QUEUED_BYTES], ..State::default() };
        let stderr: &'static Stderr = Box::leak(Box::new(Stderr { state: state.into(), ..Stderr::default() }));
        for padding in [0, 3 * excerpt::MAX_BYTES] {
            let start = format!("{}-----BEGIN PRIVATE KEY-----\n", "\n".repeat(padding));
            let parts = [start.as_str(), "HIDDEN\n", "HIDDEN\n-----END PRIVATE KEY-----\n", "ready\n"].map(|part| {
                stderr.take(part.as_bytes());
                stderr.unrecorded(false).unwrap().0
            });
            assert!(!parts.concat().contains("HIDDEN") && parts[3] == "ready\n", "{parts:?}");
        }
    }
}
