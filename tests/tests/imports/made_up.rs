//! The rules themselves, tried on small made-up crates.

use std::path::Path;
use std::process::Command;

use crate::modules::Crate;
use crate::rules::{self, CONTROL_LAYERS, against_layers, cycles};

const LAYERS: &[&[&str]] = &[&["low", "beside"], &["high"]];

fn write(path: &Path, text: &str) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
}

fn made_up(files: &[(&str, &str)]) -> Crate {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        write(&folder.path().join(name), text);
    }
    Crate::read(folder.path(), "lib.rs".as_ref()).unwrap()
}

/// `b` imports `a`, and this is the rest of `a`.
fn cycles_with(a: &str) -> Vec<String> {
    cycles(&made_up(&[
        ("lib.rs", "mod a; mod b; pub use b::B as Renamed; pub use b::*;"),
        ("a.rs", &format!("pub struct A; {a}")),
        ("b.rs", "use crate::a::A; pub struct B(A); pub fn b() {} generate!(Generated);"),
    ]))
}

fn layered(low: &str) -> Crate {
    made_up(&[
        ("lib.rs", "mod beside; mod high; mod low; pub use high::High;"),
        ("beside.rs", "pub struct Beside;"),
        ("high.rs", "pub struct High(crate::low::Low);"),
        ("low/mod.rs", "mod inner; pub struct Low(crate::beside::Beside);"),
        ("low/inner.rs", low),
    ])
}

fn control_with(top: &str, text: &str) -> Crate {
    made_up(&[("lib.rs", &format!("mod {top};")), (&format!("{top}.rs"), text)])
}

/// `program` depends on `between`, and that on `library`.
fn linked_through_another(library: &str, is_barred: fn(&str) -> bool) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let chain = ["program", "between", library];
    for (place, name) in chain.iter().enumerate() {
        let next = chain.get(place + 1).map(|next| format!("{next}.path = '../{next}'"));
        let manifest =
            format!("package.name = '{name}'\n[dependencies]\n{}", next.unwrap_or_default());
        write(&folder.path().join(name).join("Cargo.toml"), &manifest);
        write(&folder.path().join(name).join("src/lib.rs"), "");
    }
    write(&folder.path().join("Cargo.toml"), "workspace.members = ['program']");
    let mut cargo = Command::new(env!("CARGO"));
    let locked =
        cargo.args(["generate-lockfile", "--offline"]).current_dir(&folder).output().unwrap();
    assert!(locked.status.success(), "{locked:?}");
    rules::linked(folder.path(), "program", is_barred).unwrap()
}

#[test]
fn a_cycle_is_told_with_its_files_and_imports() {
    let told =
        "2 files import each other:\n  a.rs -> b.rs (super::b::B)\n  b.rs -> a.rs (crate::a::A)";
    assert_eq!(cycles_with("use super::b::B;"), [told]);
}

#[test]
fn every_way_to_name_an_item_is_an_import() {
    for a in [
        "use crate::{b::{B as Other}};",
        "use crate::Renamed;",
        "use crate::B;",
        "use crate::b::Generated;",
        "use crate::Generated;",
        "use crate::b::{self}; fn f() { b::b() }",
        "use super::*; fn f(_: B) {}",
        "pub use crate::b::B; fn f(_: B) {}",
        "fn f(_: Vec<self::super::b::B>) {}",
        "fn f() { crate::b::B::new(); }",
        "fn f() { use crate::b::B; }",
        "fn f() { println!(\"{}\", &crate::b::b()); }",
        "#[route(body = crate::b::B)] fn f() {}",
        "mod inline { use super::super::b::B; }",
        "#[cfg(not(test))] use crate::b::B;",
    ] {
        assert_eq!(cycles_with(a).len(), 1, "{a}");
    }
}

#[test]
fn test_code_reexports_variables_and_other_crates_are_no_imports() {
    for a in [
        "#[cfg(test)] mod tests { use crate::b::B; }",
        "#[cfg(test)] mod tests;",
        "impl A { #[cfg(test)] fn f(_: crate::b::B) {} }",
        "pub use crate::b::B;",
        "use crate::b::*; fn f(b: u8) -> u8 { b }",
        "use other::b::B; fn f(_: B) {}",
        "/// See [`crate::b::B`].\nfn f() {}",
    ] {
        assert_eq!(cycles_with(a), [""; 0], "{a}");
    }
}

