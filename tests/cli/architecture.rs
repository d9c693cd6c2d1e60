//! The source keeps to what the architecture page says.

mod modules;
mod paths;

use std::collections::BTreeSet;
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
fn imports_point_down_the_layers_of_the_domain() {
    let layers = ["view", "engine", "guard", "state", "verdict", "event"];
    for (file, paths) in sources("domain") {
        let layer = file.strip_prefix(Path::new(PROJECT).join("src/domain")).unwrap().iter().next().unwrap();
        let layer = layer.to_str().unwrap().trim_end_matches(".rs");
        // The value types, such as `id` and `time`, lie below every layer.
        let above = &layers[..layers.iter().position(|known| *known == layer).unwrap_or(layers.len())];
        let is_upward = |path: &&String| {
            let parts: Vec<&str> = path.split("::").collect();
            matches!(parts[..], ["crate", "domain"] | ["crate", "domain", "*"])
                || matches!(parts[..], ["crate", "domain", used, ..] if above.contains(&used))
        };
        assert_eq!(paths.iter().find(is_upward), None, "{}", file.display());
    }
}

/// The import cycles that span folders or lie in `domain`, each as one line of file names.
fn forbidden_cycles(src: &Path) -> Vec<String> {
    let modules = modules::load(&src.join("lib.rs"));
    let is_forbidden = |files: &BTreeSet<&Path>| {
        let folders: BTreeSet<_> = files.iter().map(|file| file.parent()).collect();
        folders.len() > 1 || files.iter().any(|file| file.starts_with(src.join("domain")))
    };
    let name = |file: &Path| file.strip_prefix(src).unwrap().display().to_string();
    let line = |files: BTreeSet<&Path>| files.into_iter().map(name).collect::<Vec<_>>().join(" ");
    modules::cycles(&modules).into_iter().filter(is_forbidden).map(line).collect()
}

/// The source files in a folder that no `mod` item leads to from these roots.
fn uncompiled(folder: &Path, roots: &[&str]) -> Vec<PathBuf> {
    let modules = roots.iter().flat_map(|root| modules::load(&folder.join(root)));
    let compiled: BTreeSet<PathBuf> = modules.map(|module| module.file).collect();
    let files = WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    files.filter(|file| file.extension().is_some_and(|end| end == "rs") && !compiled.contains(file)).collect()
}

#[test]
fn no_import_cycle_spans_folders_or_lies_in_the_domain() {
    let cycles = forbidden_cycles(&Path::new(PROJECT).join("src"));
    assert!(cycles.is_empty(), "{cycles:#?}");
}

#[test]
fn every_source_file_is_compiled() {
    for (folder, roots) in [("src", &["lib.rs", "main.rs"][..]), ("tests/cli", &["main.rs"])] {
        let files = uncompiled(&Path::new(PROJECT).join(folder), roots);
        assert!(files.is_empty(), "no `mod` item declares {files:?}");
    }
}

#[test]
fn the_checks_find_a_planted_cycle_and_a_stray_file() {
    let folder = tempfile::tempdir().unwrap();
    let src = folder.path();
    let write = |name: &str, text: &str| {
        fs::create_dir_all(src.join(name).parent().unwrap()).unwrap();
        fs::write(src.join(name), text).unwrap();
    };
    write("lib.rs", "mod a; mod b; mod domain;");
    write("a/mod.rs", "mod x; mod y; pub use self::{x::X as Alias, y::Y};");
    write("a/x.rs", "use crate::b::B; pub struct X(B);");
    write("a/y.rs", "pub struct Y;");
    write("domain/mod.rs", "mod p; #[cfg_attr(unix, path = \"unix.rs\")] mod q; // mod stray;");
    write("domain/p.rs", "use super::q::Q;");
    write("domain/unix.rs", "");
    write("domain/stray.rs", "");
    let cycles_with = |b: &str| {
        write("b.rs", b);
        forbidden_cycles(src)
    };
    for cyclic in [
        "use crate::a::Alias;",
        "use super::a::{self, x::X};",
        "use crate::a as other; fn f() -> impl Sized + use<> { other::Alias::new() }",
        "fn f() { use crate::a::x::X; }",
        "use crate::a::x::*;",
    ] {
        assert_eq!(cycles_with(cyclic), ["a/x.rs b.rs"], "{cyclic}");
    }
    for sound in [
        "use anyhow::anyhow; use crate::a::Y;",
        "use crate::a::{self, x}; fn f(x: a::Y) {}",
        "pub use crate::a::Alias;",
        "#[cfg(test)] mod tests { use crate::a::Alias; }",
    ] {
        assert_eq!(cycles_with(sound), [""; 0], "{sound}");
    }
    write("domain/unix.rs", "use super::p::P;");
    assert_eq!(forbidden_cycles(src), ["domain/p.rs domain/unix.rs"]);
    assert_eq!(uncompiled(src, &["lib.rs"]), [src.join("domain/stray.rs")]);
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
