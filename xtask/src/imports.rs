//! Checks that the imports between a crate's modules run one way.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use syn::{Item, UseTree, visit::Visit};

use crate::support::root;

/// The modules under one folder, in layers.
struct Layout {
    /// The crate's `src`.
    source: &'static str,
    /// The module whose children are layered. It is empty for the crate's root.
    parent: &'static [&'static str],
    /// From the top. A module may import those below it, and those beside it short of a circle.
    /// Every folder must be named here. A single file may be left out, and is then open to all.
    /// With no layers, all modules stand side by side.
    layers: &'static [&'static [&'static str]],
}

const LAYOUTS: &[Layout] = &[
    Layout {
        source: "mcp-registry-server/src",
        parent: &[],
        layers: &[
            &["http_server"],
            &["api", "gateway", "console", "oauth", "delivery", "observe"],
            &["registry", "maintenance"],
            &["calls", "project_file"],
            &["catalog", "upstreams"],
            &["servers", "identity"],
            &["store", "conform"],
        ],
    },
    Layout {
        source: "mcp-core/src",
        parent: &["connect"],
        layers: &[
            &["session"],
            &["transport"],
            &["auth"],
            &["context", "http_client"],
            &["tolerant", "policy"],
            &["error", "redact"],
        ],
    },
    Layout { source: "mcp-core/src", parent: &["connect", "session"], layers: &[] },
    Layout { source: "mcp-core/src", parent: &["connect", "transport"], layers: &[] },
    Layout { source: "mcp-core/src", parent: &["connect", "auth"], layers: &[] },
    Layout { source: "mcp-core/src", parent: &["connect", "tolerant"], layers: &[] },
    Layout { source: "mcp-core/src", parent: &["connect", "policy"], layers: &[] },
    Layout {
        source: "mcp-capability/src",
        parent: &[],
        layers: &[
            &["temporal"],
            &["durable"],
            &["agent"],
            &["run"],
            &["mcp"],
            &["toolset", "provider"],
            &["tool", "message"],
        ],
    },
];

pub fn check() -> Result<()> {
    let mut faults = Vec::new();
    for layout in LAYOUTS {
        faults.extend(layout.faults(root())?);
    }
    ensure!(faults.is_empty(), "imports must run one way:\n{}", faults.join("\n"));
    Ok(())
}

impl Layout {
    fn faults(&self, root: &Path) -> Result<BTreeSet<String>> {
        let source = root.join(self.source);
        let folder = source.join(PathBuf::from_iter(self.parent));
        let index = folder.join(if self.parent.is_empty() { "lib.rs" } else { "mod.rs" });
        let homes = reexports(&parse(&index)?);

        let mut faults = BTreeSet::new();
        let mut edges = BTreeSet::new();
        for file in files_under(&folder)? {
            let module = module_path(file.strip_prefix(&source)?);
            let Some(from) = module.get(self.parent.len()).cloned() else { continue };
            let Some(from_layer) = self.layer_of(&from) else {
                if from != "bin" && folder.join(&from).is_dir() {
                    faults.insert(format!("the folder `{from}` has no layer in {}", file!()));
                }
                continue;
            };
            let mut imports = Imports { module, paths: Vec::new() };
            imports.visit_file(&parse(&file)?);
            for name in imports.paths.iter().filter_map(|path| self.child_named_by(path)) {
                let to = homes.get(name).unwrap_or(name);
                match self.layer_of(to) {
                    Some(layer) if layer < from_layer => {
                        let file = file.strip_prefix(root)?.display();
                        faults.insert(format!("{file} imports `{to}`, which is above `{from}`"));
                    }
                    Some(layer) if layer == from_layer && *to != from => {
                        edges.insert((from.clone(), to.clone()));
                    }
                    _ => {}
                }
            }
        }
        let in_circle = |(from, to)| format!("`{from}` imports `{to}`, in a circle");
        faults.extend(circles(edges).into_iter().map(in_circle));
        Ok(faults)
    }

    fn layer_of(&self, module: &str) -> Option<usize> {
        match self.layers {
            [] => Some(0),
            layers => layers.iter().position(|layer| layer.contains(&module)),
        }
    }

    fn child_named_by<'a>(&self, path: &'a [String]) -> Option<&'a String> {
        path.get(self.parent.len()).filter(|_| path[..self.parent.len()] == *self.parent)
    }
}

