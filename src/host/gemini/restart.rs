//! Gemini CLI's flags for a restart. It has no option that adds instructions, so the brief goes on stdin.

use crate::domain::event::{Call, ToolRef, Without};
use crate::host::restart::line::{Grammar, Line};
use crate::host::restart::{IMAGE_EXTENSIONS, Input, Prepared, Restart};

const GRAMMAR: Grammar = Grammar {
    valued: "-m --model -p --prompt -i --prompt-interactive -r --resume --session-id --session-file -o \
             --output-format --approval-mode -w --worktree --policy --admin-policy -e --extensions --allowed-tools \
             --allowed-mcp-server-names --include-directories",
    variadic: "",
};
const RESUMING: &str = "-r --resume --session-file";

pub fn prepare(head: &[String], arguments: &[String], restart: &Restart<'_>) -> anyhow::Result<Prepared> {
    let mut line = Line::parse(head, arguments, &GRAMMAR);
    let is_interactive = restart.input == Input::Person && !line.has("-p --prompt");
    let query = Some(std::mem::take(&mut line.operands).join(" ")).filter(|query| !query.is_empty());
    let prompt = line.take("-p --prompt -i --prompt-interactive").or(query);
    if restart.without.is_some() {
        if line.has(RESUMING) {
            restart.ensure_task(prompt.is_some(), is_interactive)?;
        }
        line.take(RESUMING);
        line.take("--session-id");
    }
    let policy = Some((restart.brief_file.with_file_name("gemini-policy.toml"), denials(restart)));
    let policy = policy.filter(|(_, rules)| !rules.is_empty());
    if let Some((file, _)) = &policy {
        line.add("--admin-policy", [file.display().to_string()]);
    }
    if restart.without == Some(&Without::Mcp) {
        line.take("--allowed-mcp-server-names");
        line.add("--allowed-mcp-server-names", ["none".to_owned()]);
    }
    let takes_brief_on_stdin = !is_interactive && restart.input != Input::Unknown;
    let prompt = if takes_brief_on_stdin { prompt } else { Some(restart.with_path_of_brief(prompt.as_deref())) };
    if let Some(prompt) = prompt {
        line.add(if is_interactive { "--prompt-interactive" } else { "--prompt" }, [prompt]);
    }
    Ok(Prepared { file: policy, takes_brief_on_stdin, ..line.into() })
}

fn denials(restart: &Restart<'_>) -> String {
    let rule = |conditions: &[(&str, &str)]| {
        let conditions = conditions.iter().map(|(key, value)| format!("{key} = {}\n", toml::Value::from(*value)));
        format!("[[rule]]\n{}decision = \"deny\"\npriority = 999\n\n", conditions.collect::<String>())
    };
    let images = format!(r#"\.({})""#, IMAGE_EXTENSIONS.join("|"));
    let readers = ["read_file", "read_many_files"].into_iter().filter(|_| restart.drops_images());
    let denied = restart.denied_tools().iter().map(|ToolRef { server, tool }| match server == Call::BUILTIN_SERVER {
        true => rule(&[("toolName", tool)]),
        false => rule(&[("mcpName", server), ("toolName", tool)]),
    });
    readers.map(|tool| rule(&[("toolName", tool), ("argsPattern", &images)])).chain(denied).collect()
}
