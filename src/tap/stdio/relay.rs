//! Copies bytes between the client and the server, a line at a time, through the gate.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread::Scope;

use parking_lot::{Mutex, MutexGuard};
use rustix::event::{PollFd, PollFlags, Timespec};

use crate::process::{Inbox, fault_injection};
use crate::tap::gate::{Gate, Onward, Oversized, Sender, Transport, Via};
use crate::wire::framing::{Frame, Framer, INSPECTION_LIMIT};

const READ_BYTES: usize = 64 * 1024;

/// One side's input. Once a write fails, the rest is discarded.
#[derive(Default)]
struct Outlet {
    file: Option<File>,
    is_mid_line: bool,
}

impl Outlet {
    fn write(&mut self, mut bytes: &[u8]) {
        self.is_mid_line = bytes.last().map_or(self.is_mid_line, |last| *last != b'\n');
        while let Some(file) = self.file.as_mut().filter(|_| !bytes.is_empty()) {
            match file.write(bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(error) if is_worth_retrying(&error, file, PollFlags::OUT) => {}
                Err(_) => self.file = None,
            }
        }
    }

    /// Writes a message on a line of its own.
    fn send(&mut self, message: &[u8]) {
        let start: &[u8] = if self.is_mid_line { b"\n" } else { b"" };
        let end: &[u8] = if message.ends_with(b"\n") { b"" } else { b"\n" };
        self.write(&[start, message, end].concat());
    }
}

