//! Recognises the result by which a host tells its model that a call was not permitted.

/// What Claude Code, Gemini CLI, Codex and OpenCode say when their permissions deny a call and nobody can be asked.
const PHRASES: [&str; 9] = [
    "Claude requested permissions to",
    "Permission to use ",
    "This command requires approval",
    "This Bash command contains multiple operations",
    "Tool execution denied by policy",
    "requires user confirmation, which is not supported in non-interactive mode",
    "MCP tool call requires approval",
    "rejected by user approval settings",
    "The user has specified a rule which prevents you",
];

/// The phrase must come early, since the output of a failed command may quote one.
const SEARCHED_BYTES: usize = 200;

/// Whether the text of a failed call is a denial.
pub fn is_denial(failure: &str) -> bool {
    let start = crate::domain::text::prefix(failure, SEARCHED_BYTES).lines().next().unwrap_or_default();
    PHRASES.iter().any(|phrase| start.contains(phrase))
}

/// Whether a result that carries no flag for an error is a denial.
pub fn starts_with_denial(result: &str) -> bool {
    PHRASES.iter().any(|phrase| result.starts_with(phrase))
}
