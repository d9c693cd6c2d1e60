//! The page of config keys, made from the example config.

use super::example::{Item, Note, Section, Setting, UNATTENDED, items};
use super::{markdown, paragraph, table};

const INTRODUCTION: &str = "This page lists every key of the config file with its default. `mcpops config --example` \
    prints the same as a file to edit. [Config](config.md) says where the file is, and how to write a path, a tool \
    pattern or a [secret](config.md#values). [Terms](terms.md) defines words such as session, job and tenant.";

pub fn page() -> String {
    let mut page = paragraph(INTRODUCTION);
    let mut rows = Vec::new();
    let mut current_section = Section::default();
    // The comments before the first heading explain the file's own layout.
    for item in items().into_iter().skip_while(|item| !matches!(item, Item::Heading { .. })) {
        let text = match item {
            Item::Setting(setting) => {
                rows.extend(row(&setting));
                continue;
            }
            // A second example of the same section goes on in the same table.
            Item::Section { section, comment, .. } if section == current_section && comment.is_empty() => continue,
            Item::Section { section, comment, .. } if section == current_section => paragraph(&markdown(&comment)),
            Item::Section { section, comment, .. } => {
                let kind = section.kind.map(|kind| format!(" with `kind = {kind}`")).unwrap_or_default();
                let heading = format!("### `{}`{kind}\n\n", section.header);
                current_section = section;
                if comment.is_empty() { heading } else { heading + &paragraph(&markdown(&comment)) }
            }
            Item::Heading { level, title } => format!("{} {title}\n\n", "#".repeat(level)),
            Item::Comment(comment) => paragraph(&markdown(&comment)),
        };
        page += &(keys(&std::mem::take(&mut rows)) + &text);
    }
    page + &keys(&rows)
}

fn keys(rows: &[Vec<String>]) -> String {
    let is_profile = rows.iter().any(|row| !row[2].is_empty());
    table(&["Key", if is_profile { "`unattended`" } else { "Default" }, "`interactive`", "Meaning"], rows)
}

/// `None` for a line that only completes an example.
fn row(setting: &Setting) -> Option<Vec<String>> {
    let Setting { key, value, .. } = setting;
    let example = format!(" Example: `{value}`");
    let (default, interactive, example) = match setting.note? {
        Note::Default { interactive } => (format!("`{value}`"), interactive, ""),
        Note::DefaultIs(words) | Note::Required(words) => (markdown(words), None, example.as_str()),
    };
    let interactive = match interactive {
        Some(value) => format!("`{value}`"),
        None if setting.header == UNATTENDED => "the same".to_owned(),
        None => String::new(),
    };
    Some(vec![format!("`{key}`"), default, interactive, markdown(&setting.comment) + example])
}
