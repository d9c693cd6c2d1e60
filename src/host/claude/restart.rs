//! Claude Code's flags for a restart.

use anyhow::Context as _;

use crate::config::bounded::read_settings;
use crate::domain::event::{Call, ToolRef, Without};
use crate::host::restart::line::{Grammar, Line};
use crate::host::restart::{IMAGE_EXTENSIONS, Prepared, Restart};
use crate::store::launch::JOINED_BRIEF;

pub const GRAMMAR: Grammar = Grammar {
    valued: "--agent --agents --append-system-prompt --append-system-prompt-file --autocompact --cloud -d --debug \
             --debug-file --effort --environment --fallback-model --from-pr --input-format --json-schema \
             --max-budget-usd --max-thinking-tokens --max-turns --model -n --name --output-format --permission-mode \
             --permission-prompt-tool --permission-prompts --plugin-dir --plugin-url --prompt-suggestions \
             --remote-control --remote-control-session-name-prefix -r --resume --resume-session-at --session-id \
             --setting-sources --settings --system-prompt --system-prompt-file --system-prompt-snapshot --teleport \
             -w --worktree",
    variadic: "--add-dir --allowedTools --allowed-tools --betas --disallowedTools --disallowed-tools --file \
               --mcp-config --tools",
};
const RESUMING: &str = "-c --continue -r --resume --resume-session-at --fork-session --from-pr --teleport";

pub fn prepare(head: &[String], arguments: &[String], restart: &Restart<'_>) -> anyhow::Result<Prepared> {
    let mut line = Line::parse(head, arguments, &GRAMMAR);
    if restart.without.is_some() {
        if line.has(RESUMING) {
            restart.ensure_task(!line.operands.is_empty(), !line.has("-p --print"))?;
        }
        line.take(RESUMING);
        line.take("--session-id");
        let images = IMAGE_EXTENSIONS.iter().filter(|_| restart.drops_images());
        let images = images.map(|extension| format!("Read(//**/*.{extension})"));
        let denied: Vec<String> = restart.denied_tools().iter().map(tool_name).chain(images).collect();
        if !denied.is_empty() {
            line.add("--disallowedTools", denied);
        }
    }
    if restart.without == Some(&Without::Mcp) {
        line.take("--mcp-config --strict-mcp-config --permission-prompt-tool");
        line.add("--strict-mcp-config", []);
    }

    // Claude Code accepts only one of these two options, and only once.
    let read = |file: String| {
        read_settings(&restart.directory.join(&file))
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .with_context(|| format!("cannot read its instructions, {file}"))
    };
    let from_file = line.take("--append-system-prompt-file").map(read).transpose()?;
    let join = |own| (restart.brief_file.with_file_name(JOINED_BRIEF), format!("{own}\n\n{}", restart.brief));
    let file = line.take("--append-system-prompt").or(from_file).map(join);
    let path = file.as_ref().map_or(restart.brief_file, |(path, _)| path);
    line.add("--append-system-prompt-file", [path.display().to_string()]);
    Ok(Prepared { file, ..line.into() })
}

fn tool_name(ToolRef { server, tool }: &ToolRef) -> String {
    if server == Call::BUILTIN_SERVER {
        return tool.to_string();
    }
    format!("mcp__{server}__{tool}").replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}
