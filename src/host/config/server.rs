//! One server in a host's config, and how the host starts it.

use std::path::Path;

use super::syntax::{Member, Node, Value};

pub(super) const TAP_ENV: &str = "--tap-env";
const URL_KEYS: [&str; 4] = ["url", "httpUrl", "serverUrl", "tcp"];
const REMOTE: &str =
    "it is remote; put `mcpops proxy` before it, or, if it uses OAuth, wrap a stdio bridge such as mcp-remote";

#[derive(Debug)]
pub struct Server<'a> {
    pub name: &'a str,
    /// The project that it is listed for, in a file that lists many projects.
    pub project: Option<&'a str>,
    pub(super) node: &'a Node,
}

/// The command line of a stdio server, program first.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch(pub Vec<String>);

pub(super) fn servers<'a>(root: &'a Node, tables: &[&[&str]]) -> Vec<Server<'a>> {
    tables.iter().flat_map(|keys| servers_below(root, keys, None)).collect()
}

fn servers_below<'a>(node: &'a Node, keys: &[&str], project: Option<&'a str>) -> Vec<Server<'a>> {
    let members = node.members().iter();
    match keys {
        [] => members.map(|Member { key, node, .. }| Server { name: key, project, node }).collect(),
        ["*", rest @ ..] => members.flat_map(|each| servers_below(&each.node, rest, Some(&each.key))).collect(),
        [key, rest @ ..] => node.get(key).map(|node| servers_below(node, rest, project)).unwrap_or_default(),
    }
}

/// Whether a program is named as `install` would name some copy of mcpops.
pub(super) fn is_mcpops_path(program: &str) -> bool {
    let is_mcpops = program.rsplit('/').next().is_some_and(|name| name.contains("mcpops"))
        || std::env::current_exe().is_ok_and(|binary| Path::new(program).file_name() == binary.file_name());
    program.starts_with('/') && is_mcpops
}

impl Server<'_> {
    pub fn label(&self) -> String {
        self.project.map_or(self.name.to_owned(), |project| format!("{} (in {project})", self.name))
    }

    pub fn url(&self) -> Option<&str> {
        URL_KEYS.iter().find_map(|key| self.text(key).filter(|url| !url.is_empty()))
    }

    /// The server's command line. The error says why it has none, and what to do.
    pub fn launch(&self) -> Result<Launch, &'static str> {
        let is_remote = match self.text("type") {
            Some(kind) => matches!(kind, "remote" | "http" | "sse" | "ws" | "streamable-http" | "streamableHttp"),
            None => self.url().is_some(),
        };
        if is_remote {
            return Err(REMOTE);
        }
        if matches!(self.node.members(), [only] if only.key == "enabled") {
            return Err("it only switches the server of another config on or off");
        }
        if self.has_command_list() {
            let words = self.node.get("command").ok_or("it has no `command`; give it one")?.elements();
            let words: Option<Vec<String>> = words.iter().map(|word| word.text().map(str::to_owned)).collect();
            let words = words.filter(|words| words.first().is_some_and(|program| !program.is_empty()));
            return words.map(Launch).ok_or("its `command` is not a list of strings; make it one");
        }
        let program =
            self.text("command").filter(|program| !program.is_empty()).ok_or("it has no `command`; give it one")?;
        let arguments = match self.node.get("args").map(|args| &args.value) {
            None => Some(Vec::new()),
            Some(Value::List(words)) => words.iter().map(Node::text).collect(),
            Some(_) => None,
        };
        let arguments = arguments.ok_or("its `args` is not a list of strings; make it one")?;
        Ok(Launch([program].into_iter().chain(arguments).map(str::to_owned).collect()))
    }

    /// Whether its `command` is a list that holds the arguments too, as in OpenCode's `local` servers.
    pub(super) fn has_command_list(&self) -> bool {
        self.text("type") == Some("local") && self.text("command").is_none()
    }

    /// Why a tap would break this server, or could not work for it.
    pub(super) fn obstacle(&self, launch: &Launch) -> Option<&'static str> {
        if self.text("experimental_environment") == Some("remote") {
            Some("it runs on a remote executor, where this mcpops is not; wrap it there by hand")
        } else if self.node.get("sandboxEnabled").is_some_and(|flag| matches!(flag.value, Value::True)) {
            Some("it runs in the host's sandbox; let that write to the state directory, and wrap it by hand")
        } else if !self.has_command_list()
            && launch.program().contains(char::is_whitespace)
            && !Path::new(launch.program()).is_file()
        {
            // Some hosts split such a command into words, and a tap does not.
            Some("its `command` has spaces and names no file; move the arguments to `args`")
        } else {
            None
        }
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.node.get(key)?.text()
    }
}

impl Launch {
    pub fn program(&self) -> &str {
        &self.0[0]
    }

    /// Whether it starts any mcpops, or `binary` under whatever name.
    pub(super) fn starts_mcpops(&self, binary: &str) -> bool {
        self.program() == binary || self.program().rsplit('/').next() == Some("mcpops")
    }

    /// Whether a tap stands anywhere in it, as in `env A=b mcpops wrap`.
    pub fn is_tapped(&self) -> bool {
        let from_mcpops =
            self.0.iter().skip_while(|word| !word.rsplit('/').next().is_some_and(|name| name.starts_with("mcpops")));
        self.server_start().is_some() || from_mcpops.skip(1).any(|word| word == "wrap")
    }

    /// Where the server's own command starts, if this has the form that `install` writes.
    pub fn server_start(&self) -> Option<usize> {
        let [program, verb, flag, ..] = self.0.as_slice() else { return None };
        let start = self.0.iter().position(|word| word == "--")? + 1;
        let is_ours = is_mcpops_path(program) && verb == "wrap" && flag.starts_with("--name");
        (is_ours && start < self.0.len()).then_some(start)
    }

    /// The server's own command, if a tap stands before it.
    pub(super) fn without_tap(&self) -> Option<Launch> {
        let start = self.0.iter().position(|word| word == "--")? + 1;
        (self.is_tapped() && start < self.0.len()).then(|| Launch(self.0[start..].to_vec()))
    }

    /// The value of one of the tap's own options.
    pub fn option(&self, flag: &str) -> Option<&str> {
        self.values(flag).next().map(|(_, value)| value)
    }

    /// The index of the word that sets the same thing as `flag value` would.
    pub(super) fn find_setting(&self, flag: &str, value: &str) -> Option<usize> {
        // `--tap-env` is given once for each variable.
        let is_same = |other: &str| flag != TAP_ENV || other.split('=').next() == value.split('=').next();
        self.values(flag).find(|(_, other)| is_same(other)).map(|(index, _)| index)
    }

    /// Each value of an option, with the index of the word that holds it.
    fn values(&self, flag: &str) -> impl Iterator<Item = (usize, &str)> {
        self.0.iter().enumerate().take_while(|(_, word)| *word != "--").filter_map(move |(index, word)| {
            match word.strip_prefix(flag)? {
                "" => Some((index + 1, self.0.get(index + 1)?.as_str())),
                rest => Some((index, rest.strip_prefix('=')?)),
            }
        })
    }
}
