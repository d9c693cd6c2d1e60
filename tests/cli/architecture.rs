//! The source and the manual keep to what the architecture page says.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::support::Sandbox;

fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Each file of a module, without its unit tests.
fn sources(module: &str) -> impl Iterator<Item = (PathBuf, String)> + use<> {
    let paths = WalkDir::new(project().join("src").join(module)).into_iter().map(|entry| entry.unwrap().into_path());
    let is_source = |path: &PathBuf| path.extension().is_some_and(|end| end == "rs") && !path.ends_with("scenarios.rs");
    paths.filter(is_source).map(|path| {
        let text = fs::read_to_string(&path).unwrap();
        (path, text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned())
    })
}

#[test]
fn imports_point_down_the_list_of_modules() {
    let page = fs::read_to_string(project().join("docs/architecture.md")).unwrap();
    let modules: Vec<&str> = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    for folder in fs::read_dir(project().join("src")).unwrap().flatten().filter(|entry| entry.path().is_dir()) {
        assert!(modules.iter().any(|module| folder.file_name() == *module), "the page lacks {folder:?}");
    }
    for (index, module) in modules.iter().enumerate() {
        for (path, text) in sources(module) {
            let upward = modules[..index].iter().find(|above| {
                text.contains(&format!("crate::{above}::")) || text.contains(&format!("crate::{above};"))
            });
            assert_eq!(upward, None, "{} imports from above", path.display());
        }
    }
}

#[test]
fn the_core_touches_no_file_clock_or_runtime() {
    for (path, text) in sources("domain").chain(sources("wire")) {
        let impure =
            ["std::fs", "std::env", "std::process", "::now()", "tokio::"].into_iter().find(|name| text.contains(name));
        assert_eq!(impure, None, "{}", path.display());
    }
}

#[test]
fn every_config_in_the_manual_loads() {
    let sandbox = Sandbox::new();
    for page in fs::read_dir(project().join("docs"))
        .unwrap()
        .flatten()
        .filter(|page| page.path().extension().is_some_and(|end| end == "md"))
    {
        let text = fs::read_to_string(page.path()).unwrap();
        // A block that is not mcpops's config names its own file after the language.
        for example in text.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            sandbox.config(example);
            let loaded = sandbox.run(&["sessions"]);
            assert_eq!(loaded.status, 0, "{}: {}", page.path().display(), loaded.stderr);
        }
    }
}
