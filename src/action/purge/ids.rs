//! What tenant ids look like, for telling one apart from the text around it.

/// Characters that separate the fields of a key or path. An id is taken to contain one only if a known tenant has that
/// id.
pub const SEPARATORS: [char; 5] = [':', '/', '\\', '|', '#'];

/// Endings that make `acme.json` a file of acme, where `acme.com` may be another tenant.
const EXTENSIONS: [&str; 46] = [
    "bak", "bin", "bz2", "cache", "cbor", "csv", "dat", "db", "docx", "faiss", "gif", "gz", "html", "idx", "index",
    "ini", "jpeg", "jpg", "json", "jsonl", "lock", "log", "md", "msgpack", "ndjson", "npy", "npz", "old", "parquet",
    "pdf", "pickle", "pkl", "png", "sqlite", "sqlite3", "svg", "tar", "tmp", "toml", "tsv", "txt", "webp", "xml",
    "yaml", "yml", "zst",
];

/// Whether the text is only file extensions, such as `.json` or `.tar.gz`.
pub fn is_extensions(text: &str) -> bool {
    let is_known = |ending: &str| EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(ending));
    text.strip_prefix('.').is_some_and(|endings| endings.split('.').all(is_known))
}

/// Whether the text is a UUID or a hash, which no word equals by chance.
pub fn is_opaque(text: &str) -> bool {
    text.len() >= 8
        && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
        && text.contains(|c: char| c.is_ascii_digit())
        && (text.len() >= 32 || text.contains(|c: char| c.is_ascii_alphabetic()))
}
