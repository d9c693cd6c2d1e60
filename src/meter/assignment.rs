//! Finds where a text gives a variable a value, or a fallback for when it is unset.
//!
//! The text may be a `.env` file of any dialect, JSON, YAML or a program, so it is searched and not parsed.

use std::sync::LazyLock;

use regex::Regex;

/// What follows the variable's name. The first group is an operator that needs a certain text before the name, and the
/// second is the value.
static AFTER_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let fallback = r#"["'`]?\s*[\])]?\s*(?:(?:\?\?|\|\|)=?|or\b|\.unwrap_or\w*\()\s*"#;
    let assignment = r#"["'`]?[ \t]*(?:\]?[ \t]*=|:[-=]?)[ \t]*"#;
    Regex::new(&format!(r#"^(?:{fallback}|{assignment}|(["'`]\s*,|-)\s*)(.*)"#)).expect("it is valid")
});

/// A value that is nothing, or the rest of another operator, as in `==` or `${NAME:?}`.
static NO_VALUE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"^(?:$|[=?+#})]|""|''|(?:None|null|undefined|nil)\b)"#).expect("it is valid"));

pub struct Assignment<'a> {
    /// The whole line that names the variable.
    pub line: &'a str,
    /// The text from the value to the end of its line.
    pub value: &'a str,
}

/// Case is ignored, as libraries for settings ignore it.
pub fn assignments<'a>(text: &'a str, variable: &str) -> Vec<Assignment<'a>> {
    let upper = text.to_ascii_uppercase();
    let at_name = |(start, _): (usize, &str)| {
        let (before, after) = (&text[..start], &text[start + variable.len()..]);
        let line = text[before.rfind('\n').map_or(0, |end| end + 1)..].lines().next()?;
        let is_comment = ["#", "//"].iter().any(|mark| line.trim_start().starts_with(mark));
        if is_comment || before.ends_with(|c: char| c.is_alphanumeric() || c == '_') {
            return None;
        }
        let found = AFTER_NAME.captures(after)?;
        let fits = found.get(1).is_none_or(|operator| match operator.as_str() {
            "-" => before.ends_with("${"),
            _ => before.trim_end_matches(['"', '\'', '`']).trim_end().ends_with('('),
        });
        let value = found.get(2)?.as_str().trim();
        (fits && !NO_VALUE.is_match(value)).then_some(Assignment { line, value })
    };
    upper.match_indices(variable).filter_map(at_name).collect()
}

impl Assignment<'_> {
    /// The value, if this is a line of a `.env` file that every loader reads in the same way.
    pub fn literal(&self, variable: &str) -> Option<String> {
        let (name, value) = dotenvy::from_read_iter(self.line.as_bytes()).next()?.ok()?;
        (name == variable && !self.line.contains(['$', '\\', '`']) && !value.contains('#')).then_some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_and_fallbacks_are_found_in_any_language() {
        for text in [
            "A=1\nexport API_URL = 'gateway' # ours",
            "api_url: str = 'gateway'",
            r#"{"env": {"API_URL": "gateway"}}"#,
            "os.environ.setdefault(\n  'API_URL',\n  'gateway')",
            "os.getenv('API_URL') or 'gateway'",
            "if 'API_URL' not in os.environ: os.environ['API_URL'] = 'gateway'",
            "process.env.API_URL ??=\n 'gateway'",
            "ENV['API_URL'] ||= 'gateway'",
            "curl ${API_URL:-gateway}",
            ": ${API_URL:=gateway}",
            "curl ${API_URL-gateway}",
        ] {
            let found = assignments(text, "API_URL");
            assert!(matches!(&found[..], [only] if only.value.contains("gateway")), "{text}");
        }
    }

    #[test]
    fn reading_a_variable_is_no_assignment() {
        for text in [
            "# API_URL=gateway",
            "API_URL=\nOTHER=gateway",
            "API_URL=\"\"",
            "MY_API_URL=gateway\nAPI_URL_2=gateway",
            "url = os.environ['API_URL'] + '/chat'",
            "if os.getenv('API_URL'):\n  go()",
            "os.environ.get('API_URL', None)",
            "if (process.env.API_URL == other)",
            "for name in ['API_URL', 'OTHER']",
            "curl ${API_URL:?unset} $API_URL/chat",
        ] {
            assert!(assignments(text, "API_URL").is_empty(), "{text}");
        }
    }

    #[test]
    fn only_a_plain_line_has_a_literal_value() {
        let literal = |line| assignments(line, "API_URL")[0].literal("API_URL");
        assert_eq!(literal("export API_URL=\"http://a/v1\" # ours").as_deref(), Some("http://a/v1"));
        for line in ["API_URL=${HOST}/v1", "API_URL=http://a#b", "api_url=http://a", "API_URL: http://a"] {
            assert_eq!(literal(line), None, "{line}");
        }
    }
}
