//! Tells whether a signal to the supervisor ended a run, and whether a person is likely to have sent it.

use std::time::{Duration, Instant};

use crate::process::{Change, Delivery, Inbox, Signal};

/// An agent may take Ctrl-C or HUP and go on working. Either explains only an end that follows within this time.
const PROMPT_END: Duration = Duration::from_secs(10);
/// A signal to a whole group or service may end the agent this long before it reaches us.
const SIGNAL_LAG: Duration = Duration::from_millis(100);
const ENDING_SIGNALS: [Signal; 4] = [Signal::TERM, Signal::INT, Signal::QUIT, Signal::HUP];

#[derive(Default)]
pub struct Interruption {
    /// A process asked us to end, which holds however long the agent then takes.
    is_ordered: bool,
    /// The first signal that asked us to end was a TERM.
    is_termination: bool,
    /// When the latest key or HUP came.
    hinted_at: Option<Instant>,
}

impl Interruption {
    pub fn note(&mut self, Delivery { signal, from_terminal }: Delivery) {
        // A launcher may follow a person's Ctrl-C with a TERM, so only the first signal tells who is stopping the run.
        self.is_termination |= signal == Signal::TERM && !self.has_come();
        match signal {
            _ if !ENDING_SIGNALS.contains(&signal) => {}
            _ if from_terminal || signal == Signal::HUP => self.hinted_at = Some(Instant::now()),
            _ => self.is_ordered = true,
        }
    }

    /// The signals that came with the agent's end, and have not been read yet.
    pub fn last_signals(&self, inbox: &mut Inbox, change: Option<Change>) -> Vec<Delivery> {
        let status = change.and_then(Change::status);
        let may_lag = !self.has_come() && ENDING_SIGNALS.iter().any(|signal| status == Some(128 + signal.as_raw()));
        let (start, mut deliveries) = (Instant::now(), inbox.wait(Duration::ZERO));
        while may_lag && deliveries.is_empty() && start.elapsed() < SIGNAL_LAG {
            deliveries = inbox.wait(SIGNAL_LAG.saturating_sub(start.elapsed()));
        }
        deliveries
    }

    /// Whether the run was told to end as a time limit or a shutdown does it. People use Ctrl-C or `mcpops kill`.
    pub fn is_termination(&self) -> bool {
        self.is_termination
    }

    /// Whether an end at this moment follows from a signal to us.
    pub fn has_come(&self) -> bool {
        self.is_ordered || self.hinted_at.is_some_and(|at| at.elapsed() < PROMPT_END)
    }
}
