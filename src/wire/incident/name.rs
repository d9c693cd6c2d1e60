//! What a file's name says: its format, and whether it is a rotated copy or no incident file at all.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Markdown,
    Text,
    Json,
    JsonLines,
    Yaml,
    Table,
    /// A spreadsheet workbook. It is recognised only so that it can be refused with advice.
    Workbook,
}

#[derive(Debug)]
pub struct Name {
    pub format: Format,
    pub stem: String,
    /// The name before rotation: `x.jsonl` for both `x.jsonl.1` and `x.jsonl-20260302.gz`.
    pub unrotated: String,
    pub is_gzipped: bool,
}

impl Name {
    /// `None` for other kinds of file, which include backups such as `x.md~` and `x.json.tmp`.
    pub fn parse(name: &str) -> Option<Name> {
        let unzipped = name.strip_suffix(".gz");
        let unrotated = unzipped.unwrap_or(name).trim_end_matches(|c: char| c.is_ascii_digit() || ".-_".contains(c));
        let (stem, extension) = unrotated.rsplit_once('.')?;
        let format = match extension.to_ascii_lowercase().as_str() {
            "md" | "markdown" => Format::Markdown,
            "txt" | "text" | "log" => Format::Text,
            "json" => Format::Json,
            "jsonl" | "ndjson" => Format::JsonLines,
            "yaml" | "yml" => Format::Yaml,
            "csv" | "tsv" => Format::Table,
            "xlsx" | "xls" | "ods" => Format::Workbook,
            _ => return None,
        };
        let is_other = stem.ends_with(".tmp") || ["readme", "template"].contains(&stem.to_lowercase().as_str());
        let (stem, unrotated) = (stem.to_owned(), unrotated.to_owned());
        (!is_other).then_some(Name { format, stem, unrotated, is_gzipped: unzipped.is_some() })
    }

    /// Hidden files and folders, and the lock and autosave files of editors.
    pub fn is_hidden(name: &std::ffi::OsStr) -> bool {
        matches!(name.as_encoded_bytes(), [b'.', ..] | [b'~', b'$', ..] | [b'#', .., b'#'] | b"__MACOSX")
    }
}
