//! The title and the activity that the rows of Claude Code's main transcript show.

use crate::domain::event::hook::Activity;
use crate::domain::time::Time;
use crate::host::rows::{self, is};
use crate::host::transcript::heading::Heading;
use crate::wire::json::Json;

/// The built-in tools that do nothing but ask the user.
const QUESTIONS: [&str; 2] = ["AskUserQuestion", "ExitPlanMode"];

#[derive(Default)]
pub struct HeadingReader {
    /// The latest slash command. It is a prompt only if the model answers it, unlike `/clear`.
    command: Option<String>,
}

impl HeadingReader {
    pub fn read_user(&mut self, content: Json<'_>, at: Time, heading: &mut Heading) {
        let is_result = content.elements().next().is_some_and(|block| is(block.get("type"), "tool_result"));
        if is_result || heading.prompted(content) {
            self.command = None;
            return heading.does(at, Activity::Working);
        }
        let text = rows::words(content);
        if text.starts_with("[Request interrupted") {
            heading.does(at, Activity::Idle);
        } else if let Some(command) = slash_command(&text) {
            self.command = Some(command);
        }
    }

    /// `stop` is the response's `stop_reason`, which is null in the rows before its last.
    pub fn read_response(&mut self, stop: Option<Json<'_>>, at: Time, heading: &mut Heading) {
        if let Some(command) = self.command.take() {
            heading.prompted_with(&command);
        }
        let has_ended = ["end_turn", "stop_sequence", "refusal"].iter().any(|reason| is(stop, reason));
        heading.does(at, if has_ended { Activity::Idle } else { Activity::Working });
    }
}

pub fn is_question(tool: &str) -> bool {
    QUESTIONS.contains(&tool)
}

/// The activity in a `sessions/PID.json` note.
pub fn in_note(note: Json<'_>) -> Option<(Time, Activity)> {
    let [status, changed, updated] = note.pick(["status", "statusUpdatedAt", "updatedAt"]);
    let activity = match status?.escaped()? {
        b"busy" => Activity::Working,
        b"waiting" => Activity::Waiting,
        b"idle" => Activity::Idle,
        _ => return None,
    };
    Some((Time(changed.or(updated).and_then(Json::number).unwrap_or(0)), activity))
}

/// The slash command that a message in the user's name stands for, with its arguments.
pub fn slash_command(text: &str) -> Option<String> {
    let name = element(text, "command-name").filter(|_| text.trim_start().starts_with('<'))?;
    Some(format!("{name} {}", element(text, "command-args").unwrap_or_default()))
}

fn element<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    Some(text.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0)
}
