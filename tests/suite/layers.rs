//! The code imports only in the directions that the tables of docs/architecture.md allow.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::project;

/// The rows of the table under a heading. Each has the modules of its first cell, which may not import each other.
fn layers(heading: &str) -> Vec<Vec<String>> {
    let page = fs::read_to_string(project("docs/architecture.md")).unwrap();
    let section = page.split_once(heading).unwrap().1.lines().skip_while(|line| !line.starts_with("| `"));
    let modules = |row: &str| {
        let quoted = row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2);
        quoted.map(|name| name.trim_end_matches('/').trim_end_matches(".rs").to_owned()).collect()
    };
    section.take_while(|line| line.starts_with('|')).map(modules).collect()
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then(|| path.to_owned())),
    }
}

/// The names that follow a prefix such as `crate::`, outside comments and tests. A list in braces gives all its words.
fn named_after<'a>(prefix: &str, code: &'a str) -> Vec<&'a str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let is_comment = |at: usize| code[..at].rsplit('\n').next().unwrap().contains("//");
    let names = code.match_indices(prefix).filter(|&(at, _)| !is_comment(at)).flat_map(|(at, _)| {
        let rest = &code[at + prefix.len()..];
        let end = if rest.starts_with('{') { rest.find(';') } else { rest.find(|c| !is_word(c)) };
        rest[..end.unwrap()].split(move |c| !is_word(c))
    });
    names.collect()
}

/// Every import within `folder`, whose module has this `path`, that runs against the order of its layers.
fn faults(folder: &str, path: &str, layers: &[Vec<String>]) -> Vec<String> {
    let layer_of = |module: &str| layers.iter().position(|layer| layer.iter().any(|name| name == module));
    let mut faults = Vec::new();
    for file in files_under(&project(folder)) {
        let inner = file.strip_prefix(project(folder)).unwrap().with_extension("");
        let parts: Vec<_> = inner.iter().map(|part| part.to_str().unwrap()).filter(|&part| part != "mod").collect();
        if matches!(parts[..], [] | ["lib" | "main" | "fixture"]) || parts.contains(&"tests") {
            continue;
        }
        let Some(own) = layer_of(parts[0]) else {
            faults.push(format!("{} is in no layer", file.display()));
            continue;
        };
        let code = fs::read_to_string(&file).unwrap();
        let imports = [named_after(path, &code), named_after(&"super::".repeat(parts.len()), &code)].concat();
        let upward = imports.into_iter().filter(|&name| name != parts[0] && layer_of(name) >= Some(own));
        faults.extend(upward.map(|name| format!("{} imports {name}", file.display())));
    }
    faults
}

#[test]
fn each_folder_imports_only_those_above_it() {
    assert_eq!(faults("src", "crate::", &layers("## Folders")), [""; 0]);
}

#[test]
fn each_part_of_the_simulator_imports_only_those_above_it() {
    assert_eq!(faults("src/sim", "crate::sim::", &layers("## Inside `sim/`")), [""; 0]);
}

#[test]
fn layers_in_the_wrong_order_are_noticed() {
    for (folder, path, heading) in [("src", "crate::", "## Folders"), ("src/sim", "crate::sim::", "## Inside `sim/`")] {
        let mut layers = layers(heading);
        layers.reverse();
        assert!(!faults(folder, path, &layers).is_empty());
    }
}
