//! A dialog on screen: a body that scrolls, above a form that is always in sight.

use ratatui::layout::{Constraint, Rect};

use super::choices::Choices;
use super::consent::{Form, Question};
use super::dialog::{Dialog, Stage};
use super::input_form::InputForm;
use super::tenant::Picker;
use crate::console::field::Field;
use crate::console::keymap::{Action, Keymap};
use crate::console::paint::{Canvas, Text, figures, rows, split_top, wrap_all};
use crate::console::theme::Role;
use crate::domain::event::Identity;
use crate::domain::text::{count, prefix};
use crate::domain::view::plan::{Consent, Progress, Request};
use crate::domain::view::snapshot::Snapshot;

const MAX_WIDTH: u16 = 100;
const TASK_ROWS: u16 = 4;
const BRIEF_ROWS: u16 = 8;
/// A choice must fit one row at 80 columns, since the cursor counts rows.
const MAX_CHOICE_BYTES: usize = 64;
/// More would push the plan itself out of sight.
const MAX_DESCRIPTIONS: usize = 5;

struct Content<'a> {
    title: String,
    body: Vec<Text>,
    /// A row of the body that must be in sight.
    cursor: Option<usize>,
    inputs: Vec<Input<'a>>,
    /// Below the inputs.
    closing: Vec<Text>,
    hints: Vec<(Action, &'static str)>,
}

struct Input<'a> {
    label: String,
    field: &'a Field,
    rows: u16,
    has_focus: bool,
}

pub fn draw(canvas: &mut Canvas, screen: Rect, dialog: &Dialog, keymap: &Keymap, snapshot: &Snapshot) {
    let mut content = content(dialog, keymap);
    if let Stage::Asking(question) = &dialog.stage {
        content.body.splice(..0, descriptions(&question.plan.request, snapshot));
    }
    let width = screen.width.min(MAX_WIDTH);
    let text_width = width.saturating_sub(4);
    let body = wrap_all(&content.body, text_width);
    let mut closing = wrap_all(&content.closing, text_width);
    closing.push(figures::hints(keymap, &content.hints));
    let form_rows = 1 + content.inputs.iter().map(|input| 1 + input.rows).sum::<u16>() + rows(closing.len());
    let height = rows(body.len()).saturating_add(form_rows + 2).min(screen.height);
    let area = screen.centered(Constraint::Length(width), Constraint::Length(height));

    let body_rows = height.saturating_sub(form_rows + 2);
    let window = match content.cursor {
        Some(row) => dialog.scroll.window_around(row, body.len(), body_rows.into()),
        None => dialog.scroll.window(body.len(), body_rows.into()),
    };
    canvas.fade(screen);
    canvas.clear(area);
    let inside = canvas.panel(area, &content.title, Text::default(), true);
    let (body_area, form) = split_top(inside, body_rows);
    canvas.lines(body_area, &body[window.clone()]);
    let (gap, mut form) = split_top(form, 1);
    if window.len() < body.len() {
        let (up, down) = (keymap.key(Action::PageUp), keymap.key(Action::PageDown));
        let more = format!("{} ({up}/{down} for more)", figures::extent(&window, body.len()));
        let mut unseen = body[window.end..].iter().flat_map(Text::spans);
        let warning =
            unseen.any(|(role, _)| *role == Role::Warning).then(|| figures::marked(Role::Warning, "warning below"));
        canvas.right(gap, &Text::spaced(warning.into_iter().chain([Text::of(Role::Info, more)])));
    }
    for input in &content.inputs {
        let (area, rest) = split_top(form, 1 + input.rows);
        let (label, field) = split_top(area, 1);
        canvas.line(label, &Text::of(if input.has_focus { Role::Strong } else { Role::Muted }, &input.label));
        canvas.field(field, "> ", input.field, input.has_focus);
        form = rest;
    }
    canvas.lines(form, &closing);
}

