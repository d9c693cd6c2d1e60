//! A crate's files, found by following `mod` from its root, and which of them use each other.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};

use super::paths;

type Segments = Vec<String>;

#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    /// Its path in the crate, without `crate`.
    name: Segments,
    /// What each name that it imports or re-exports stands for.
    imports: BTreeMap<String, Segments>,
    /// The paths of its private imports. A trait is used without being named again.
    used_by_import: Vec<Segments>,
    /// Its source, without its `mod` and `use` items.
    body: TokenStream,
}

/// Every module that is compiled on some platform.
pub fn load(root: &Path) -> Vec<Module> {
    let mut modules = Vec::new();
    let mut unread = vec![(root.to_owned(), Segments::new())];
    while let Some((file, name)) = unread.pop() {
        let tokens: Vec<TokenTree> =
            fs::read_to_string(&file).unwrap().parse::<TokenStream>().unwrap().into_iter().collect();
        let mut module = Module { file, name, ..Module::default() };
        // `hosts! { NAME::Type, .. }` declares each NAME.
        for window in tokens.windows(3) {
            if let [name, bang, TokenTree::Group(list)] = window
                && is(name, "hosts")
                && is(bang, "!")
            {
                for (child, _) in list.stream().to_string().split(',').filter_map(|entry| entry.split_once(':')) {
                    let name = [&module.name[..], &[child.trim().to_owned()]].concat();
                    unread.extend(module.files_of(child.trim(), &[]).into_iter().map(|file| (file, name.clone())));
                }
            }
        }
        for item in tokens.split_inclusive(|token| is(token, ";")) {
            // A chunk ends with a `;`, but may begin with whole functions.
            let start = item.windows(2).position(|pair| is(&pair[0], "use") && !is(&pair[1], "<"));
            if let Some(start) = start {
                module.body.extend(item[..start].iter().cloned());
                let is_public = item[..start].iter().rev().take(2).any(|token| is(token, "pub"));
                module.import(&item[start + 1..], Segments::new(), is_public);
            } else if let [before @ .., keyword, child, _] = item
                && is(keyword, "mod")
                && is(&item[item.len() - 1], ";")
            {
                let name = [&module.name[..], &[child.to_string()]].concat();
                unread.extend(module.files_of(&child.to_string(), before).into_iter().map(|file| (file, name.clone())));
                module.body.extend(before.iter().cloned());
            } else {
                module.body.extend(item.iter().cloned());
            }
        }
        modules.push(module);
    }
    modules
}

fn is(token: &TokenTree, text: &str) -> bool {
    matches!(token, TokenTree::Ident(_) | TokenTree::Punct(_)) && token.to_string() == text
}

impl Module {
    /// The files of `mod child;`: those that its `path` attributes name, or else the usual one.
    fn files_of(&self, child: &str, before: &[TokenTree]) -> Vec<PathBuf> {
        let attributes = before.windows(2).filter(|pair| is(&pair[0], "#")).map(|pair| pair[1].to_string());
        let path = |text: String| Some(self.file.with_file_name(text.split_once("path = \"")?.1.split('"').next()?));
        let named: Vec<PathBuf> = attributes.filter_map(path).collect();
        if !named.is_empty() {
            return named;
        }
        let owns_folder = self.name.is_empty() || self.file.ends_with("mod.rs");
        let stem = if owns_folder { self.file.with_file_name(child) } else { self.file.with_extension("").join(child) };
        [stem.with_extension("rs"), stem.join("mod.rs")].into_iter().filter(|file| file.exists()).collect()
    }

