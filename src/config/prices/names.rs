//! The spellings of one model's name. Only routes, tags, dates and ways of serving it are removed: `gpt-5-mini` is
//! never read as `gpt-5`.

/// The makers that Bedrock writes before a model, as in `us.anthropic.claude-…`.
const MAKERS: [&str; 17] = [
    "ai21",
    "amazon",
    "anthropic",
    "cohere",
    "deepseek",
    "google",
    "meta",
    "minimax",
    "mistral",
    "moonshot",
    "moonshotai",
    "nvidia",
    "openai",
    "qwen",
    "writer",
    "xai",
    "zai",
];
/// Tags by which a gateway chooses who serves a model, and the versions of Vertex that say nothing of its price.
const TAGS: [&str; 9] =
    [":nitro", ":floor", ":exacto", ":online", ":thinking", ":latest", "@latest", "@default", "@001"];
/// Words that say how an open model is tuned or served. In other names they may mean another model: `gpt-4-turbo`.
const SERVING_WORDS: [&str; 8] = ["instruct", "it", "chat", "turbo", "versatile", "instant", "fp8", "fp4"];

/// The form in which tables hold a name.
pub fn key(model: &str) -> String {
    model.trim().to_lowercase().replace('.', "-")
}

/// Keys to look up, most exact first. Each is worked out only when the one before has not been found.
pub fn spellings(model: &str) -> impl Iterator<Item = String> {
    let steps: [fn(&str) -> String; 5] =
        [without_route, without_maker, without_version, without_date, as_its_maker_writes_it];
    let given = model.trim().to_lowercase();
    let exact = key(&given);
    let plainer = steps.into_iter().scan(given, |name, step| {
        *name = step(name);
        Some(key(name))
    });
    std::iter::once(exact).chain(plainer)
}

/// Removes a gateway's route and tags, and Claude Code's `[1m]`.
fn without_route(model: &str) -> String {
    let model = model.rsplit('/').next().unwrap_or(model);
    let model = model.split('[').next().unwrap_or(model);
    match model.strip_prefix("ft:") {
        // A tuned model is `ft:BASE:OWNER:NAME:ID`, and has rates of its own.
        Some(rest) => format!("ft:{}", rest.split(':').next().unwrap_or(rest)),
        None => without_tags(model).replace('@', "-"),
    }
}

fn without_tags(model: &str) -> &str {
    TAGS.iter().find_map(|tag| model.strip_suffix(tag)).map_or(model, without_tags)
}

/// The name that has OpenRouter's `:free` tag, among those of one response, best first. A request's tag counts only if
/// the same model answered, since a gateway may fall back to a paid one.
pub fn free_variant<'a>(names: &[&'a str]) -> Option<&'a str> {
    let base = |name: &str| spellings(&name.to_lowercase().replace(":free", "")).last();
    let is_free = |name: &&str| name.split(':').skip(1).any(|tag| tag.eq_ignore_ascii_case("free"));
    // The words after `ft:` are the owner's own.
    let free = names.iter().copied().filter(|name| !without_route(name).starts_with("ft:")).find(is_free)?;
    (base(free) == base(names.first()?)).then_some(free)
}

/// The region that starts a name on Bedrock, if the model is Claude 4.5 or later. Older ones cost the same everywhere.
pub fn surcharged_region(model: &str) -> Option<&str> {
    let (region, _) = model.rsplit('/').next()?.split_once(".anthropic.claude-")?;
    let plain = spellings(model).last()?;
    let version: Vec<u32> = plain.split('-').filter_map(|word| word.parse().ok()).collect();
    (version.is_empty() || version[..] >= [4, 5][..]).then_some(region)
}

/// Removes Bedrock's region and maker.
fn without_maker(model: &str) -> String {
    let regionless = model.split_once('.').map_or(model, |(_, rest)| rest);
    let mut parts = [model, regionless].into_iter().filter_map(|name| name.split_once('.'));
    match parts.find(|(maker, _)| MAKERS.contains(maker)) {
        // Here the maker is part of the name: `deepseek.r1`.
        Some(("deepseek", name)) => format!("deepseek-{name}"),
        Some((_, name)) => name.to_owned(),
        None => model.to_owned(),
    }
}

/// Removes the version of a deployment: `-v1:0` or `-1:0` on Bedrock, and `-v1` or `-v2` on Claude and Nova.
fn without_version(model: &str) -> String {
    let has_short_form = model.starts_with("claude") || model.starts_with("nova");
    let is_version = |word: &str| match word.trim_start_matches('v').split_once(':') {
        Some((major, minor)) => is_number(major) && is_number(minor),
        None => has_short_form && ["v1", "v2"].contains(&word),
    };
    model.split('-').filter(|word| !is_version(word)).collect::<Vec<_>>().join("-")
}

fn without_date(model: &str) -> String {
    let undated = ["-20######", "-20##-##-##", "-latest"].iter().find_map(|shape| {
        let (stem, end) = model.split_at_checked(model.len().checked_sub(shape.len())?)?;
        let fits = |(byte, wanted): (u8, u8)| if wanted == b'#' { byte.is_ascii_digit() } else { byte == wanted };
        end.bytes().zip(shape.bytes()).all(fits).then_some(stem)
    });
    undated.unwrap_or(model).to_owned()
}

/// Undoes the ways in which resellers respell a name.
fn as_its_maker_writes_it(model: &str) -> String {
    let model = key(model);
    let mut words: Vec<&str> = model.split(['-', ':']).filter(|word| *word != "maas").collect();
    if words.iter().any(|word| is_size(word)) {
        words.retain(|word| !SERVING_WORDS.contains(word));
    }
    if let ["meta" | "cohere" | "zai" | "nvidia" | "databricks", _, ..] = words[..] {
        words.remove(0);
    }
    if words.first() == Some(&"claude") {
        // `claude-4-5-sonnet`. Up to version 3 that is Anthropic's own order.
        let line = words.iter().skip(1).position(|word| !is_number(word)).filter(|_| words.get(1) != Some(&"3"));
        words[1..line.map_or(1, |line| line + 2)].rotate_right(usize::from(line.is_some()));
    }
    let mut name = words.join("-");
    for (theirs, own) in [
        ("gpt-35", "gpt-3-5"),
        ("llama-v3p", "llama-3-"),
        ("llama3", "llama-3"),
        ("llama4", "llama-4"),
        ("qwen-3", "qwen3"),
    ] {
        if let Some(rest) = name.strip_prefix(theirs) {
            name = format!("{own}{rest}");
        }
    }
    name
}

fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether a word is a number of parameters, such as `70b` or `8x7b`.
fn is_size(word: &str) -> bool {
    word.strip_suffix('b').is_some_and(|count| count.split('x').all(is_number))
}

/// A key's words without their versions: `claude` then `opus`, or `qwen` then `max`.
pub fn family(key: &str) -> impl Iterator<Item = &str> {
    let words = key.split('-').filter(|word| !word.starts_with(|c: char| c.is_ascii_digit()));
    words.map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()))
}
