//! A host's command line as options and operands, so that options can be added and removed without changing what the
//! rest means.

/// Which options take values. Any other is taken for a switch.
pub struct Grammar {
    /// Options that take one value, which may be absent.
    pub valued: &'static str,
    /// Options that take every word up to the next option.
    pub variadic: &'static str,
}

pub struct Flag {
    pub name: String,
    pub values: Vec<String>,
    /// How many operands came before it, which tells whose option it is where there are subcommands.
    pub position: usize,
    /// The option and its values, as they were written.
    pub words: Vec<String>,
}

#[derive(Default)]
pub struct Line {
    /// The launchers and the program.
    pub head: Vec<String>,
    pub flags: Vec<Flag>,
    pub operands: Vec<String>,
}

/// Whether `name` is in the space-separated list `names`.
pub fn is_among(name: &str, names: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

fn is_option(word: &str) -> bool {
    let name = word.split('=').next().unwrap_or_default();
    name.len() > 1 && name.starts_with('-') && !name.contains(char::is_whitespace)
}

impl Line {
    pub fn parse(head: &[String], arguments: &[String], grammar: &Grammar) -> Line {
        let mut line = Line { head: head.to_vec(), ..Line::default() };
        let mut rest: std::collections::VecDeque<String> = arguments.iter().cloned().collect();
        let takes_value = |name: &str| is_among(name, grammar.valued) || is_among(name, grammar.variadic);
        while let Some(mut word) = rest.pop_front() {
            if word == "--" {
                line.operands.extend(rest.drain(..));
                continue;
            }
            if !is_option(&word) {
                line.operands.push(word);
                continue;
            }
            let (name, attached) = match (word.split_once('='), word.split_at_checked(2)) {
                (Some((name, value)), _) if word.starts_with("--") => (name.to_owned(), Some(value.to_owned())),
                (_, Some((name, tail))) if name != "--" && !tail.is_empty() => (name.to_owned(), Some(tail.to_owned())),
                _ => (word.clone(), None),
            };
            let mut values = Vec::new();
            let mut following = Vec::new();
            match attached {
                Some(value) if name.starts_with("--") => values.push(value),
                Some(value) if takes_value(&name) => values.push(value.strip_prefix('=').unwrap_or(&value).to_owned()),
                // Short switches written together.
                Some(others) => {
                    rest.push_front(format!("-{others}"));
                    word.clone_from(&name);
                }
                None => {
                    let most = if is_among(&name, grammar.variadic) { usize::MAX } else { takes_value(&name).into() };
                    let count = rest.iter().take(most).take_while(|word| !is_option(word)).count();
                    following.extend(rest.drain(..count));
                    values.clone_from(&following);
                }
            }
            line.flags.push(Flag {
                name,
                values,
                position: line.operands.len(),
                words: [vec![word], following].concat(),
            });
        }
        line
    }

    pub fn has(&self, names: &str) -> bool {
        self.flags.iter().any(|flag| is_among(&flag.name, names))
    }

    pub fn values<'a>(&'a self, names: &'a str) -> impl Iterator<Item = &'a String> {
        self.flags.iter().filter(move |flag| is_among(&flag.name, names)).flat_map(|flag| &flag.values)
    }

    /// Removes these options, and returns the last value among them.
    pub fn take(&mut self, names: &str) -> Option<String> {
        self.flags.extract_if(.., |flag| is_among(&flag.name, names)).flat_map(|flag| flag.values).last()
    }

    pub fn add(&mut self, name: &str, values: impl IntoIterator<Item = String>) {
        let values: Vec<String> = values.into_iter().collect();
        let words = match values.as_slice() {
            [value] if value.starts_with('-') => vec![format!("{name}={value}")],
            _ => [vec![name.to_owned()], values.clone()].concat(),
        };
        self.flags.push(Flag { name: name.to_owned(), values, position: usize::MAX, words });
    }

    /// The command line. Operands go last, after `--`, so that no variadic option takes them for its values.
    pub fn into_words(self) -> Vec<String> {
        let separator = (!self.operands.is_empty()).then(|| "--".to_owned());
        let flags = self.flags.into_iter().flat_map(|flag| flag.words);
        self.head.into_iter().chain(flags).chain(separator).chain(self.operands).collect()
    }
}
