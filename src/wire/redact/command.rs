//! Finds secrets among a command's arguments, whether they come as words, as shell text or as a JSON or YAML list.

use std::borrow::Cow;
use std::ops::Range;

use super::Secret;
use super::label::{self, is_one_of};
use super::operand;
use super::record::is_value_key;
use super::value::{self, QUOTES, is_word_byte, run_end, run_start};
use super::words::{Words, unquoted};

/// Flags that take a secret only in certain programs. `-p` is a port to `ssh`, and a prompt to an agent.
pub struct Rule {
    pub programs: &'static [&'static str],
    flags: &'static [&'static str],
    takes: Takes,
}

#[derive(Clone, Copy, PartialEq)]
enum Takes {
    /// A secret joined to the flag. The flag alone asks for one, and the next word is something else.
    Joined,
    /// A secret, joined to the flag or as the next word.
    Secret,
    /// A secret as the next word only, since longer flags start with this one.
    Next,
    /// A user's name, this separator and a secret.
    Login(char),
}

const fn rule(programs: &'static [&'static str], flags: &'static [&'static str], takes: Takes) -> Rule {
    Rule { programs, flags, takes }
}

#[rustfmt::skip]
pub const RULES: &[Rule] = &[
    rule(&["mysql", "mysqldump", "mysqladmin", "mysqlimport", "mysqlcheck", "mysqlsh"], &["-p"], Takes::Joined),
    rule(&["mariadb", "mariadb-dump", "mariadb-admin", "7z", "7za", "7zz", "unrar"], &["-p"], Takes::Joined),
    rule(&["mongo", "mongosh", "mongodump", "mongorestore", "mongoexport", "mongoimport"], &["-p"], Takes::Secret),
    rule(&["sshpass", "cqlsh", "cypher-shell", "rabbitmqadmin", "useradd", "usermod"], &["-p"], Takes::Secret),
    rule(&["sqlcmd", "bcp", "mosquitto_pub", "mosquitto_sub", "ipmitool", "zip", "unzip"], &["-P"], Takes::Secret),
    rule(&["ldapsearch", "ldapadd", "ldapmodify", "ldapdelete", "ldapwhoami", "ldappasswd"], &["-w"], Takes::Secret),
    rule(&["redis-cli", "valkey-cli", "redis-benchmark"], &["-a"], Takes::Secret),
    rule(&["openssl"], &["-k", "-K", "-passin", "-passout"], Takes::Next),
    rule(&["curl"], &["-u", "-U", "--user", "--proxy-user"], Takes::Login(':')),
    rule(&["http", "https"], &["-a"], Takes::Login(':')),
    rule(&["lftp"], &["-u"], Takes::Login(',')),
    rule(&["smbclient", "rpcclient"], &["-U", "--user"], Takes::Login('%')),
    // Only as the subcommand of one of `LOGIN_PROGRAMS`.
    rule(&["login"], &["-p"], Takes::Secret),
    // Only as the subcommand of `gh`.
    rule(&["secret"], &["-b", "--body"], Takes::Secret),
    // These take a secret as an operand, which `operand` finds.
    rule(&["htpasswd", "rabbitmqctl", "vault", "ngrok", "wpa_passphrase", "sqlplus"], &[], Takes::Secret),
    // Listed so that the flags of `sshpass` end at them.
    rule(&["ssh", "scp", "sftp", "rsync"], &[], Takes::Secret),
];

/// How many words after a program may be an operand that is secret.
const MAX_OPERAND_POSITION: usize = 16;

const LOGIN_PROGRAMS: &[&str] =
    &["docker", "podman", "nerdctl", "buildah", "skopeo", "oras", "registry", "az", "oc", "cf"];

/// Words after which a program's name means a host, a container, a folder or a user instead.
const BEFORE_NAMES: &[&str] = &["ssh", "find", "--name", "-name", "-user", "-group", "-u", "-h", "--host"];

/// The folder and the name of the program that a word may name.
fn folder_and_program(word: &str) -> (&str, &str) {
    let (folder, program) = word.split_at(run_start(word, word.len(), is_word_byte));
    (folder, program.strip_suffix(".exe").unwrap_or(program))
}