#[test]
fn a_parent_that_only_declares_and_reexports_is_in_no_cycle() {
    let source = made_up(&[
        ("lib.rs", "mod plan; mod step; pub use plan::plan; pub use step::Step; struct Shared;"),
        ("plan.rs", "use crate::{Shared, Step}; pub fn plan() {}"),
        ("step.rs", "pub struct Step(crate::Shared);"),
    ]);
    assert_eq!(cycles(&source), [""; 0]);
}

#[test]
fn a_glob_reexport_leads_past_the_root() {
    let source = made_up(&[
        ("lib.rs", "mod a; mod b; pub use a::*; pub use b::*; struct Root(A);"),
        ("a.rs", "use crate::B; pub struct A(B);"),
        ("b.rs", "pub struct B;"),
    ]);
    assert_eq!(cycles(&source), [""; 0]);
}

#[test]
fn a_cycle_through_a_parent_and_three_files_is_found() {
    let source = made_up(&[
        ("lib.rs", "mod a; mod c;"),
        ("a/mod.rs", "mod b; pub fn a() { b::b() }"),
        ("a/b.rs", "pub fn b() { crate::c::c() }"),
        ("c.rs", "pub fn c() { crate::a::a() }"),
    ]);
    assert!(cycles(&source).concat().starts_with("3 files"));
}

#[test]
fn a_layer_may_import_itself_and_those_below() {
    assert_eq!(against_layers(&layered("use super::Low;"), LAYERS), [""; 0]);
}

#[test]
fn an_import_of_a_higher_layer_is_named() {
    for low in ["use crate::High;", "pub use crate::high::High;", "use crate::high;"] {
        let faults = against_layers(&layered(low), LAYERS);
        assert_eq!(faults, ["low/inner.rs imports high, which is above low"], "{low}");
    }
}

#[test]
fn a_module_without_a_layer_is_named() {
    let faults = against_layers(&layered(""), &[&["low"], &["high"]]);
    assert_eq!(faults, ["the module beside is missing from the table of layers"]);
}

#[test]
fn the_store_may_not_import_a_command() {
    let control = made_up(&[
        ("lib.rs", "mod commands; mod store;"),
        ("commands.rs", "use crate::store::Db; pub fn add(_: Db) {}"),
        ("store.rs", "use crate::commands::add; pub struct Db;"),
    ]);
    let faults = against_layers(&control, CONTROL_LAYERS);
    assert_eq!(faults, ["store.rs imports commands, which is above store"]);
}

#[test]
fn http_is_found_only_below_the_api() {
    for (library, text) in [
        ("axum", "pub use axum::*;"),
        ("axum", "fn f() { vec![::axum::http::OK]; }"),
        ("http", "fn f(_: http::StatusCode) {}"),
        ("hyper", "use hyper::Request;"),
    ] {
        let faults = |top| rules::http_below_api(&control_with(top, text));
        assert_eq!(faults("diagnostics"), [format!("diagnostics.rs mentions {library}")]);
        assert_eq!([faults("api"), faults("listen")].concat(), [""; 0], "{text}");
    }
}

#[test]
fn a_name_of_our_own_is_no_library() {
    for text in ["mod http { pub fn f() {} } use http::f;", "fn f(http: u8) -> u8 { http }"] {
        assert_eq!(rules::http_below_api(&control_with("hub", text)), [""; 0], "{text}");
    }
}

#[test]
fn sql_is_found_only_outside_the_store() {
    let faults = |top| rules::sql_outside_store(&control_with(top, "use rusqlite::Row;"));
    assert_eq!(faults("error"), ["error.rs mentions rusqlite"]);
    assert_eq!(faults("backup"), ["backup.rs mentions rusqlite"]);
    assert_eq!(faults("store"), [""; 0]);
}

#[test]
fn what_the_helper_may_not_link_is_found_behind_another_crate() {
    for library in ["smm-api", "utoipa", "hyper-util", "tokio-rustls", "rusqlite"] {
        let faults = linked_through_another(library, rules::is_barred_from_helper);
        assert_eq!(faults.len(), 1, "{library}");
    }
    assert_eq!(linked_through_another("smm-model", rules::is_barred_from_helper), [""; 0]);
}