/// The project and title of each conversation that a request is for, since its plan names only ids.
fn descriptions(request: &Request, snapshot: &Snapshot) -> Vec<Text> {
    let described = |request: &Request| {
        let session = snapshot.session(request.session()?)?;
        let is_wanted = session.title.is_some() || session.identity == Identity::Host;
        Some((session.short_id().to_owned(), session.description().filter(|_| is_wanted)?))
    };
    let Request::Planned { parts, .. } = request else {
        return Vec::from_iter(described(request).map(|(_, words)| Text::of(Role::Strong, words)));
    };
    let all = parts.iter().filter_map(|part| described(&part.request)).take(MAX_DESCRIPTIONS);
    all.map(|(id, words)| Text::of(Role::Muted, format!("{id}  ")).and(Role::Strong, words)).collect()
}

fn content<'a>(dialog: &'a Dialog, keymap: &Keymap) -> Content<'a> {
    let plain = |body, hint| Content {
        title: figures::capitalised(&dialog.subject),
        body,
        cursor: None,
        inputs: Vec::new(),
        closing: Vec::new(),
        hints: vec![(Action::Back, hint)],
    };
    match &dialog.stage {
        Stage::Choosing(picker) => choosing(picker),
        Stage::Filling(input_form) => filling(input_form),
        Stage::Planning => {
            plain(vec![Text::of(Role::Muted, "Working out the plan. Nothing has changed yet.")], "cancel")
        }
        Stage::Asking(question) => asking(question, keymap),
        Stage::Running(progress) => plain(running(progress.as_ref()), "go on in the background"),
        Stage::Done(outcome) => plain(figures::outcome(outcome), "close"),
    }
}

fn choosing(picker: &Picker) -> Content<'_> {
    let mut body = Vec::new();
    for (index, known) in picker.matches().into_iter().enumerate() {
        let (role, mark) = if picker.chosen == Some(index) { (Role::Selected, "▶") } else { (Role::Text, " ") };
        let row = Text::of(role, format!("{mark} {} ", known.tenant));
        let row = match known.live_sessions {
            0 => row,
            live => row.and(Role::Warning, format!(" ▲ in use by {}", count(live, "live session"))),
        };
        body.push(row);
    }
    if body.is_empty() {
        body.push(Text::of(Role::Muted, "No known tenant matches. Any id can be typed."));
    }
    Content {
        title: "Purge a tenant".to_owned(),
        body,
        cursor: Some(picker.chosen.unwrap_or(0)),
        inputs: vec![Input { label: "Which tenant?".to_owned(), field: &picker.field, rows: 1, has_focus: true }],
        closing: vec![complaint(picker.complaint.as_deref())],
        hints: vec![
            (Action::Down, "choose"),
            (Action::Next, "complete"),
            (Action::Open, "see the plan"),
            (Action::Back, "cancel"),
        ],
    }
}

fn filling(input_form: &InputForm) -> Content<'_> {
    let inputs = input_form.blanks.iter().enumerate().map(|(index, blank)| Input {
        label: blank.label.to_owned(),
        field: &blank.field,
        rows: blank.rows,
        has_focus: index == input_form.focus,
    });
    Content {
        title: figures::capitalised(&input_form.subject),
        body: input_form.preface.iter().map(Text::plain).collect(),
        cursor: None,
        inputs: inputs.collect(),
        closing: vec![complaint(input_form.complaint.as_deref())],
        hints: input_form.hints(),
    }
}