fn rule_of(word: &str, previous: &str) -> Option<&'static Rule> {
    let (folder, program) = folder_and_program(word);
    let rule = RULES.iter().find(|rule| rule.programs.contains(&program))?;
    let is_run = match program {
        "login" => folder.is_empty() && LOGIN_PROGRAMS.contains(&previous.rsplit('/').next()?),
        "secret" => folder.is_empty() && previous.rsplit('/').next()? == "gh",
        _ => {
            !BEFORE_NAMES.contains(&previous) && (!folder.ends_with('/') || folder.ends_with("bin/") || folder == "./")
        }
    };
    is_run.then_some(rule)
}

/// Whether the word is a flag whose own name says that the next word is a secret.
fn is_secret_flag(word: &str) -> bool {
    let Some(name) = word.strip_prefix('-').filter(|name| name.bytes().all(is_word_byte)) else { return false };
    let is_switch = ["-no-", "-ask-", "-skip-"].iter().any(|start| name.starts_with(start));
    !is_switch && label::of(name).is_some_and(|label| name.starts_with('-') || label != label::Label::Parameter)
}

/// Where the secret starts in a single argument such as `--password=a b` or `TOKEN=a b`.
fn assigned_in(word: &str) -> Option<usize> {
    let name = &word[..run_end(word, 0, is_word_byte)];
    (word[name.len()..].starts_with('=') && label::of(name).is_some()).then_some(name.len() + 1)
}

/// Follows a command word by word.
#[derive(Default)]
pub struct Arguments<'a> {
    rule: Option<&'static Rule>,
    /// The program of `rule`, and the first words after it.
    program: &'a str,
    earlier: Vec<&'a str>,
    previous: &'a str,
    /// What the last word, a flag, takes.
    expected: Option<Takes>,
    /// Whether `--name` or `--key` has named a secret, which `--value` then gives.
    has_secret_name: bool,
}

impl<'a> Arguments<'a> {
    /// Where the secret starts in the next word. It runs to the word's end.
    pub fn secret_in(&mut self, word: &'a str) -> Option<usize> {
        if self.rule.is_none() || self.earlier.len() >= MAX_OPERAND_POSITION {
            return self.flagged_secret_in(word);
        }
        let operand = operand::secret_in(self.program, &self.earlier, word);
        self.earlier.push(word);
        let flagged = self.flagged_secret_in(word);
        operand.or(flagged)
    }

    fn flagged_secret_in(&mut self, word: &'a str) -> Option<usize> {
        let previous = std::mem::replace(&mut self.previous, word);
        if let Some(takes) = self.expected.take().filter(|_| !word.starts_with("--")) {
            return start_of_secret(word, takes);
        }
        self.has_secret_name |= is_one_of(previous, &["--name", "--key"]) && label::names_secret(word);
        if let Some(rule) = rule_of(word, previous) {
            (self.rule, self.program) = (Some(rule), folder_and_program(word).1);
            self.earlier.clear();
        } else if let Some(rule) = self.rule
            && word != "-password"
            && let Some(rest) = rule.flags.iter().find_map(|flag| after_flag(word, flag, rule.takes))
        {
            self.expected = Some(rule.takes).filter(|takes| rest.is_empty() && *takes != Takes::Joined);
            return Some(word.len() - rest.len() + start_of_secret(rest, rule.takes)?);
        } else if is_secret_flag(word)
            || self.has_secret_name && word.strip_prefix("--").is_some_and(is_value_key)
            || previous == "set"
                && word.contains(['_', '.'])
                && !word.contains([' ', '='])
                && label::is_secret_key(word)
        {
            self.expected = Some(Takes::Secret);
        }
        // A script may start with a variable, and the rest of it is no secret.
        assigned_in(word).filter(|_| !is_script_flag(previous))
    }
}

fn is_script_flag(word: &str) -> bool {
    matches!(word, "-c" | "-lc" | "-ec")
}

