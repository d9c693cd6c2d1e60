//! The manual keeps to the product, and to itself.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use walkdir::WalkDir;

use crate::support::Sandbox;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

fn files(below: &str) -> impl Iterator<Item = (PathBuf, String)> + use<> {
    let paths = WalkDir::new(Path::new(PROJECT).join(below)).into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter_map(|path| Some((path.clone(), fs::read_to_string(path).ok()?)))
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    files("README.md").chain(files("docs")).filter(|(path, _)| path.extension().is_some_and(|end| end == "md"))
}

fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

fn without_code_blocks(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

/// As GitHub makes them from the headings.
fn anchors(page: &str) -> Vec<String> {
    let is_dropped = |c: char| !c.is_alphanumeric() && !"-_".contains(c);
    let anchor = |heading: &String| heading.to_lowercase().replace(' ', "-").replace(is_dropped, "");
    captures(r"(?m)^#+ (.*)", &without_code_blocks(page)).iter().map(anchor).collect()
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let (mut broken, mut checked) = (Vec::new(), 0);
    for (page, text) in pages() {
        for link in captures(r"\]\(([^):]+)\)", &without_code_blocks(&text)) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name("").join(file) };
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).iter().any(|known| known == anchor);
            if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", page.display()));
            }
            checked += 1;
        }
    }
    assert!(broken.is_empty() && checked > 0, "{broken:#?}");
}

/// The files that a page links to.
fn linked_from(page: &Path) -> Vec<PathBuf> {
    let links = captures(r"\]\(([^):#]+)[#)]", &without_code_blocks(&fs::read_to_string(page).unwrap()));
    links.iter().filter_map(|link| page.with_file_name("").join(link).canonicalize().ok()).collect()
}

#[test]
fn every_page_is_in_an_index_and_every_picture_is_shown() {
    let indexes = ["README.md", "docs/reference/README.md"].map(|index| Path::new(PROJECT).join(index));
    let indexed = Vec::from_iter(indexes.iter().flat_map(|index| linked_from(index)));
    let shown = Vec::from_iter(pages().flat_map(|(page, _)| linked_from(&page)));
    for (file, _) in files("docs") {
        let links = if file.extension().is_some_and(|end| end == "md") { &indexed } else { &shown };
        assert!(links.contains(&file.canonicalize().unwrap()), "{file:?}");
    }
}

#[test]
fn every_file_that_is_named_exists() {
    let named_in_pages = pages().map(|file| (file, r"`((?:src|tests|fixtures|data|deploy|scripts|\.ci)/[\w./@-]*)`"));
    let others = ["src", "data", "deploy"].into_iter().flat_map(files).map(|file| (file, r"\b(docs/[\w/-]+\.md)"));
    for ((path, text), pattern) in named_in_pages.chain(others) {
        for name in captures(pattern, &text).iter().filter(|name| !name.contains("NAME")) {
            assert!(Path::new(PROJECT).join(name).exists(), "{} names {name}", path.display());
        }
    }
}

#[test]
fn every_config_loads() {
    let sandbox = Sandbox::new();
    for (page, text) in pages() {
        // A block that is not mcpops's config names its own file after the language.
        for example in text.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            sandbox.config(example);
            let loaded = sandbox.run(&["sessions"]);
            assert_eq!(loaded.status, 0, "{}: {}", page.display(), loaded.stderr);
        }
    }
}
