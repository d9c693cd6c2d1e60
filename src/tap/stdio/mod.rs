//! `wrap`: the tap between a host and a stdio server.
//!
//! One blocking thread relays each direction, so a message never waits for a switch of threads. The main thread only
//! watches the server's process.

mod lifecycle;
mod relay;
mod stopped;

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::Context as _;
use tracing::debug;

use self::lifecycle::Lifecycle;
use self::relay::Relay;
use super::gate::{Gate, Loss, Sender};
use super::identity::{self, TapOptions};
use super::stderr::STDERR;
use crate::domain::event::NoteKind;
use crate::domain::id::{Fingerprint, Name};
use crate::process::{self, Inbox, Signal};
use crate::store::descendants;
use crate::wire::package::Package;

const FORWARDED: [Signal; 6] = [Signal::TERM, Signal::HUP, Signal::INT, Signal::QUIT, Signal::USR1, Signal::USR2];

/// Returns the exit status. `identity` tells the server from others of its name.
pub fn wrap(
    tap_options: &TapOptions,
    server: Name,
    identity: Fingerprint,
    program: &OsString,
    arguments: &[OsString],
    own_variables: &process::Replaced,
) -> anyhow::Result<i32> {
    process::share_heap();
    process::leave_inherited_children().context("cannot start the tap's process")?;
    let inbox = Inbox::catching(&FORWARDED).context("cannot catch signals")?;
    STDERR.take_over_diagnostics();
    let router = identity::join(tap_options, &server, None)?;
    let address = arguments.iter().fold(Fingerprint::of(program.as_encoded_bytes()), |all, word| {
        all.and(Fingerprint::of(word.as_encoded_bytes()))
    });
    let words: Vec<_> = std::iter::once(program).chain(arguments).map(|word| word.to_string_lossy()).collect();
    let mut gate = Gate::new(server, address, router);
    gate.contracts.set_launch(identity, Package::of(&words));
    let gate = Arc::new(gate);
    let mut command = Command::new(program);
    own_variables.restore_in(command.args(arguments));
    let status = serve(&gate, inbox, &mut command);
    gate.tick();
    gate.tap.router.leave();
    STDERR.flush();
    status
}

fn serve(gate: &Arc<Gate>, inbox: Inbox, command: &mut Command) -> anyhow::Result<i32> {
    // Rust's `Stdin` and `Stdout` buffer, which a relay must not do.
    let from_client = File::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let to_client = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    let relay = Arc::new(Relay::new(gate.clone(), to_client));

    let owners = (process::parent_id(), process::host_among(process::ancestors()).map(|host| host.id));
    let mut server = None;
    let _descendants = descendants::keep(&gate.tap.router.context.state);
    // A host restarts a tap that exits, so a killed session gets a tap with no server.
    if !gate.tap.router.must_stop_server() {
        process::become_subreaper();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = match process::die_with_parent(process::detach(command)).spawn() {
            Ok(child) => child,
            Err(error) => {
                let (status, cause) = process::spawn_error(command, &error);
                STDERR.say(&cause);
                gate.tap.note(NoteKind::ServerExit, 0, &cause);
                return Ok(status);
            }
        };
        let id = process::id_of(child.id());
        debug!(pid = id.pid, "started the server");
        gate.tap.router.server_started(id);
        relay.connect(file(child.stdin.take())?);
        relay.spawn(Sender::Server, file(child.stdout.take())?)?;
        STDERR.drain(file(child.stderr.take())?)?;
        server = Some(id);
    } else {
        gate.abandon("mcpops: the server was not started, since its session was killed", Loss::Closed);
    }
    relay.spawn(Sender::Client, from_client)?;
    Ok(Lifecycle { gate, relay: &relay, inbox, owners, told_to_end: None, upkeep: Default::default() }.watch(server))
}

fn file(pipe: Option<impl Into<OwnedFd>>) -> anyhow::Result<File> {
    Ok(File::from(pipe.context("the server's pipe is missing")?.into()))
}
