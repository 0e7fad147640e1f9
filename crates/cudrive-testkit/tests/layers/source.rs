//! What each module of a crate refers to, found from its tokens.
//!
//! Paths are followed through re-exports. A method of an inherent `impl` counts as being in the module
//! of that `impl`. With no types to go by, a call is known by its receiver: `self`, or a variable, field
//! or getter that is named after a type that the module has imported.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// From the crate's root.
pub type ItemPath = Vec<String>;

pub struct Reference {
    pub module: ItemPath,
    pub line: usize,
    /// What it may mean. Only a method can have several.
    pub targets: Vec<ItemPath>,
}

/// A type's name in lower case with no underscores, and a method's name.
type Method = (String, String);

#[derive(Default)]
pub struct Crate {
    pub modules: BTreeSet<ItemPath>,
    /// A module and a line, and a path as it is written there.
    paths: Vec<(ItemPath, usize, Vec<String>)>,
    calls: Vec<(ItemPath, usize, Method)>,
    /// What each `use` brings into its module, as it is written there.
    imports: HashMap<ItemPath, Vec<String>>,
    /// The types that each module defines or imports: as [`Method`] has their names, and as they are.
    types: HashMap<ItemPath, String>,
    methods: Vec<(ItemPath, Method)>,
}

fn text(token: Option<&TokenTree>) -> String {
    match token {
        Some(TokenTree::Ident(name)) => name.to_string(),
        Some(TokenTree::Punct(mark)) => mark.to_string(),
        _ => String::new(),
    }
}

fn group(token: Option<&TokenTree>, delimiter: Delimiter) -> Option<TokenStream> {
    let Some(TokenTree::Group(group)) = token else { return None };
    (group.delimiter() == delimiter).then(|| group.stream())
}

fn child(module: &[String], name: &str) -> ItemPath {
    [module, &[name.into()]].concat()
}

fn normal(name: &str) -> String {
    name.replace('_', "").to_lowercase()
}

/// The paths that start these tokens, each with the name that a `use` would give it.
fn expand(tokens: &[TokenTree], mut path: Vec<String>) -> Vec<(Vec<String>, String)> {
    let mut rest = tokens;
    while let Some(TokenTree::Ident(name)) = rest.first() {
        if name != "self" || path.is_empty() {
            path.push(name.to_string());
        }
        if text(rest.get(1)) != ":" || text(rest.get(2)) != ":" {
            let name = if text(rest.get(1)) == "as" {
                text(rest.get(2))
            } else {
                path[path.len() - 1].clone()
            };
            return vec![(path, name)];
        }
        rest = &rest[3..];
    }
    let Some(list) = group(rest.first(), Delimiter::Brace) else { return vec![(path, "*".into())] };
    let list: Vec<_> = list.into_iter().collect();
    let items = list.split(|it| text(Some(it)) == ",").filter(|item| !item.is_empty());
    items.flat_map(|item| expand(item, path.clone())).collect()
}

/// The type of the `impl` with this header, and whether it is inherent.
fn implemented(header: &[TokenTree]) -> (String, bool) {
    let (mut depth, mut names) = (0, Vec::new());
    for (at, token) in header.iter().enumerate() {
        match text(Some(token)).as_str() {
            "<" => depth += 1,
            ">" if at == 0 || text(header.get(at - 1)) != "-" => depth -= 1,
            "where" => break,
            name if depth == 0 && matches!(token, TokenTree::Ident(_)) => {
                names.push(name.to_owned())
            }
            _ => {}
        }
    }
    (names.last().map_or(String::new(), |it| normal(it)), !names.iter().any(|it| it == "for"))
}

impl Crate {
    /// Reads the library in a `src` folder, without its tests.
    pub fn read(folder: &Path) -> Self {
        let mut source = Self::default();
        source.read_file(&folder.join("lib.rs"), &[], Some(folder));
        source
    }

    /// Reads a crate whose modules are all inline.
    pub fn parse(text: &str) -> Self {
        let mut source = Self::default();
        source.scan(text.parse().expect("it is Rust"), &[], None, None);
        source
    }

    fn read_file(&mut self, file: &Path, module: &[String], root: Option<&Path>) {
        let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        self.scan(text.parse().expect("it is Rust"), module, None, root);
    }

