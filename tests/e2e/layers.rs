//! The runtime's modules depend on each other one way.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::support::*;

fn sources(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path.with_extension("rs")).unwrap_or_default(),
    }
}

/// The first part of each path from the crate's root, outside comments.
fn used_by(source: &str) -> BTreeSet<&str> {
    let code = source.lines().filter(|line| !line.trim_start().starts_with("//"));
    let paths = code.flat_map(|line| line.split("crate::").skip(1));
    let each = paths.flat_map(|rest| rest.strip_prefix('{').map_or(vec![rest], |list| list.split(", ").collect()));
    each.filter_map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_').next()).collect()
}

#[test]
fn a_module_of_the_runtime_uses_only_those_that_are_declared_above_it() {
    let (dir, mut above) = (repository().join("host/runtime/src"), BTreeSet::new());
    let root = sources(&dir.join("lib"));
    for group in root.split("\n\n") {
        let modules = group.lines().filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod "));
        let modules: Vec<_> = modules.map(|name| name.trim_end_matches(';')).collect();
        for module in &modules {
            let source = sources(&dir.join(module));
            let upward: Vec<_> =
                used_by(&source).into_iter().filter(|it| it != module && !above.contains(it)).collect();
            assert!(!source.is_empty() && upward.is_empty(), "`{module}` uses {upward:?}");
        }
        above.extend(modules);
    }
    assert_eq!(above.len() + 1, fs::read_dir(dir).unwrap().count());
}
