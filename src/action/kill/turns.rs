//! A session's turns on a daemon that its host shares between sessions. A signal would stop every session's turn.

use crate::domain::event::Link;
use crate::domain::state::session::Session;
use crate::domain::view::plan::Line;
use crate::host::Host;
pub use crate::host::turns::interrupt;
use crate::host::turns::with_hosts;

/// The plan's lines about the turns that a kill interrupts. Empty when no daemon runs any.
pub fn preview(session: &Session) -> Vec<Line> {
    let describe = |(host, link): (&dyn Host, &Link)| {
        let title = host.title();
        match host.daemon(link).and_then(|daemon| daemon.map(|mut it| it.turns()).transpose()) {
            Ok(turns) => {
                let interrupts =
                    |id| format!("Interrupts turn {id} on the {title} daemon, whose other sessions go on.");
                turns.into_iter().flatten().map(|turn| Line::Text(interrupts(turn.id))).collect()
            }
            Err(error) => vec![Line::Warning(format!("the {title} daemon may be running its turn, but {error:#}"))],
        }
    };
    with_hosts(&session.links).flat_map(describe).collect()
}
