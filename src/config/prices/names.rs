//! The spellings of one model's name. Only routes, tags and dates are removed: `gpt-5-mini` is never read as `gpt-5`.

/// The form in which tables hold a name.
pub fn key(model: &str) -> String {
    model.trim().to_lowercase().replace('.', "-")
}

/// Keys to look up, most exact first: as given, without its route and tags, and without its date too.
pub fn spellings(model: &str) -> [String; 3] {
    let routed = model.rsplit('/').next().unwrap_or(model);
    // Bedrock writes `us.anthropic.claude-…-v1:0`, Vertex `claude-…@20250805`, and Claude Code `claude-…[1m]`.
    let bare =
        ["anthropic.", "openai."].iter().find_map(|maker| routed.split_once(maker)).map_or(routed, |(_, bare)| bare);
    let bare = key(bare.split(['[', '@']).next().unwrap_or(bare));
    let bare = ["-v1:0", "-v2:0", "-v1", "-v2"].iter().find_map(|tag| bare.strip_suffix(tag)).unwrap_or(&bare);
    let undated = bare.strip_suffix("-latest").or_else(|| without_date(bare)).unwrap_or(bare);
    [key(model), bare.to_owned(), undated.to_owned()]
}

fn without_date(model: &str) -> Option<&str> {
    ["-20######", "-20##-##-##"].iter().find_map(|shape| {
        let (stem, end) = model.split_at_checked(model.len().checked_sub(shape.len())?)?;
        let fits = |(byte, wanted): (u8, u8)| if wanted == b'#' { byte.is_ascii_digit() } else { byte == wanted };
        end.bytes().zip(shape.bytes()).all(fits).then_some(stem)
    })
}

/// A key's words without its version: `claude`, then `opus`.
pub fn family(key: &str) -> impl Iterator<Item = &str> {
    key.split('-').filter(|word| !word.starts_with(|c: char| c.is_ascii_digit()))
}
