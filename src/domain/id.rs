//! Identifiers. Those that become file names are checked once, here.

use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::text::{prefix, printable};

/// The name of a server, tool, method or model. A short name needs no allocation.
pub type Name = CompactString;

const MAX_ID_BYTES: usize = 128;

/// A name taken from outside, bounded so that records stay small.
pub fn name(outside: &str) -> Name {
    Name::from(printable(prefix(outside, MAX_ID_BYTES)))
}

#[derive(Debug, thiserror::Error)]
#[error("{shown:?} is not a valid {what}: {rule}")]
pub struct InvalidId {
    shown: Name,
    what: &'static str,
    rule: &'static str,
}

macro_rules! checked_id {
    ($(#[$doc:meta])* $id:ident, $what:literal, $is_valid:expr, $rule:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "Name")]
        pub struct $id(Name);

        impl $id {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<Name> for $id {
            type Error = InvalidId;

            fn try_from(text: Name) -> Result<Self, InvalidId> {
                if (1..=MAX_ID_BYTES).contains(&text.len()) && !text.contains("..") && $is_valid(&text) {
                    Ok(Self(text))
                } else {
                    Err(InvalidId { shown: name(&text), what: $what, rule: $rule })
                }
            }
        }

        impl FromStr for $id {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                Name::from(text).try_into()
            }
        }

        impl fmt::Display for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

checked_id!(
    /// The id of one agent run. It names a folder in the state directory.
    SessionId,
    "session id",
    |text: &str| !text.starts_with(['.', '-']) && text.chars().all(is_session_char),
    "use 1 to 128 letters, digits and . _ - : @ + =, without .. or a leading . or -"
);

checked_id!(
    /// The id of a customer whose data must stay apart from other customers'. It is put into cache paths.
    TenantId,
    "tenant id",
    |text: &str| text != "." && text.trim() == text && !text.contains(['/', '\\']) && printable(text) == text,
    "use 1 to 128 printable bytes, without / \\ .. or spaces at the ends"
);

checked_id!(
    /// A machine's name in the fleet. It is put into NATS subjects and keys.
    MachineId,
    "machine name",
    |text: &str| !text.starts_with(['.', '-']) && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)),
    "use 1 to 128 ASCII letters, digits and . _ -, without .. or a leading . or -"
);

impl MachineId {
    /// The fleet's name for a session, incident or server of this machine: `MACHINE/NAME`.
    pub fn name_of(&self, local: impl fmt::Display) -> String {
        format!("{self}/{local}")
    }

    /// The reverse of `name_of`.
    pub fn split(name: &str) -> Option<(MachineId, &str)> {
        let (machine, local) = name.split_once('/')?;
        Some((machine.parse().ok()?, local))
    }
}

fn is_session_char(c: char) -> bool {
    c.is_alphanumeric() || "._-:@+=".contains(c)
}

impl SessionId {
    /// Parses `ID` or `MACHINE/ID`. Only a command line is parsed this way, so no record or message can hold the second
    /// form.
    pub fn named(text: &str) -> Result<SessionId, InvalidId> {
        match MachineId::split(text) {
            Some((machine, local)) => Ok(local.parse::<SessionId>()?.on(&machine)),
            None => text.parse(),
        }
    }

    /// The session's name in the fleet: `MACHINE/ID`.
    pub fn on(&self, machine: &MachineId) -> SessionId {
        SessionId(machine.name_of(self).into())
    }

    /// The machine, if this id has the form `MACHINE/ID`.
    pub fn machine(&self) -> Option<MachineId> {
        MachineId::split(&self.0).map(|(machine, _)| machine)
    }

    /// The id without its `MACHINE/` part.
    pub fn local(&self) -> SessionId {
        SessionId(self.0.rsplit('/').next().unwrap_or_default().into())
    }

    /// The stem of a numbered id: `nightly` for `nightly.2` and the separator `.`.
    pub fn without_number(&self, separator: &str) -> Option<SessionId> {
        let (stem, number) = self.0.rsplit_once(separator)?;
        let is_number = !number.starts_with(['0', '+']) && number.parse::<u32>().is_ok();
        stem.parse().ok().filter(|_| is_number)
    }

    /// The name itself if it is a valid id, or else an id that resembles it and is the same each time.
    pub fn for_name(name: &str) -> SessionId {
        name.parse().unwrap_or_else(|_| SessionId::derived(name, &format!("-{:08x}", Fingerprint::of(name).0 >> 32)))
    }

    /// A valid id that resembles `stem` and ends with `suffix`, which must itself be valid.
    pub fn derived(stem: &str, suffix: &str) -> SessionId {
        let sanitize = |c: char| if is_session_char(c) { c } else { '_' };
        let stem: String = stem.chars().map(sanitize).collect();
        let stem = stem.replace("..", "_");
        let stem = prefix(&stem, MAX_ID_BYTES - suffix.len()).trim_matches(['.', '-']);
        let stem = if stem.is_empty() { "agent" } else { stem };
        SessionId(Name::from(format!("{stem}{suffix}")))
    }
}

/// The id of a run that never changes and is never reused, such as `run-5f1c9a07be3d2c48`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RunId(Name);

impl RunId {
    const PREFIX: &str = "run-";

    pub fn new(run: Fingerprint) -> RunId {
        RunId(compact_str::format_compact!("{}{:016x}", RunId::PREFIX, run.0))
    }

    /// The run that `typed` names, if it has the form of a run's id.
    pub fn typed_as(typed: &SessionId) -> Option<RunId> {
        let run = u64::from_str_radix(typed.as_str().strip_prefix(RunId::PREFIX)?, 16).ok()?;
        Some(RunId::new(Fingerprint(run))).filter(|id| id.as_str() == typed.as_str())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The identity of a process. The start time tells it from a later process that got the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    pub started: u64,
}

/// One writer of a journal: a tap, a meter, a supervisor or an action.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct WriterId(pub u32);

/// One item of traffic. It ties a call to its reply, and both to their excerpts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EntryId(pub u64);

impl EntryId {
    pub fn new(writer: WriterId, sequence: u32) -> EntryId {
        EntryId(u64::from(writer.0) << 32 | u64::from(sequence))
    }

    pub fn writer(self) -> WriterId {
        WriterId((self.0 >> 32) as u32)
    }
}

/// A hash that says whether two payloads are alike, without keeping either.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fingerprint(pub u64);

impl Fingerprint {
    pub fn of(bytes: impl AsRef<[u8]>) -> Fingerprint {
        Fingerprint(xxhash_rust::xxh3::xxh3_64(bytes.as_ref()))
    }

    /// Combines two fingerprints. The result depends on their order.
    pub fn and(self, next: Fingerprint) -> Fingerprint {
        Fingerprint(xxhash_rust::xxh3::xxh3_64_with_seed(&next.0.to_le_bytes(), self.0))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ids_that_could_leave_their_folder_are_refused() {
        for bad in ["", ".", "..", "../x", "a/b", "a\\b", "a..b", "a\nb", &"x".repeat(129)] {
            assert!(bad.parse::<SessionId>().is_err(), "session {bad:?}");
            assert!(bad.parse::<TenantId>().is_err(), "tenant {bad:?}");
        }
        assert!("weekly-refresh.2".parse::<SessionId>().is_ok());
        assert!("Müller & Co [eu]*".parse::<TenantId>().is_ok());
    }

    #[test]
    fn a_name_in_the_fleet_has_one_machine_and_one_id() {
        let name = SessionId::named("eu.worker-1/nightly").unwrap();
        assert_eq!((name.machine().unwrap().as_str(), name.local().as_str()), ("eu.worker-1", "nightly"));
        for bad in ["../x", "a/..", "a/b/c", "/a", "a/", "*/a", "a b/c"] {
            assert!(SessionId::named(bad).is_err(), "{bad:?}");
        }
        assert!(serde_json::from_str::<SessionId>(r#""worker-1/nightly""#).is_err());
    }

    proptest! {
        #[test]
        fn derived_ids_are_valid(stem in "[./a -é\\x00]{0,200}") {
            prop_assert!(SessionId::derived(&stem, ".2").as_str().parse::<SessionId>().is_ok());
        }
    }
}
