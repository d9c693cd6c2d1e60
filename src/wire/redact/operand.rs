//! Finds the secrets that known programs take as operands, or that a shell pipes into them.

use std::ops::Range;

use super::Secret;
use super::words::{Words, unquoted};

/// How far before a program its input is looked for.
const MAX_PIPELINE_BYTES: usize = 512;

/// The word that `piped_into` needs, and that is in no label.
pub const TRIGGERS: &[&str] = &["sudo"];

/// Where the secret starts in `word`, which `program` gets after the `earlier` words.
pub fn secret_in(program: &str, earlier: &[&str], word: &str) -> Option<usize> {
    let follows = |distance: usize, names: &[&str]| {
        earlier.iter().rev().nth(distance - 1).is_some_and(|it| names.iter().any(|name| it.eq_ignore_ascii_case(name)))
    };
    // These programs are also named in sentences, as in "vault login failed".
    let is_no_word = word.contains(|it: char| it.is_ascii_digit());
    let is_secret = match program {
        _ if word.starts_with('-') => false,
        "htpasswd" => is_htpasswds_password(earlier),
        "mysqladmin" | "mariadb-admin" => follows(1, &["password"]),
        "rabbitmqctl" => follows(2, &["add_user", "change_password", "authenticate_user"]),
        "redis-cli" | "valkey-cli" => follows(1, &["auth"]) || follows(2, &["auth"]),
        "vault" => follows(1, &["login", "unseal"]) && is_no_word && !word.contains('='),
        "ngrok" => follows(1, &["add-authtoken", "authtoken", "add-api-key"]) && is_no_word,
        "wpa_passphrase" => earlier.len() == 1,
        // Its login is `user/password@database`.
        "sqlplus" if earlier.iter().all(|it| it.starts_with('-')) && !word.starts_with(['/', '@']) => {
            return Some(word.find('/')? + 1);
        }
        _ => false,
    };
    is_secret.then_some(0)
}

/// With `-b` the password follows the file and the user. With `-n` there is no file.
fn is_htpasswds_password(earlier: &[&str]) -> bool {
    let flags = || earlier.iter().filter(|word| word.starts_with('-'));
    let has = |letter: char| flags().any(|group| group.contains(letter));
    let values_of_flags = flags().filter(|group| group.ends_with(['C', 'r'])).count();
    has('b') && earlier.len() - flags().count() == values_of_flags + if has('n') { 1 } else { 2 }
}

/// What `echo` or `printf` pipes into a command, if this word of the command says that it reads a secret.
pub fn piped_into(text: &str, word: Range<usize>) -> Option<Secret> {
    let after = &text[word.end..];
    match &text[word.clone()] {
        "--password-stdin" | "--with-token" | "chpasswd" => {}
        "passwd" if after.starts_with(" --stdin") => {}
        "sudo" if after.starts_with(" -S") || after.starts_with(" -kS") => {}
        _ => return None,
    }
    let start = text.ceil_char_boundary(word.start.saturating_sub(MAX_PIPELINE_BYTES));
    let pipe = start + text[start..word.start].rfind(['|', '\n', ';', '&'])?;
    let before = text[..pipe].trim_end_matches(' ');
    let printer =
        ["echo ", "printf "].iter().filter_map(|name| Some(text[start..pipe].rfind(name)? + name.len())).max()?;
    let mut words = Words { text: before, at: before.len().min(start + printer), is_list: false };
    let last = std::iter::from_fn(|| words.next_word()).last();
    let last = last.filter(|last| last.end == before.len() && text[pipe..].starts_with('|'))?;
    let secret = unquoted(before, last);
    (!text[secret.clone()].starts_with('$')).then(|| secret.into())
}