/// Whether to try a read or write again. Some hosts pass non-blocking descriptors, so this waits for readiness.
fn is_worth_retrying(error: &io::Error, file: &File, readiness: PollFlags) -> bool {
    if error.kind() == io::ErrorKind::WouldBlock {
        _ = rustix::event::poll(&mut [PollFd::new(file, readiness)], None);
    }
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

#[derive(Default)]
struct Side {
    outlet: Mutex<Outlet>,
    /// What this side writes, for as long as it is being read.
    output: Mutex<Weak<File>>,
    has_ended: AtomicBool,
    is_being_relayed: AtomicBool,
    /// Whether this side has closed its output. Some of its requests may still be waiting.
    has_left: AtomicBool,
}

pub struct Relay {
    gate: Arc<Gate>,
    client: Side,
    server: Side,
}

impl Relay {
    pub fn new(gate: Arc<Gate>, to_client: File) -> Relay {
        let relay = Relay { gate, client: Side::default(), server: Side::default() };
        relay.outlet(Sender::Client).file = Some(to_client);
        relay
    }

    pub fn connect(&self, to_server: File) {
        self.outlet(Sender::Server).file = Some(to_server);
    }

    pub fn spawn(self: &Arc<Relay>, sender: Sender, input: File) -> io::Result<()> {
        let (relay, input) = (self.clone(), Arc::new(input));
        *self.side(sender).output.lock() = Arc::downgrade(&input);
        std::thread::Builder::new().spawn(move || relay.copy(sender, &input)).map(drop)
    }

    pub fn cancel_killed_tasks(self: &Arc<Relay>) {
        let relay = self.clone();
        self.gate.tasks.cancel_killed(move |_| relay.clone());
    }

    /// Whether this side has closed its output, and all of it was passed on.
    pub fn has_ended(&self, sender: Sender) -> bool {
        self.side(sender).has_ended.load(Ordering::Acquire)
    }

    /// Whether bytes from this side are still to be relayed: the other side is slow to read, or the machine is too busy
    /// for the relay's thread to have read them yet.
    pub fn is_busy(&self, sender: Sender) -> bool {
        let side = self.side(sender);
        let is_readable = |file: Arc<File>| {
            rustix::event::poll(&mut [PollFd::new(&*file, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
        };
        side.output.lock().upgrade().is_some_and(is_readable) || side.is_being_relayed.load(Ordering::Acquire)
    }

    fn side(&self, sender: Sender) -> &Side {
        match sender {
            Sender::Client => &self.client,
            Sender::Server => &self.server,
        }
    }

    fn outlet(&self, to: Sender) -> MutexGuard<'_, Outlet> {
        self.side(to).outlet.lock()
    }

    fn copy(&self, sender: Sender, input: &File) {
        if sender == Sender::Server {
            fault_injection::delay_relay();
        }
        // The scope ends when no request waits any longer.
        std::thread::scope(|scope| {
            self.read_to_end(sender, input, scope);
            self.side(sender).has_left.store(true, Ordering::Release);
        });
        self.side(sender).has_ended.store(true, Ordering::Release);
        if sender == Sender::Client {
            // Only the server's input closes, so that its outstanding replies still reach the client.
            self.outlet(Sender::Server).file = None;
        }
        Inbox::wake();
    }

    fn read_to_end<'a>(&'a self, sender: Sender, mut input: &File, scope: &'a Scope<'a, '_>) {
        let (side, mut framer, mut buffer) = (self.side(sender), Framer::new(INSPECTION_LIMIT), vec![0; READ_BYTES]);
        let mut streaming = None;
        let mut relay = |frame: Frame<'_>| match frame {
            Frame::Line(line) => self.relay_line(sender, line, scope),
            part => self.relay_part(sender, part, &mut streaming),
        };
        loop {
            match input.read(&mut buffer) {
                Ok(0) => break,
                Ok(read) => {
                    side.is_being_relayed.store(true, Ordering::Release);
                    framer.push(&buffer[..read], &mut relay);
                    side.is_being_relayed.store(false, Ordering::Release);
                }
                Err(error) if is_worth_retrying(&error, input, PollFlags::IN) => {}
                Err(_) => break,
            }
        }
        framer.finish(relay);
    }

    /// Relays one part of an oversized message. The outlet stays locked, so that no answer lands in the middle of it.
    fn relay_part<'a>(
        &'a self,
        sender: Sender,
        frame: Frame<'_>,
        streaming: &mut Option<(Oversized, MutexGuard<'a, Outlet>)>,
    ) {
        let (bytes, tail) = match frame {
            Frame::Head(head) => {
                *streaming =
                    Some((self.gate.begin_oversized(&Via::default(), sender, head), self.outlet(sender.peer())));
                (head, None)
            }
            Frame::Line(part) | Frame::Middle(part) => (part, None),
            Frame::End { rest, tail } => (rest, Some(tail)),
        };
        let Some((mut message, mut outlet)) = streaming.take() else { return };
        message.push(bytes);
        let is_forwarded = message.is_forwarded();
        match tail {
            None => {
                outlet.write(if is_forwarded { bytes } else { b"" });
                *streaming = Some((message, outlet));
            }
            Some(tail) => match self.gate.end_oversized(message, tail) {
                Some(answer) if sender == Sender::Server => outlet.send(&answer),
                Some(answer) => self.outlet(sender).send(&answer),
                None => outlet.write(if is_forwarded { bytes } else { b"" }),
            },
        }
    }

    fn relay_line<'a>(&'a self, sender: Sender, line: &[u8], scope: &'a Scope<'a, '_>) {
        let decision = self.gate.pass(&Via::default(), sender, line);
        match decision.onward {
            Onward::Unchanged => self.outlet(sender.peer()).write(line),
            Onward::Changed(changed) => self.outlet(sender.peer()).write(&changed),
            Onward::Nothing => {}
        }
        if let Some(answer) = decision.answer {
            self.outlet(sender).send(&answer);
        }
        for parked in decision.parked {
            scope.spawn(move || self.gate.wait(&parked, self));
        }
    }
}

impl Transport for Relay {
    fn to_client(&self, message: &[u8]) {
        self.outlet(Sender::Client).send(message);
    }

    fn to_server(&self, message: &[u8]) {
        self.outlet(Sender::Server).send(message);
    }

    fn has_client_left(&self) -> bool {
        self.client.has_left.load(Ordering::Acquire)
    }
}