/// What is joined to the flag, if the word starts with it. A login's flag may also end a group, as in `curl -su`.
fn after_flag<'a>(word: &'a str, flag: &str, takes: Takes) -> Option<&'a str> {
    let is_group = matches!(takes, Takes::Login(_))
        && word
            .strip_prefix('-')
            .is_some_and(|group| group.ends_with(&flag[1..]) && group.bytes().all(|it| it.is_ascii_alphabetic()));
    match word.strip_prefix(flag) {
        _ if is_group => Some(""),
        Some(rest) if flag.len() == 2 && takes != Takes::Next || rest.is_empty() => Some(rest),
        rest => rest?.strip_prefix('='),
    }
}

fn start_of_secret(word: &str, takes: Takes) -> Option<usize> {
    match takes {
        Takes::Login(separator) => Some(word.find(separator)? + 1),
        _ => (!word.is_empty()).then_some(0),
    }
}

/// The secret in a string of a list, such as `["DB_PASSWORD=a b"]`, where a space does not end it.
pub fn assignment_in_list(text: &str, content: Range<usize>) -> Option<Secret> {
    let start = content.start + assigned_in(&text[content.clone()])?;
    let before = value::before(text, content.start - 1).trim_end().strip_suffix([',', '['])?;
    let previous = before.trim_end_matches('"').rsplit('"').next()?;
    (!is_script_flag(previous)).then(|| Secret::from(start..content.end))
}

/// Reads the arguments after a word of a text, if it is a known program or a secret's flag. Returns the bytes read.
pub fn read(text: &str, name: Range<usize>, secrets: &mut Vec<Secret>) -> usize {
    let word = &text[name.clone()];
    let end = name.end + usize::from(text[name.end..].starts_with(QUOTES));
    if !text[end..].starts_with([' ', '\t', '\r', '\n', ',', '}', ']']) {
        return 0;
    }
    if is_secret_flag(word) {
        let arguments = Arguments { expected: Some(Takes::Secret), ..Arguments::default() };
        return read_words(text, end, arguments, 1, secrets);
    }
    let (_, program) = folder_and_program(word);
    if !RULES.iter().any(|rule| rule.programs.contains(&program)) {
        return 0;
    }
    let before =
        value::before(text, name.start).trim_end_matches(|it: char| !it.is_whitespace() && !"\"'`(=;|&".contains(it));
    let path = &text[name.start - (value::before(text, name.start).len() - before.len())..name.end];
    let previous =
        before.rsplit(|it: char| it.is_whitespace() || "\"',[:".contains(it)).find(|it| !it.is_empty() && *it != "-");
    let Some(rule) = rule_of(path, previous.unwrap_or_default()) else { return 0 };
    // Sorted keys put `"args"` before `"command"`.
    let earlier = &text[text.ceil_char_boundary(name.start.saturating_sub(5 * value::NEARBY_BYTES))..name.start];
    let list = (previous == Some("command")).then(|| earlier.rsplit_once("\"args\":")).flatten();
    let list =
        list.filter(|(_, rest)| !rest.contains("},")).map(|(_, rest)| name.start - rest.len() - "\"args\":".len());
    let arguments = || Arguments { rule: Some(rule), program, previous: word, ..Arguments::default() };
    list.into_iter().chain([end]).map(|start| read_words(text, start, arguments(), usize::MAX, secrets)).sum()
}

fn read_words<'a>(
    text: &'a str,
    start: usize,
    mut arguments: Arguments<'a>,
    limit: usize,
    secrets: &mut Vec<Secret>,
) -> usize {
    let mut words = Words { text, at: start, is_list: false };
    for _ in 0..limit {
        let Some(raw) = words.next_word() else { break };
        let word = unquoted(text, raw.clone());
        // Stop at the next known program: the main search will reach it.
        if arguments.expected.is_none() && rule_of(&text[word.clone()], arguments.previous).is_some() {
            break;
        }
        if let Some(offset) = arguments.secret_in(&text[word.clone()]) {
            let is_json_number = words.is_list && word == raw && text[..start].ends_with('"');
            let quote = Cow::Borrowed(if is_json_number { "\"" } else { "" });
            secrets.push(Secret { span: unquoted(text, word.start + offset..word.end), quote });
        }
    }
    words.at - start
}