    /// `within` is the `impl` that these tokens are in.
    fn scan(
        &mut self,
        tokens: TokenStream,
        module: &[String],
        within: Option<&(String, bool)>,
        root: Option<&Path>,
    ) {
        self.modules.insert(module.into());
        let (tokens, mut at): (Vec<_>, _) = (tokens.into_iter().collect(), 0);
        while let Some(token) = tokens.get(at) {
            let (line, rest) = (token.span().start().line, &tokens[at + 1..]);
            let before = |back: usize| text(at.checked_sub(back).map(|at| &tokens[at]));
            let end = || {
                rest.iter().position(|it| {
                    text(Some(it)) == ";" || group(Some(it), Delimiter::Brace).is_some()
                })
            };
            match text(Some(token)).as_str() {
                "mod" => {
                    let inner = child(module, &text(rest.first()));
                    match (group(rest.get(1), Delimiter::Brace), root) {
                        // One that a macro names holds only what the macro is given.
                        _ if matches!(text(rest.first()).as_str(), "tests" | "$") => {}
                        (Some(body), _) => self.scan(body, &inner, None, root),
                        (None, Some(folder)) => {
                            let stem = folder.join(inner.join("/"));
                            let file = Some(stem.with_extension("rs")).filter(|it| it.exists());
                            self.read_file(&file.unwrap_or(stem.join("mod.rs")), &inner, root);
                        }
                        (None, None) => {}
                    }
                    at += 2;
                }
                "use" if text(rest.first()) != "<" => {
                    for (path, name) in expand(rest, Vec::new()) {
                        self.imports.insert(child(module, &name), path.clone());
                        if name.starts_with(char::is_uppercase) {
                            self.types.insert(child(module, &normal(&name)), name);
                        }
                        // A re-export uses nothing: whoever takes it does.
                        if !(1..=2).any(|back| before(back) == "pub") {
                            self.paths.push((module.into(), line, path));
                        }
                    }
                    at += rest.iter().position(|it| text(Some(it)) == ";").unwrap_or(0);
                }
                "impl" if matches!(before(1).as_str(), "" | ";" | "unsafe") => {
                    let header = &rest[..end().unwrap_or(0)];
                    if let Some(body) = group(rest.get(header.len()), Delimiter::Brace) {
                        self.scan(header.iter().cloned().collect(), module, None, root);
                        self.scan(body, module, Some(&implemented(header)), root);
                        at += header.len() + 1;
                    }
                }
                "struct" | "enum" => {
                    let name = text(rest.first());
                    self.types.insert(child(module, &normal(&name)), name);
                }
                "fn" => {
                    if let Some((name, true)) = within {
                        self.methods.push((module.into(), (name.clone(), text(rest.first()))));
                    }
                }
                "." if group(rest.get(1), Delimiter::Parenthesis).is_some()
                    || text(rest.get(1)) == ":" =>
                {
                    let receiver = if before(1).is_empty() { before(2) } else { before(1) };
                    let own = within.filter(|_| receiver == "self").map(|it| it.0.clone());
                    let method = (own.unwrap_or(normal(&receiver)), text(rest.first()));
                    self.calls.push((module.into(), line, method));
                }
                _ if text(rest.first()) == ":" && text(rest.get(1)) == ":" && before(1) != ":" => {
                    for (path, _) in expand(&tokens[at..], Vec::new()) {
                        if let [.., owner, method] = &path[..] {
                            let own = within.filter(|_| owner == "Self").map(|it| it.0.clone());
                            let method = (own.unwrap_or(normal(owner)), method.clone());
                            self.calls.push((module.into(), line, method));
                        }
                        self.paths.push((module.into(), line, path));
                    }
                }
                _ => {
                    if let TokenTree::Group(group) = token {
                        self.scan(group.stream(), module, within, root);
                    }
                }
            }
            at += 1;
        }
    }

    /// Where a path that is written in a module leads, unless that is outside the crate.
    fn resolve(&self, module: &[String], path: &[String]) -> Option<ItemPath> {
        let mut at = module.to_vec();
        for (index, name) in path.iter().enumerate() {
            let next = child(&at, name);
            match (name.as_str(), self.imports.get(&next)) {
                ("crate", _) => at.clear(),
                ("self", _) => {}
                ("super", _) => _ = at.pop(),
                _ if self.modules.contains(&next) => at = next,
                // `use name;` and `use name::name;` bring in another crate, or something of it.
                (_, Some(import)) if import[0] == *name => return None,
                (_, Some(import)) => at = self.resolve(&at, import)?,
                _ if index == 0 => return None,
                _ => return Some(next),
            }
        }
        Some(at)
    }

    pub fn references(&self) -> impl Iterator<Item = Reference> {
        let paths = self.paths.iter().filter_map(|(module, line, path)| {
            let targets = vec![self.resolve(module, path)?];
            Some(Reference { module: module.clone(), line: *line, targets })
        });
        let mut methods = HashMap::<_, Vec<_>>::new();
        for (module, (owner, name)) in &self.methods {
            let key = (self.type_called(module, owner), name);
            methods.entry(key).or_default().push(child(module, name));
        }
        paths.chain(self.calls.iter().filter_map(move |(module, line, (owner, name))| {
            let targets = methods.get(&(Some(self.type_called(module, owner)?), name))?.clone();
            Some(Reference { module: module.clone(), line: *line, targets })
        }))
    }

    /// The type that a module knows by this name, give or take case and underscores.
    fn type_called(&self, module: &[String], name: &str) -> Option<ItemPath> {
        let written = self.types.get(&child(module, name))?;
        match self.imports.contains_key(&child(module, written)) {
            true => self.resolve(module, std::slice::from_ref(written)),
            false => Some(child(module, written)),
        }
    }
}
