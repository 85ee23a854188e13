//! Imports run one way: no files in a cycle, control in layers, and each program with only the
//! libraries that it should have.

mod made_up;
mod modules;
mod names;
mod rules;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::modules::Crate;

#[test]
fn the_agent_has_no_cycle() -> Result<()> {
    expect_none(cycles_in("agent")?)
}

#[test]
fn the_cli_has_no_cycle() -> Result<()> {
    expect_none(cycles_in("cli")?)
}

#[test]
fn control_has_no_cycle() -> Result<()> {
    expect_none(cycles_in("control")?)
}

#[test]
fn the_root_helper_has_no_cycle() -> Result<()> {
    expect_none(cycles_in("policy-helper")?)
}

#[test]
fn no_library_has_a_cycle() -> Result<()> {
    let mut cycles = Vec::new();
    for entry in workspace().join("crates").read_dir()? {
        let entry = entry?;
        if entry.path().join("Cargo.toml").exists() {
            cycles.extend(cycles_in(&format!("crates/{}", entry.file_name().display()))?);
        }
    }
    expect_none(cycles)
}

#[test]
fn control_imports_only_downwards() -> Result<()> {
    expect_none(rules::against_layers(&control()?, rules::CONTROL_LAYERS))
}

#[test]
fn control_has_no_http_below_its_api() -> Result<()> {
    expect_none(rules::http_below_api(&control()?))
}

#[test]
fn control_has_no_sql_outside_its_store() -> Result<()> {
    expect_none(rules::sql_outside_store(&control()?))
}

#[test]
fn control_uses_the_client_only_towards_other_hubs() -> Result<()> {
    expect_none(rules::client_outside_failover(&control()?))
}

#[test]
fn the_root_helper_links_no_api_schema_http_tls_or_sql() -> Result<()> {
    expect_none(rules::linked(&workspace(), "smm-policy-helper", rules::is_barred_from_helper)?)
}

fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn control() -> Result<Crate> {
    Crate::read(&workspace(), "control/src/lib.rs".as_ref())
}

fn cycles_in(package: &str) -> Result<Vec<String>> {
    let roots = ["src/lib.rs", "src/main.rs"].map(|root| Path::new(package).join(root));
    let roots: Vec<_> = roots.iter().filter(|root| workspace().join(root).exists()).collect();
    ensure!(!roots.is_empty(), "{package} has neither src/lib.rs nor src/main.rs");
    let mut cycles = Vec::new();
    for root in roots {
        cycles.extend(rules::cycles(&Crate::read(&workspace(), root)?));
    }
    Ok(cycles)
}

fn expect_none(faults: Vec<String>) -> Result<()> {
    ensure!(faults.is_empty(), "\n{}", faults.join("\n"));
    Ok(())
}