    /// Reads one tree of a `use` item. A glob hides which items are used, so even a public one counts as a use.
    fn import(&mut self, tokens: &[TokenTree], mut path: Segments, is_public: bool) {
        let mut alias = None;
        for (at, token) in tokens.iter().enumerate() {
            match token {
                TokenTree::Group(group) => {
                    let inner: Vec<TokenTree> = group.stream().into_iter().collect();
                    for branch in inner.split(|token| is(token, ",")).filter(|branch| !branch.is_empty()) {
                        self.import(branch, path.clone(), is_public);
                    }
                    return;
                }
                _ if is(token, "as") => {
                    alias = Some(tokens[at + 1].to_string());
                    break;
                }
                _ if is(token, "*") => path.push("*".to_owned()),
                TokenTree::Ident(word) if word != "self" || path.is_empty() => path.push(word.to_string()),
                _ => {}
            }
        }
        let name = alias.unwrap_or_else(|| path.last().unwrap().clone());
        if !is_public || name == "*" {
            self.used_by_import.push(path.clone());
        }
        if name != "*" {
            self.imports.insert(name, path);
        }
    }
}

/// The module that defines what `path` names when it is written in `from`. Anything that is not found counts as
/// `from`'s own, as a local variable or another crate's item does.
fn definer<'a>(modules: &'a [Module], from: &'a Module, path: &[String]) -> &'a Module {
    let named = |name: &[String]| modules.iter().find(|module| module.name == name);
    let Some((first, rest)) = path.split_first() else { return from };
    let inner = match first.as_str() {
        "crate" => named(&[]),
        "self" => Some(from),
        "super" => from.name.split_last().and_then(|(_, parent)| named(parent)),
        // At the end of a path, the name is an item's, even if a module has it too.
        _ if rest.is_empty() => None,
        _ => named(&[&from.name[..], &path[..1]].concat()),
    };
    match (inner, from.imports.get(first)) {
        (Some(inner), _) => definer(modules, inner, rest),
        // A variable may have the name of an imported module.
        (None, Some(target)) if rest.is_empty() && is_module(modules, from, target) => from,
        // `use anyhow::anyhow` would otherwise lead to itself.
        (None, Some(target)) if target[0] != *first || rest.is_empty() && target.len() > 1 => {
            definer(modules, from, &[target, rest].concat())
        }
        _ => from,
    }
}

fn is_module(modules: &[Module], from: &Module, path: &[String]) -> bool {
    let inside = |path: &[String]| definer(modules, from, &[path, &["*".to_owned()]].concat());
    let (last, parent) = path.split_last().unwrap();
    inside(path).name.last() == Some(last) && inside(path).file != inside(parent).file
}

/// The files whose items this module uses. Re-exporting an item is no use of it.
fn used_files<'a>(modules: &'a [Module], module: &'a Module) -> BTreeSet<&'a Path> {
    let name: Vec<&str> = module.name.iter().map(String::as_str).collect();
    let segments = |path: String| path.split("::").map(str::to_owned).collect::<Segments>();
    let named: BTreeSet<Segments> =
        paths::named_in(&module.body.to_string(), &name).into_iter().map(segments).collect();
    let imported = module.used_by_import.iter().filter(|path| !is_module(modules, module, path));
    let items = named.iter().chain(imported).filter(|path| **path != ["crate"]);
    items.map(|path| definer(modules, module, path).file.as_path()).filter(|file| *file != module.file).collect()
}

/// Each largest set of files that all use each other, directly or not.
pub fn cycles(modules: &[Module]) -> BTreeSet<BTreeSet<&Path>> {
    let uses: BTreeMap<&Path, _> = modules.iter().map(|module| (&*module.file, used_files(modules, module))).collect();
    let reachable = |start| {
        let (mut seen, mut next) = (BTreeSet::<&Path>::new(), vec![start]);
        while let Some(file) = next.pop() {
            next.extend(uses[file].iter().copied().filter(|used| seen.insert(*used)));
        }
        (start, seen)
    };
    let reach: BTreeMap<&Path, BTreeSet<&Path>> = uses.keys().copied().map(reachable).collect();
    let cycle = |file| reach[file].iter().copied().filter(|other| reach[other].contains(file)).collect::<BTreeSet<_>>();
    uses.keys().copied().map(cycle).filter(|files| !files.is_empty()).collect()
}
