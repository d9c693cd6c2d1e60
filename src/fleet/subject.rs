//! Every subject and key. `deploy/nats-server.conf` grants the roles by these, so none may change.

use crate::domain::id::{Fingerprint, MachineId, Name};
use crate::domain::time::Time;

pub const BUCKET: &str = "mcpops";
pub const STREAM: &str = "KV_mcpops";
pub const KEYS: &str = "$KV.mcpops.";
pub const ORDERS_STREAM: &str = "mcpops_orders";
pub const ORDERS: &str = "mcpops.orders.";

/// A name as one token of a subject. A dot would split the token, so it is written as `=`.
fn token(name: &str) -> String {
    name.replace('.', "=")
}

/// The name of a viewer or operator, limited to what fits in one token of a subject.
#[derive(Clone, Debug, PartialEq)]
pub struct Person(Name);

impl Person {
    pub fn new(name: &str) -> Person {
        let tame = |c: char| if c.is_alphanumeric() || ".-@+".contains(c) { c } else { '_' };
        Person(name.chars().take(128).map(tame).collect())
    }

    pub fn name(&self) -> &Name {
        &self.0
    }

    /// The inbox for JetStream's own replies to this person.
    pub fn inbox(&self) -> String {
        format!("mcpops.inbox.person.{}", token(&self.0))
    }
}

pub fn inbox_of(machine: &MachineId) -> String {
    format!("mcpops.inbox.machine.{}", token(machine.as_str()))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Beat,
    /// Written by a second `watch` that has the same name.
    Twin,
    /// Holds the time of the machine's join in the key's name, since other machines may list keys but not read their
    /// values.
    Joined(Time),
    Session(Fingerprint),
    Incident(Fingerprint),
}

impl Key {
    pub fn of(self, machine: &MachineId) -> String {
        let machine = token(machine.as_str());
        match self {
            Key::Beat => format!("{machine}.beat.own"),
            Key::Twin => format!("{machine}.beat.twin"),
            Key::Joined(at) => format!("{machine}.beat.joined-{}", at.0),
            Key::Session(key) => format!("{machine}.session.{:016x}", key.0),
            Key::Incident(key) => format!("{machine}.incident.{:016x}", key.0),
        }
    }

    pub fn parse(subject: &str) -> Option<(MachineId, Key)> {
        let tokens: Vec<&str> = subject.strip_prefix(KEYS)?.split('.').collect();
        let number = |hex| u64::from_str_radix(hex, 16).ok().map(Fingerprint);
        let key = match tokens[..] {
            [_, "beat", "own"] => Key::Beat,
            [_, "beat", "twin"] => Key::Twin,
            [_, "beat", other] => Key::Joined(Time(other.strip_prefix("joined-")?.parse().ok()?)),
            [_, "session", hex] => Key::Session(number(hex)?),
            [_, "incident", hex] => Key::Incident(number(hex)?),
            _ => return None,
        };
        Some((tokens[0].replace('=', ".").parse().ok()?, key))
    }
}

pub fn beats_of(machine: Option<&MachineId>) -> String {
    format!("{KEYS}{}.beat.*", machine.map_or("*".to_owned(), |machine| token(machine.as_str())))
}

const BUDGETS: &str = "mcpops.budgets.";

/// The subject on which a machine shares its totals of the fleet's budgets, or with no machine, all of those.
pub fn budgets_of(machine: Option<&MachineId>) -> String {
    format!("{BUDGETS}{}", machine.map_or("*".to_owned(), |machine| token(machine.as_str())))
}

pub fn sender_of_budgets(subject: &str) -> Option<MachineId> {
    subject.strip_prefix(BUDGETS)?.replace('=', ".").parse().ok()
}

/// The subject on which a person stores standing orders and silences, or with no person, all of those.
pub fn orders_of(person: Option<&Person>) -> String {
    format!("{ORDERS}{}", person.map_or("*".to_owned(), |person| token(&person.0)))
}

pub fn sender_of_order(subject: &str) -> Option<Person> {
    Some(Person::new(&subject.strip_prefix(ORDERS)?.replace('=', ".")))
}

/// The kind of a request. Viewers may ask, and only operators may act.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Channel {
    Ask,
    Act,
}

impl Channel {
    fn stem(self, machine: &MachineId) -> String {
        format!("mcpops.{}.{}.", if self == Channel::Ask { "ask" } else { "act" }, token(machine.as_str()))
    }

    pub fn to(self, machine: &MachineId, from: &Person) -> String {
        self.stem(machine) + &token(&from.0)
    }

    pub fn all_for(self, machine: &MachineId) -> String {
        self.stem(machine) + "*"
    }

    /// The person that a request's subject names. JetStream can be made to deliver a stored message to any
    /// subscription, but that message keeps its own subject, and so has no sender.
    pub fn sender(self, subject: &str, machine: &MachineId) -> Option<Person> {
        Some(Person::new(&subject.strip_prefix(&self.stem(machine))?.replace('=', ".")))
    }
}

/// The subject prefix of one machine's replies to one person. No other machine may publish there.
pub fn replies(to: &Person, from: &MachineId) -> String {
    format!("mcpops.reply.{}.{}.", token(&to.0), token(from.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_with_dots_stay_one_token() {
        let (machine, person) = ("eu.worker-1".parse().unwrap(), Person::new("on.call >"));
        let key = Key::Session(Fingerprint(7));
        assert_eq!(Key::parse(&format!("{KEYS}{}", key.of(&machine))), Some((machine.clone(), key)));
        let subject = Channel::Act.to(&machine, &person);
        assert_eq!(subject, "mcpops.act.eu=worker-1.on=call__");
        assert_eq!(Channel::Act.sender(&subject, &machine), Some(person));
        assert_eq!(Channel::Act.sender("$KV.mcpops.eu=worker-1.beat.own", &machine), None);
    }
}
