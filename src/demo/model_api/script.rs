//! What the scripted model says next, whatever the provider.
//!
//! It keeps no state: a call's id holds its place in the script, and comes back with the conversation. So one model API
//! serves any number of agents, and a fresh conversation starts at the top.

use serde_json::{Map, Value};

use crate::demo::scenario::{Condition, Model, ModelError, Step, fill_strings};

/// What the script needs to know of a request.
pub struct Prompt {
    pub system: String,
    /// What the user said first.
    pub task: String,
    pub offered_tools: Vec<String>,
    pub last_call_id: Option<String>,
    pub holds_image: bool,
}

pub enum Reply<'a> {
    Text(&'a str),
    Calls(Vec<Call>),
}

pub struct Call {
    /// A unique id, made of letters, digits and underscores.
    pub id: String,
    /// The tool's name, as the request offered it.
    pub tool: String,
    pub arguments: Value,
}

pub fn reply<'a>(model: &'a Model, prompt: &Prompt, response_id: &str) -> Result<Reply<'a>, &'a ModelError> {
    let applies = |error: &&ModelError| match error.when {
        Condition::Always => true,
        Condition::Image => prompt.holds_image,
    };
    if let Some(error) = model.error.as_ref().filter(applies) {
        return Err(error);
    }
    let Some((place, step, tool)) = next_step(model, prompt) else { return Ok(Reply::Text(&model.closing)) };
    let mut arguments = Value::Object(step.arguments.clone());
    fill_strings(&mut arguments, &Map::from_iter([("n".to_owned(), (place + 1).into())]));
    let call =
        |index| Call { id: format!("{response_id}_{index}_{place}"), tool: tool.clone(), arguments: arguments.clone() };
    Ok(Reply::Calls((0..step.parallel).map(call).collect()))
}

fn next_step<'a>(model: &'a Model, prompt: &'a Prompt) -> Option<(usize, &'a Step, &'a String)> {
    let round: Vec<&Step> = model.steps.iter().flat_map(|step| std::iter::repeat_n(step, step.times)).collect();
    let last_place = prompt.last_call_id.as_ref().and_then(|id| id.rsplit('_').next()?.parse::<usize>().ok());
    let first = last_place.map_or(0, |place| place.saturating_add(1));
    // If a whole round has no step whose tool is offered, no later round has one.
    let places = first..first.saturating_add(round.len());
    places.take_while(|place| !model.rounds.are_spent(place / round.len())).find_map(|place| {
        let step = round[place % round.len()];
        let is_done = step.only_past || step.unless_told.as_ref().is_some_and(|text| prompt.system.contains(text));
        let tool = prompt.offered_tools.iter().find(|offered| names(offered, &step.tool)).filter(|_| !is_done)?;
        Some((place, step, tool))
    })
}

/// Whether two names mean one tool. Hosts join `mcp`, the server and the tool differently, so only letters and digits
/// count.
fn names(offered: &str, scripted: &str) -> bool {
    let letters = |name: &str| name.replace(|c: char| !c.is_alphanumeric(), "");
    letters(offered.strip_prefix("mcp").unwrap_or(offered)) == letters(scripted)
}
