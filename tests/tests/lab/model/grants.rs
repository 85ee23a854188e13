//! A grant is for one Link, one group and the machines that it was given to.

use anyhow::Result;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{Agent, Lab};

use super::steps::attempt;

#[test]
fn a_replaced_nodes_grants_approve_nothing_until_they_are_resumed() -> Result<()> {
    let (mut lab, [_a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("grant add a b 22 --max 1h")?;
    let replaced = attempt(&lab.hub, "node replace a --yes")?;
    let mut agent = Agent::install(lab.add_host("a")?)?;
    agent.join(&replaced.stdout)?.success()?;
    let path = [agent.connect(&lab.hub)?.tcp(&b, 22)];
    agent.attempt("request b 22 --for 1h")?.success()?;
    expect_closed(&path)?;
    assert!(replaced.stderr.contains("1 grant"), "{replaced:?}");

    lab.hub.smm("grant resume a b 22")?;
    agent.attempt("request b 22 --for 30m")?.success()?;
    expect_open(&path)
}

#[test]
fn the_grants_of_two_groups_both_stand_and_are_removed_apart_or_together() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b"])?;
    let hub = &lab.hub;
    let groups = || -> Result<Vec<String>> {
        let mut all =
            Vec::from_iter(hub.list("grant list")?.iter().map(|it| it["group"].to_string()));
        all.sort();
        Ok(all)
    };
    for whom in ["--group ci", "--group dba", "--group ops", ""] {
        hub.smm(&format!("grant add a b 22 --max 1h {whom}"))?;
    }
    assert_eq!(groups()?, ["\"ci\"", "\"dba\"", "\"ops\"", "null"]);
    assert_eq!(hub.json("grant remove a b 22 --group ci")?["group"], "ci");
    let missed = attempt(hub, "grant remove a b 22 --group cj")?;
    assert!(missed.succeeded() && missed.stderr.contains("dba stands"), "{missed:?}");
    hub.smm("grant remove a b 22 --root")?;
    assert_eq!(groups()?, ["\"dba\"", "\"ops\""]);
    assert_eq!(hub.list("grant remove a b 22")?.len(), 2);
    assert_eq!(groups()?, [""; 0]);
    Ok(())
}

#[test]
fn changing_a_grant_says_what_it_replaced() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("grant add a b 22 --max 20m --group ci --reason deploys")?;
    let said = lab.hub.smm("grant add a b 22 --max 8h --group ci")?;
    assert!(said.contains("8h") && said.contains("20m") && said.contains("deploys"), "{said}");
    assert_eq!(lab.hub.list("grant list")?.len(), 1);
    Ok(())
}
