//! Gemini CLI's flags for a restart. It has no option that adds instructions, so the brief follows the prompt.

use crate::domain::event::Without;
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
    let mut policy = None;
    if restart.without.is_some() {
        if line.has(RESUMING) {
            restart.ensure_task(prompt.is_some(), is_interactive)?;
        }
        line.take(RESUMING);
        line.take("--session-id");
        let file = restart.brief_file.with_file_name("gemini-policy.toml");
        line.add("--admin-policy", [file.display().to_string()]);
        policy = Some((file, denials(restart)));
    }
    if restart.without == Some(Without::Mcp) {
        line.take("--allowed-mcp-server-names");
        line.add("--allowed-mcp-server-names", ["none".to_owned()]);
    }
    line.add(if is_interactive { "--prompt-interactive" } else { "--prompt" }, [restart.with_brief(prompt.as_deref())]);
    Ok(Prepared { file: policy, ..line.into() })
}

fn denials(restart: &Restart<'_>) -> String {
    let rule = |conditions: [(&str, &str); 2]| {
        let conditions = conditions.map(|(key, value)| format!("{key} = {}\n", toml::Value::from(value))).concat();
        format!("[[rule]]\n{conditions}decision = \"deny\"\npriority = 999\n\n")
    };
    let images = format!(r#"\.({})""#, IMAGE_EXTENSIONS.join("|"));
    let own = ["read_file", "read_many_files"].map(|tool| rule([("toolName", tool), ("argsPattern", &images)]));
    let seen = restart.image_tools.iter().map(|seen| rule([("mcpName", &seen.server), ("toolName", &seen.tool)]));
    own.into_iter().chain(seen).collect()
}