fn asking<'a>(question: &'a Question, keymap: &Keymap) -> Content<'a> {
    let Question { plan, form, .. } = question;
    let verb = plan.request.verb();
    let mut closing = vec![complaint(question.complaint.as_deref())];
    let (inputs, mut hints) = match form {
        Form::Buttons { is_on_confirm } => {
            let confirm = format!("{} ({})", figures::capitalised(verb), keymap.key(Action::Confirm));
            let buttons = button("Cancel", !is_on_confirm).and(Role::Text, "  ").then(button(&confirm, *is_on_confirm));
            closing.insert(0, buttons);
            let mut hints = vec![(Action::Confirm, verb), (Action::Next, "switch")];
            hints.extend(question.other_mode().map(|(_, words)| (Action::OtherMode, words)));
            hints.extend(matches!(plan.request, Request::Recover { .. }).then_some((Action::EditBrief, "edit brief")));
            (Vec::new(), hints)
        }
        Form::Typed { expected, name, reason, is_on_reason } => {
            let name =
                Input { label: format!("Type {expected} to confirm"), field: name, rows: 1, has_focus: !is_on_reason };
            let label = "Reason, for the audit log (optional)".to_owned();
            let reason = Input { label, field: reason, rows: 1, has_focus: *is_on_reason };
            (vec![name, reason], vec![(Action::Open, verb), (Action::Next, "other field")])
        }
        Form::Offer => {
            let mut hints = Vec::from_iter(question.other_mode().map(|(_, words)| (Action::OtherMode, words)));
            hints.extend(matches!(plan.consent, Consent::Typed(_)).then_some((Action::Open, "go on without")));
            (Vec::new(), hints)
        }
        Form::Choices(choices) => return deciding(choices),
        Form::Task(field) => {
            let task = Input { label: "The task for the retry".to_owned(), field, rows: TASK_ROWS, has_focus: true };
            (vec![task], vec![(Action::Open, "see the plan"), (Action::NewLine, "new line")])
        }
        Form::Brief(field) => {
            let label = "The brief's instructions; the facts are added after them".to_owned();
            let brief = Input { label, field, rows: BRIEF_ROWS, has_focus: true };
            (vec![brief], vec![(Action::Open, "see the plan"), (Action::NewLine, "new line")])
        }
    };
    hints.push((Action::Back, if matches!(form, Form::Brief(_)) { "discard" } else { "cancel" }));
    let body = plan.lines.iter().map(figures::plan_line).collect();
    Content { title: plan.title.clone(), body, cursor: None, inputs, closing, hints }
}

fn deciding(choices: &Choices) -> Content<'static> {
    let rows = choices.rows();
    let line = |(index, row): (usize, &super::choices::Row)| {
        let (role, mark) = if index == choices.cursor { (Role::Selected, "▶") } else { (Role::Text, " ") };
        let fate = if row.is_erased { "[erase]" } else { "[keep] " };
        Text::of(role, format!("{mark} {fate} {}", prefix(&row.name, MAX_CHOICE_BYTES)))
    };
    Content {
        title: format!("Uncertain: erase these with {}, or keep them?", choices.tenant),
        body: rows.iter().enumerate().map(line).collect(),
        cursor: Some(choices.cursor),
        inputs: Vec::new(),
        closing: Vec::from_iter(rows.get(choices.cursor).map(|row| Text::of(Role::Muted, &row.details))),
        hints: vec![
            (Action::Down, "next"),
            (Action::OtherMode, "erase or keep"),
            (Action::Open, "see the plan"),
            (Action::Back, "cancel"),
        ],
    }
}

fn running(progress: Option<&Progress>) -> Vec<Text> {
    match progress {
        None => vec![Text::plain("Working…")],
        Some(Progress { step, total: 0, .. }) => vec![Text::plain(step)],
        Some(Progress { step, done, total }) => {
            vec![
                Text::plain(step),
                figures::bar(*done, *total, 30, Role::Info).and(Role::Text, format!(" {done} of {total}")),
            ]
        }
    }
}

fn button(label: &str, has_focus: bool) -> Text {
    if has_focus { Text::of(Role::Selected, format!("▶[ {label} ]")) } else { Text::plain(format!(" [ {label} ]")) }
}

fn complaint(words: Option<&str>) -> Text {
    words.map(|words| Text::of(Role::Warning, format!("▲ {words}"))).unwrap_or_default()
}
