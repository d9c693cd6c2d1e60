//! The data in a result, wherever its server put it: in `structuredContent`, or as JSON in a text block.

use std::borrow::Cow;

use super::json::Json;
use crate::domain::id::Fingerprint;

/// The text of each text block and each text resource, as JSON strings.
pub fn texts(result: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    let blocks = result.pick(["content", "contents"]).into_iter().flatten().flat_map(Json::elements);
    blocks.filter_map(|block| {
        let [text, resource] = block.pick(["text", "resource"]);
        text.or_else(|| resource?.get("text"))
    })
}

/// Each JSON object or array that the result carries, the structured one first.
pub fn documents(result: Json<'_>) -> impl Iterator<Item = Cow<'_, [u8]>> {
    let starts_like_json = |text: &Json<'_>| {
        text.text_prefix(64)
            .is_some_and(|start| start.trim_start_matches(['\u{feff}', ' ', '\n', '\r', '\t']).starts_with(['{', '[']))
    };
    let in_text = texts(result)
        .filter(starts_like_json)
        .filter_map(|text| Some(Cow::Owned(text.text()?.into_owned().into_bytes())));
    let structured = result.get("structuredContent").map(|json| Cow::Borrowed(json.bytes()));
    structured.into_iter().chain(in_text.filter(|text: &Cow<'_, [u8]>| Json::parse(text).is_some()))
}

/// The values at a dotted path. A step is a key, an index, or `*` for every member; `.` alone is the whole value.
pub fn select<'a>(json: Json<'a>, path: &str) -> Vec<Json<'a>> {
    path.split('.').filter(|step| !step.is_empty()).fold(vec![json], |values, step| {
        let below = |value: Json<'a>| -> Vec<Json<'a>> {
            match step {
                "*" => value.elements().chain(value.members().map(|(_, member)| member)).collect(),
                _ => value.get(step).or_else(|| value.elements().nth(step.parse().ok()?)).into_iter().collect(),
            }
        };
        values.into_iter().flat_map(below).collect()
    })
}

/// An id as text. Servers write one as a string or as a whole number.
pub fn id_text(value: Json<'_>) -> Option<Cow<'_, str>> {
    let number = || str::from_utf8(value.bytes()).ok().filter(|text| text.bytes().all(|byte| byte.is_ascii_digit()));
    value.text_prefix(1024).or_else(|| number().map(Cow::Borrowed)).filter(|id| !id.is_empty())
}

/// The exact fingerprint of what a result says, and its size.
pub fn payload(result: Json<'_>) -> (Fingerprint, usize) {
    let parts = texts(result).chain(result.get("structuredContent")).map(Json::bytes);
    parts.fold((Fingerprint::default(), 0), |(all, size), part| (all.and(Fingerprint::of(part)), size.max(part.len())))
}
