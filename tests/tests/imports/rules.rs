//! The rules for imports. Each gives a sentence for every breach.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;

use crate::modules::{Crate, Target};

/// Control's top-level modules, lowest first. Each may import its own layer and those below.
pub const CONTROL_LAYERS: &[&[&str]] = &[
    &["clock", "error", "settings", "lock", "heap"],
    &["store"],
    &["link_records", "views", "identity", "counters"],
    &["leases"],
    &["reconcile", "flows"],
    &["failover"],
    &["hub"],
    &["notify"],
    &["commands"],
    &["diagnostics"],
    &["api"],
    &["listen"],
    &["init"],
    &["serve"],
    &["backup", "join", "alone"],
    &["cli"],
];

/// A crate belongs to one of these if a part of its name, between hyphens or underscores, is listed.
const HTTP: &[&str] = &["axum", "curl", "h2", "h3", "http", "httparse", "hyper", "reqwest", "ureq"];
const TLS: &[&str] = &["boring", "openssl", "rcgen", "ring", "rustls", "tls", "webpki", "x509"];
const SQL: &[&str] = &["diesel", "libsqlite3", "mysql", "postgres", "rusqlite", "sqlite", "sqlx"];

/// Each group of files that import each other, with one path for each import among them.
///
/// A file imports the file that defines what it names. So neither `mod x;` nor `pub use` is one.
pub fn cycles(source: &Crate) -> Vec<String> {
    let mut imports = DiGraphMap::<&Path, String>::new();
    for (index, module) in source.0.iter().enumerate() {
        for path in &module.names.used {
            for target in source.resolve(index, path) {
                if let Target::ItemOf(other) = target {
                    imports.add_edge(&module.file, &source.0[other].file, path.join("::"));
                }
            }
        }
    }
    let describe = |files: Vec<&Path>| {
        let among = imports
            .all_edges()
            .filter(|(from, to, _)| from != to && files.contains(from) && files.contains(to));
        let lines: BTreeSet<String> = among
            .map(|(from, to, path)| format!("\n  {} -> {} ({path})", from.display(), to.display()))
            .collect();
        format!("{} files import each other:{}", files.len(), String::from_iter(lines))
    };
    tarjan_scc(&imports).into_iter().filter(|files| files.len() > 1).map(describe).collect()
}

/// Imports of a higher layer, re-exports too, and top-level modules that have no layer.
pub fn against_layers(source: &Crate, layers: &[&[&str]]) -> Vec<String> {
    let height = |top: &str| layers.iter().position(|layer| layer.contains(&top));
    let mut faults = BTreeSet::new();
    for (index, module) in source.0.iter().enumerate() {
        let Some(top) = &module.top else { continue };
        let Some(own) = height(top) else {
            faults.insert(format!("the module {top} is missing from the table of layers"));
            continue;
        };
        let paths = module.names.used.iter().chain(&module.names.reexported);
        for target in paths.flat_map(|path| source.resolve(index, path)) {
            let (Target::Module(other) | Target::ItemOf(other)) = target;
            if let Some(higher) = source.0[other].top.as_ref().filter(|it| height(it) > Some(own)) {
                let file = module.file.display();
                faults.insert(format!("{file} imports {higher}, which is above {top}"));
            }
        }
    }
    faults.into_iter().collect()
}

pub fn http_below_api(control: &Crate) -> Vec<String> {
    let below = CONTROL_LAYERS.iter().take_while(|layer| !layer.contains(&"api"));
    let libraries = ["axum", "http", "hyper", "hyper_util", "utoipa_axum"];
    // One setting is a URL.
    mentions(control, &libraries, |top| {
        top != "settings" && below.clone().any(|layer| layer.contains(&top))
    })
}

pub fn sql_outside_store(control: &Crate) -> Vec<String> {
    mentions(control, &["rusqlite", "rusqlite_migration", "tokio_postgres"], |top| top != "store")
}

/// The barred crates that a package links, directly or not.
///
/// It asks about one package, since the whole workspace would lend it the features of the others.
pub fn linked(
    workspace: &Path,
    package: &str,
    is_barred: impl Fn(&str) -> bool,
) -> Result<Vec<String>> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args("tree --locked --offline --edges normal --prefix none --package".split(' '));
    let output = cargo.arg(package).current_dir(workspace).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout)?;
    let names: BTreeSet<&str> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    let fault = |name| format!("{package} links {name}; see `cargo tree -p {package} -i {name}`");
    Ok(names.into_iter().filter(|name| is_barred(name)).map(fault).collect())
}

/// Control is a client of other hubs, and never of its own API.
pub fn client_outside_failover(control: &Crate) -> Vec<String> {
    mentions(control, &["smm_client"], |top| !["failover", "join"].contains(&top))
}

pub fn is_barred_from_helper(name: &str) -> bool {
    let barred = [&["utoipa"], HTTP, TLS, SQL].concat();
    name == "smm-api" || name.split(['-', '_']).any(|part| barred.contains(&part))
}

/// The files that name one of these libraries, in the top-level modules that must do without them.
fn mentions(source: &Crate, libraries: &[&str], is_barred: impl Fn(&str) -> bool) -> Vec<String> {
    let mut faults = BTreeSet::new();
    for (index, module) in source.0.iter().enumerate() {
        if !is_barred(module.top.as_deref().unwrap_or_default()) {
            continue;
        }
        let paths = module.names.used.iter().chain(&module.names.reexported);
        for first in paths.filter_map(|path| path.get(..1)) {
            // One of the crate's own modules or functions may have a library's name.
            if libraries.contains(&&*first[0]) && source.resolve(index, first).is_empty() {
                faults.insert(format!("{} mentions {}", module.file.display(), first[0]));
            }
        }
    }
    faults.into_iter().collect()
}
