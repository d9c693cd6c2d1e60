//! The source keeps to what the architecture page says.

mod paths;

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

/// Each file of a module, with the paths that it names outside its unit tests.
fn sources(module: &str) -> impl Iterator<Item = (PathBuf, Vec<String>)> + use<> {
    let root = Path::new(PROJECT).join("src");
    let files = WalkDir::new(root.join(module)).into_iter().map(|entry| entry.unwrap().into_path());
    let is_source = |file: &PathBuf| file.extension().is_some_and(|end| end == "rs") && !file.ends_with("scenarios.rs");
    files.filter(is_source).map(move |file| {
        let name = file.strip_prefix(&root).unwrap().with_extension("");
        let module = name.iter().map(|part| part.to_str().unwrap()).filter(|part| *part != "mod");
        let paths = paths::named_in(&fs::read_to_string(&file).unwrap(), &module.collect::<Vec<_>>());
        (file, paths)
    })
}

/// The crate's root counts as above everything, since a glob or an alias of it reaches every module.
fn points_up(path: &str, allowed: &[&str]) -> bool {
    let mut parts = path.split("::");
    parts.next() == Some("crate") && parts.next().is_none_or(|module| !allowed.contains(&module))
}

fn is_impure(path: &str) -> bool {
    let parts: Vec<&str> = path.split("::").collect();
    matches!(parts[..], ["std"] | ["std", "*" | "fs" | "env" | "process", ..] | ["tokio", ..] | [_, .., "now"])
}

#[test]
fn imports_point_down_the_list_of_modules() {
    let page = fs::read_to_string(Path::new(PROJECT).join("docs/architecture.md")).unwrap();
    let modules: Vec<&str> = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    for entry in fs::read_dir(Path::new(PROJECT).join("src")).unwrap() {
        let name = entry.unwrap().file_name();
        assert!(modules.iter().chain(&["lib.rs", "main.rs"]).any(|known| name == *known), "the page lacks {name:?}");
    }
    for (index, module) in modules.iter().enumerate() {
        for (file, paths) in sources(module) {
            assert_eq!(paths.iter().find(|path| points_up(path, &modules[index..])), None, "{}", file.display());
        }
    }
}

#[test]
fn the_core_touches_no_file_clock_or_runtime() {
    for (file, paths) in sources("domain").chain(sources("wire")) {
        assert_eq!(paths.iter().find(|path| is_impure(path)), None, "{}", file.display());
    }
}

#[test]
fn no_form_of_import_escapes_the_check() {
    let is_caught = |source: &&str| {
        paths::named_in(source, &["store", "files"]).iter().any(|path| points_up(path, &["store", "domain"]))
    };
    let upward = [
        "use crate::cli::output;",
        "use crate::cli as top;",
        "use crate::{domain::id, cli};",
        "use crate::{domain::{id, time}, {cli::output}};",
        "use {std::fmt, crate::cli};",
        "use crate :: /* far */ r#cli;",
        "use super::super::cli;",
        "use self::super::super::cli;",
        "use super::{layout, super::cli};",
        "mod inner { use super::super::super::cli; }",
        "use crate::*;",
        "use crate as root;",
        "use crate::{self as root};",
        "use super::super as root;",
        "extern crate self as root;",
        "fn f() { println!(\"{}\", crate::main()); }",
        "macro_rules! m { () => { $crate::cli::main() } }",
        "struct S { #[serde(default = \"crate::cli::none\")] field: u8 }",
        "#[path = \"../cli/output.rs\"] mod output;",
        "include!(\"../cli/output.rs\");",
        "#[cfg(test)] mod tests {} use crate::cli;",
    ];
    assert_eq!(upward.into_iter().find(|source| !is_caught(source)), None);
    let sound = [
        "use crate::{domain::id, store::{self, cli}};",
        "use super::{cli, super::domain};",
        "mod inner { use super::super::cli; }",
        "pub(crate) fn f() {} pub(super) fn g() {} // crate::cli",
        "#[cfg(test)] mod tests { use crate::cli; }",
    ];
    assert_eq!(sound.into_iter().find(is_caught), None);
    assert!(paths::named_in("use std::{fmt, fs::File};", &["wire"]).iter().any(|path| is_impure(path)));
}
