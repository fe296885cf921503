//! Keeps the recorder's imports pointing one way.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Lowest first. A module may use its own layer and those before it.
const LAYERS: [&[&str]; 6] = [
    &[
        "clock",
        "config",
        "ffi",
        "guard",
        "heap",
        "per_thread",
        "phase",
        "worker",
    ],
    &["journal", "window"],
    &["back_end", "cuda", "driver", "python", "stacks"],
    &["endings", "frameworks", "locks", "nvtx"],
    &["calls", "client"],
    &["check", "cupti"],
];

/// A module's path from the crate's root.
type Module = Vec<String>;

fn read_sources(folder: &Path, parent: &Module, sources: &mut BTreeMap<Module, String>) {
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let mut module = parent.clone();
        module.extend((!["mod", "lib"].contains(&stem)).then(|| stem.into()));
        if path.is_dir() {
            read_sources(&path, &module, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") && stem != "tests" {
            let text = std::fs::read_to_string(path).unwrap();
            let code = text
                .lines()
                .take_while(|line| !line.ends_with("mod tests {"));
            sources.insert(
                module,
                code.filter_map(|line| line.split("//").next())
                    .collect::<Vec<_>>()
                    .join("\n"),
            );
        }
    }
}

/// Adds each path of the use tree with which `text` begins, and gives the text after the tree.
fn expand<'a>(mut text: &'a str, mut path: Module, paths: &mut Vec<Module>) -> &'a str {
    loop {
        text = text.trim_start();
        if let Some(mut list) = text.strip_prefix('{') {
            while !list.trim_start().starts_with('}') {
                list = expand(list, path.clone(), paths);
                list = list[list.find([',', '}']).unwrap()..].trim_start_matches(',');
            }
            return &list.trim_start()[1..];
        }
        let (name, rest) = text.split_at(
            text.find(|c: char| !c.is_alphanumeric() && c != '_')
                .unwrap(),
        );
        match name {
            "crate" => path.clear(),
            "super" => _ = path.pop(),
            _ => path.push(name.into()),
        }
        let Some(rest) = rest.strip_prefix("::") else {
            paths.push(path);
            return rest;
        };
        text = rest;
    }
}

/// The files that each file names. A parent counts as using its children.
fn imports(sources: &BTreeMap<Module, String>) -> BTreeMap<&Module, BTreeSet<&Module>> {
    let file_of = |path: &Module| {
        (0..=path.len())
            .rev()
            .find_map(|length| Some(sources.get_key_value(&path[..length])?.0))
    };
    let used_by = |(module, code): (_, &String)| {
        let mut paths: Vec<_> = sources
            .keys()
            .filter(|other| other.starts_with(Vec::as_slice(module)))
            .cloned()
            .collect();
        for (at, _) in ["crate::", "super::"]
            .iter()
            .flat_map(|root| code.match_indices(root))
        {
            if !code[..at].ends_with("::") && !code[..at].ends_with("pub(in ") {
                expand(&code[at..], module.clone(), &mut paths);
            }
        }
        (
            module,
            paths
                .iter()
                .filter_map(file_of)
                .filter(|&file| file != module)
                .collect(),
        )
    };
    sources.iter().map(used_by).collect()
}

/// The files that lie on a cycle, or between two.
fn tangled(sources: &BTreeMap<Module, String>) -> Vec<String> {
    let mut left = imports(sources);
    while let Some(loose) = left.keys().copied().find(|file| {
        left[file].iter().all(|used| !left.contains_key(used))
            || left.values().all(|used| !used.contains(file))
    }) {
        left.remove(loose);
    }
    left.keys().map(|module| module.join("::")).collect()
}

fn recorder() -> BTreeMap<Module, String> {
    let mut sources = BTreeMap::new();
    read_sources(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("src"),
        &Vec::new(),
        &mut sources,
    );
    sources
}

#[test]
fn no_file_imports_itself_through_others() {
    assert_eq!(tangled(&recorder()), [""; 0]);
}

#[test]
fn no_module_uses_a_higher_layer() {
    let layer_of = |module: &Module| {
        let Some(top) = module.first() else {
            return LAYERS.len();
        };
        let layer = LAYERS
            .iter()
            .position(|layer| layer.contains(&top.as_str()));
        layer.unwrap_or_else(|| panic!("give `{top}` a layer"))
    };
    for (module, used) in imports(&recorder()) {
        for used in used {
            assert!(
                layer_of(used) <= layer_of(module),
                "{module:?} uses {used:?}"
            );
        }
    }
}

#[test]
fn a_cycle_is_seen_through_lists_and_parents() {
    let sources = [
        ("a", "mod inner;"),
        ("a::inner", "use crate::{\n c as d,\n b::{self, Thing},\n};"),
        ("b", "fn f() { super::a::g() }"),
        ("c", ""),
        ("e", "use crate::a::inner::*;"),
    ];
    let sources =
        sources.map(|(name, code)| (name.split("::").map(Into::into).collect(), code.into()));
    assert_eq!(tangled(&sources.into()), ["a", "a::inner", "b"]);
}
