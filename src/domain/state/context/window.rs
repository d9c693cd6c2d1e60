//! How full a request leaves its model's context window.

use serde::{Deserialize, Serialize};

/// The most input tokens that each family of models takes, as the LiteLLM 1.114.2 table gives them. The longest prefix
/// of a name decides. A host may compact well before these.
const WINDOWS: &[(u64, &[&str])] = &[
    (8_192, &["gpt-4"]),
    (16_385, &["gpt-3-5"]),
    (128_000, &["gpt-4o", "gpt-4-turbo", "gpt-4-1106", "gpt-5-chat"]),
    (131_072, &["deepseek-chat", "deepseek-reasoner"]),
    (200_000, &["claude-3", "claude-haiku-4", "claude-sonnet-4", "claude-opus-4", "o1", "o3", "o4"]),
    (272_000, &["gpt-5", "gpt-5-4-mini", "gpt-5-4-nano"]),
    (400_000, &["gpt-5-pro", "gpt-5-1-codex"]),
    (922_000, &["gpt-5-6", "gpt-6"]),
    (LONG_CLAUDE, &["claude-", "claude-sonnet-4-6", "claude-opus-4-6", "claude-opus-4-7", "claude-opus-4-8"]),
    (1_000_000, &["deepseek-v4"]),
    (1_047_576, &["gpt-4-1"]),
    (1_048_576, &["gemini-2-5", "gemini-3", "gemini-4"]),
    (1_050_000, &["gpt-5-4", "gpt-5-5"]),
];

/// The window of the newer Claude models, which some older ones have as an option.
const LONG_CLAUDE: u64 = 1_000_000;

/// The input tokens of one request, and the window of its model if that is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fullness {
    pub tokens: u64,
    pub window: Option<u64>,
}

impl Fullness {
    pub fn of(model: &str, tokens: u64) -> Fullness {
        let routed = model.rsplit('/').next().unwrap_or(model).to_ascii_lowercase();
        let name = routed.rsplit("anthropic.").next().unwrap_or(&routed).replace('.', "-");
        let rows = WINDOWS.iter().flat_map(|(window, prefixes)| prefixes.iter().map(move |prefix| (*window, *prefix)));
        let listed = rows.filter(|(_, prefix)| name.starts_with(prefix)).max_by_key(|(_, prefix)| prefix.len());
        // A request that was answered fits its window, whatever the table says.
        let fits = |window: &u64| tokens <= *window;
        let long = name.starts_with("claude-").then_some(LONG_CLAUDE);
        Fullness { tokens, window: listed.map(|(window, _)| window).filter(fits).or(long.filter(fits)) }
    }

    /// From 0 to 1.
    pub fn share(self) -> Option<f64> {
        self.window.map(|window| self.tokens as f64 / window.max(1) as f64)
    }

    /// The fuller of two requests. One whose window is known comes first.
    pub fn fuller(self, other: Fullness) -> Fullness {
        if (other.share(), other.tokens) > (self.share(), self.tokens) { other } else { self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_is_found_under_any_route_and_never_overfilled() {
        let cases = [
            ("claude-sonnet-4-5-20250929", 1, Some(200_000)),
            ("claude-sonnet-4-5", 300_000, Some(1_000_000)),
            ("us.anthropic.claude-opus-4-6-v1:0", 1, Some(1_000_000)),
            ("openai/gpt-4.1-mini", 1, Some(1_047_576)),
            ("gpt-4o", 200_000, None),
            ("llama3.1:8b", 1, None),
        ];
        for (model, tokens, window) in cases {
            assert_eq!(Fullness::of(model, tokens).window, window, "{model}");
        }
    }
}
