//! The screen with no sessions. It says where it looked, since an empty list could be taken for a healthy machine.

use ratatui::layout::Rect;

use crate::console::paint::{Canvas, Text, wrap_all};
use crate::console::screen::Panel;
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::text::count;

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) {
    let inside = canvas.panel(area, "Sessions", Text::default(), console.screen.panel() == Panel::Sessions);
    if !console.has_snapshot {
        return canvas.line(inside, &Text::of(Role::Muted, "Reading the state directory…"));
    }
    let snapshot = &console.lists.snapshot;
    let command = |words: &str| Text::of(Role::Key, format!("  {words}"));
    if let Some(machines) = &snapshot.machines {
        let lines = [
            Text::of(Role::Strong, format!("No sessions on the fleet's {}.", count(machines.len() as u64, "machine"))),
            Text::plain("A machine joins with [fleet] in its config, and"),
            command("mcpops watch"),
        ];
        return canvas.lines(inside, &wrap_all(&lines, inside.width));
    }
    let lines = [
        Text::of(Role::Strong, format!("No sessions for user {} in", snapshot.user)),
        Text::plain(format!("  {}", snapshot.state_dir.display())),
        Text::default(),
        Text::plain("To watch, limit, kill and recover an agent, start it with"),
        command("mcpops run -- AGENT..."),
        Text::plain("To see its tool calls, put a tap before its MCP servers with"),
        command("mcpops install")
            .and(Role::Text, ", or by hand: ")
            .and(Role::Key, "mcpops wrap --name SERVER -- COMMAND..."),
        Text::default(),
        Text::plain("If the agents run under a service account, look as that user:"),
        command("sudo -u USER -H mcpops"),
        Text::default(),
        Text::plain("To try the console on scripted agents:"),
        command("mcpops demo"),
    ];
    let mut lines = wrap_all(&lines, inside.width);
    if lines.len() > inside.height.into() {
        lines.retain(|line| line.width() > 0);
    }
    canvas.lines(inside, &lines);
}
