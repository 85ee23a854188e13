//! The commands of the guide to an access review.

use anyhow::Result;
use smm_lab::Lab;
use smm_lab::probe::expect_open;

use super::asking::moment;
use crate::fleets::guide;

const GUIDE: &str = include_str!("../../../../docs/tasks/access-review.md");

#[test]
fn each_command_of_the_guide_finds_the_access_that_was_used() -> Result<()> {
    let (lab, [laptop, db]) = Lab::with_nodes(["carl-laptop", "db-1"])?;
    lab.hub.smm("node tag db-1 prod")?;
    lab.hub.smm("link add carl-laptop db-1 5432 --for 1h")?;
    expect_open(&[laptop.tcp(&db, 5432)])?;
    let (script, at) = (guide::blocks(GUIDE, "sh").concat(), moment().to_string());
    assert!(script.lines().count() >= 5, "{script}");
    for line in script.replace("2026-12-22T14:00Z", &at).lines() {
        let said = lab
            .hub
            .host
            .sh(&format!("cd /tmp; rm -f *.csv; {line} && {{ cat *.csv || true; }}"))?;
        assert!(said.contains("carl-laptop"), "{line}: {said}");
    }
    Ok(())
}
