//! `smm doctor` and `smm-agent doctor`: each names a real fault, and its fix, run as printed, works.

mod firewalls;
mod hub;
mod network;
mod node;

use anyhow::{Context, Result, ensure};
use smm_lab::{Host, Outcome};
use smm_model::check::{Check, Verdict};

const HUB: &str = "smm doctor --json";
const NODE: &str = "smm-agent doctor --json";

fn checks(outcome: &Outcome) -> Result<Vec<Check>> {
    let json = outcome.json()?;
    let checks: Vec<Check> = serde_json::from_value(json.get("checks").unwrap_or(&json).clone())?;
    let is_faulty = checks.iter().any(|check| check.verdict == Verdict::Fault);
    ensure!(outcome.code == Some(is_faulty.into()), "the exit code belies the checks: {outcome:?}");
    Ok(checks)
}

/// The fix of the fault whose detail says this.
fn fix_for(host: &Host, doctor: &str, says: &str) -> Result<String> {
    let checks = checks(&host.attempt(doctor)?)?;
    let fault = checks.iter().find(|c| c.verdict == Verdict::Fault && c.detail.contains(says));
    fault
        .and_then(|c| c.fix.clone())
        .with_context(|| format!("no fault says {says:?}: {checks:#?}"))
}

fn apply_fix(host: &Host, doctor: &str, says: &str) -> Result<()> {
    host.sh(&fix_for(host, doctor, says)?).map(drop)
}

/// Not even a warning, apart from what a host without systemd cannot know.
fn expect_well(host: &Host, doctor: &str) -> Result<()> {
    let mut checks = checks(&host.attempt(doctor)?)?;
    checks.retain(|c| c.verdict != Verdict::Ok && !["units", "clock"].contains(&&*c.name));
    ensure!(checks.is_empty(), "{checks:#?}");
    Ok(())
}
