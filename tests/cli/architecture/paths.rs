//! The paths that Rust source names, in imports and elsewhere, with braces expanded and `self` and `super` resolved.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// `module` is where the source lies in the crate. Inline `mod tests` are left out.
pub fn named_in(source: &str, module: &[&str]) -> Vec<String> {
    let mut found = Vec::new();
    let module: Vec<String> = ["crate"].iter().chain(module).map(|part| part.to_string()).collect();
    scan(source.parse().unwrap(), &module, &[], &mut found);
    found
}

fn is_word(token: Option<&TokenTree>, word: &str) -> bool {
    matches!(token, Some(TokenTree::Ident(_) | TokenTree::Punct(_))) && token.is_some_and(|it| it.to_string() == word)
}

/// `prefix` is the path before the braces that hold these tokens.
fn scan(stream: TokenStream, module: &[String], prefix: &[String], found: &mut Vec<String>) {
    let tokens: Vec<TokenTree> = stream.into_iter().collect();
    let mut path = prefix.to_vec();
    for (at, token) in tokens.iter().enumerate() {
        let behind = |steps: usize, word: &str| is_word(at.checked_sub(steps).and_then(|at| tokens.get(at)), word);
        let ahead = |steps: usize, word: &str| is_word(tokens.get(at + steps), word);
        if !(behind(1, ":") && behind(2, ":") || is_word(Some(token), ":") && (ahead(1, ":") || behind(1, ":"))) {
            path = prefix.to_vec();
        }
        match token {
            // These bring in source from anywhere, so they count as naming the root.
            TokenTree::Ident(word) if word == "include" && ahead(1, "!") => found.push("crate".to_owned()),
            TokenTree::Group(group) if behind(1, "#") && group.stream().to_string().starts_with("path =") => {
                found.push("crate".to_owned());
            }
            TokenTree::Ident(word) if !behind(1, "as") || ahead(1, ":") => {
                path.push(word.to_string().trim_start_matches("r#").to_owned());
                if !(ahead(1, ":") && ahead(2, ":")) && (path.len() > 1 || word != "self") {
                    found.push(resolved(&path, module));
                }
            }
            TokenTree::Punct(mark) if mark.as_char() == '*' && !path.is_empty() => {
                found.push(resolved(&path, module) + "::*");
            }
            TokenTree::Group(_) if behind(2, "mod") && behind(1, "tests") => {}
            TokenTree::Group(group) if behind(2, "mod") => {
                scan(group.stream(), &[module, &[tokens[at - 1].to_string()]].concat(), &[], found);
            }
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
                scan(group.stream(), module, &path, found)
            }
            TokenTree::Group(_) if behind(1, "pub") => {}
            TokenTree::Group(group) => scan(group.stream(), module, &[], found),
            // Attributes such as serde's name a function in a string.
            TokenTree::Literal(text) if behind(1, "=") && !behind(2, "doc") => {
                let text = text.to_string();
                if text.contains("::") && !text.contains(' ') {
                    scan(text.trim_matches('"').parse().unwrap_or_default(), module, &[], found);
                }
            }
            _ => {}
        }
    }
}

fn resolved(path: &[String], module: &[String]) -> String {
    let mut whole = if ["self", "super"].contains(&path[0].as_str()) { module.to_vec() } else { Vec::new() };
    for part in path {
        match part.as_str() {
            "self" => {}
            "super" => _ = whole.pop(),
            _ => whole.push(part.clone()),
        }
    }
    whole.join("::")
}