/// What is left once every edge that leads into or out of no other is taken away.
fn circles(mut edges: BTreeSet<(String, String)>) -> BTreeSet<(String, String)> {
    loop {
        let before = edges.clone();
        edges.retain(|(from, to)| {
            before.iter().any(|edge| edge.1 == *from) && before.iter().any(|edge| edge.0 == *to)
        });
        if edges == before {
            return edges;
        }
    }
}

/// Collects what a file names through `crate` or `super`, as paths from the crate's root.
struct Imports {
    module: Vec<String>,
    paths: Vec<Vec<String>>,
}

impl Imports {
    fn add(&mut self, path: &[String]) {
        let ups = path.iter().take_while(|name| *name == "super").count();
        if path.first().is_some_and(|name| name == "crate") {
            self.paths.push(path[1..].to_vec());
        } else if ups > 0 {
            let ancestor = &self.module[..self.module.len().saturating_sub(ups)];
            self.paths.push([ancestor, &path[ups..]].concat());
        }
    }
}

impl Visit<'_> for Imports {
    fn visit_use_tree(&mut self, tree: &UseTree) {
        flatten(tree).iter().for_each(|path| self.add(path));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add(&Vec::from_iter(path.segments.iter().map(|it| it.ident.to_string())));
        syn::visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, inner: &syn::ItemMod) {
        self.module.push(inner.ident.to_string());
        syn::visit::visit_item_mod(self, inner);
        self.module.pop();
    }
}

fn flatten(tree: &UseTree) -> Vec<Vec<String>> {
    match tree {
        UseTree::Path(path) => {
            let prefixed = |rest| [vec![path.ident.to_string()], rest].concat();
            flatten(&path.tree).into_iter().map(prefixed).collect()
        }
        UseTree::Name(it) => vec![vec![it.ident.to_string()]],
        UseTree::Rename(it) => vec![vec![it.ident.to_string()]],
        UseTree::Glob(_) => vec![Vec::new()],
        UseTree::Group(group) => group.items.iter().flat_map(flatten).collect(),
    }
}

/// The child module that each name of a parent's `use` comes from.
fn reexports(parent: &syn::File) -> BTreeMap<String, String> {
    let paths = parent.items.iter().flat_map(|item| match item {
        Item::Use(it) => flatten(&it.tree),
        _ => Vec::new(),
    });
    let home = |path: Vec<String>| {
        let module = path.iter().find(|name| !matches!(name.as_str(), "self" | "crate"))?;
        Some((path.last()?.clone(), module.clone()))
    };
    paths.filter_map(home).collect()
}

fn module_path(file: &Path) -> Vec<String> {
    let file = file.with_extension("");
    let names = file.iter().map(|name| name.to_string_lossy().into_owned());
    names.filter(|name| name != "mod" && name != "lib").collect()
}

fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_under(&path)?);
        } else if path.extension().is_some_and(|it| it == "rs") {
            files.push(path);
        }
    }
    Ok(files)
}

fn parse(file: &Path) -> Result<syn::File> {
    let parsed = fs::read_to_string(file).map(|text| syn::parse_file(&text));
    parsed?.with_context(|| format!("cannot parse {}", file.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The faults of a crate with `top` above `left` and `right`.
    fn faults(files: &[(&str, &str)]) -> String {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in [("lib.rs", "pub use top::Door;")].iter().chain(files) {
            let path = root.path().join("src").join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let layout = Layout { source: "src", parent: &[], layers: &[&["top"], &["left", "right"]] };
        Vec::from_iter(layout.faults(root.path()).unwrap()).join("\n")
    }

    #[test]
    fn imports_may_go_down_and_sideways() {
        let files = [
            ("top/mod.rs", "use crate::{left::A, right};"),
            ("left/inner.rs", "use super::top; use crate::{Error, right::B};"),
            ("right.rs", "mod tests { use super::left; }"),
        ];
        assert_eq!(faults(&files), "");
    }

    #[test]
    fn an_import_from_above_is_found_however_it_is_written() {
        for text in [
            "use crate::{right::B, top::{self, Door}};",
            "use crate::Door as Other;",
            "use super::super::top::*;",
            "fn open(_: Vec<crate::top::Door>) {}",
        ] {
            assert!(faults(&[("left/inner.rs", text)]).contains("imports `top`"), "{text}");
        }
    }

    #[test]
    fn a_circle_and_a_folder_with_no_layer_are_found() {
        let circle = [("left.rs", "use crate::right::B;"), ("right/mod.rs", "use super::left;")];
        assert!(faults(&circle).contains("`left` imports `right`, in a circle"));
        assert!(faults(&[("new/mod.rs", "")]).contains("`new` has no layer"));
    }
}
