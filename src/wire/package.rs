//! The package that a server's command line fetches and runs.

#[derive(Debug, PartialEq)]
pub struct Package {
    /// The program that fetches it, such as `npx`.
    pub runner: String,
    pub name: String,
    /// The exact version. Absent for a tag or a range, which may later stand for other code.
    pub version: Option<String>,
}

const RUNNERS: [&[&str]; 8] = [
    &["npx"],
    &["bunx"],
    &["uvx"],
    &["npm", "exec"],
    &["pnpm", "dlx"],
    &["yarn", "dlx"],
    &["pipx", "run"],
    &["uv", "tool", "run"],
];
/// Runners' options whose value is the next word.
const OPTIONS_WITH_VALUE: [&str; 15] = [
    "-p",
    "--python",
    "--with",
    "-w",
    "--with-requirements",
    "--index",
    "--index-url",
    "--default-index",
    "--extra-index-url",
    "--registry",
    "--cache",
    "--directory",
    "--env-file",
    "--prefix",
    "--prerelease",
];

impl Package {
    pub fn of(command: &[impl AsRef<str>]) -> Option<Package> {
        let mut words: Vec<&str> = command.iter().map(AsRef::as_ref).collect();
        // The script of `sh -c` is read too, if it is a plain command.
        if let [_, "-c" | "-lc", script] = words[..] {
            words = script.split_whitespace().map(|word| word.trim_matches(['\'', '"'])).collect();
        }
        let (runner, rest) = (0..words.len()).find_map(|start| {
            let program = words[start].rsplit('/').next()?;
            let runner =
                RUNNERS.iter().find(|runner| runner[0] == program && words[start + 1..].starts_with(&runner[1..]))?;
            Some((runner.join(" "), &words[start + runner.len()..]))
        })?;
        let names_package = |option: &str| {
            matches!(option, "--package" | "--from" | "--spec") || option == "-p" && !runner.starts_with("uv")
        };
        let mut rest = rest.iter().copied();
        let spec = loop {
            match rest.next()? {
                option if names_package(option) => break rest.next()?,
                option if OPTIONS_WITH_VALUE.contains(&option) => _ = rest.next(),
                option if option.starts_with('-') => match option.split_once('=') {
                    Some((option, spec)) if names_package(option) => break spec,
                    _ => {}
                },
                spec => break spec,
            }
        };
        if spec.starts_with(['.', '/']) || spec.contains(':') {
            return None;
        }
        // The @ of a scope is no separator.
        let end = spec.char_indices().skip(1).find(|(_, c)| "@=<>~!".contains(*c)).map_or(spec.len(), |(at, _)| at);
        let version = spec[end..].strip_prefix("==").or_else(|| {
            spec[end..]
                .strip_prefix('@')
                .filter(|version| runner.starts_with("uv") || version.matches('.').count() >= 2)
        });
        let is_exact = |version: &&str| {
            version.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit()) && !version.ends_with(['*', 'x'])
        };
        Some(Package { runner, name: spec[..end].to_owned(), version: version.filter(is_exact).map(str::to_owned) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_exact_version_is_a_pin() {
        let cases = [
            ("npx -y @acme/style@0.5.1 --port 1", Some(("@acme/style", Some("0.5.1")))),
            ("env A=b /usr/bin/npx --package=style@0.5.1 serve", Some(("style", Some("0.5.1")))),
            ("npx -y @acme/style", Some(("@acme/style", None))),
            ("npx style@latest", Some(("style", None))),
            ("pnpm dlx style@^1.2.0", Some(("style", None))),
            ("npx style@1", Some(("style", None))),
            ("uvx -p 3.12 style==0.5", Some(("style", Some("0.5")))),
            ("uv tool run --from style@0.5.1 serve", Some(("style", Some("0.5.1")))),
            ("uvx style>=1", Some(("style", None))),
            ("npx ./server", None),
            ("node style@1.0.0.js", None),
        ];
        for (command, expected) in cases {
            let package = Package::of(&command.split(' ').collect::<Vec<_>>());
            assert_eq!(package.as_ref().map(|found| (&*found.name, found.version.as_deref())), expected, "{command}");
        }
    }
}
