//! `smm access` names each node as it was then.

use anyhow::Result;
use smm_lab::Lab;

use super::asking::{NOBODY, access, could, moment};

#[test]
fn a_renamed_node_is_found_by_either_name() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "db"])?;
    lab.hub.smm("link add a db 22")?;
    let before = moment();
    lab.hub.smm("node rename db db-1")?;
    assert_eq!(could(&lab.hub, before, "--to db")?, ["a db tcp/22"]);
    assert_eq!(could(&lab.hub, before, "--to db-1")?, ["a db tcp/22"]);
    assert_eq!(could(&lab.hub, moment(), "")?, ["a db-1 tcp/22"]);
    assert!(lab.hub.smm(&format!("access --at {before}"))?.contains("db (now db-1)"));
    Ok(())
}

#[test]
fn a_name_does_not_find_the_node_that_has_given_it_up() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "db"])?;
    lab.hub.smm("link add a db 22")?;
    lab.hub.smm("node rename db old")?;
    lab.hub.smm("node add db")?;
    assert_eq!(could(&lab.hub, moment(), "--to db")?, NOBODY);
    assert_eq!(could(&lab.hub, moment(), "--node old")?, ["a old tcp/22"]);
    Ok(())
}

#[test]
fn a_tag_finds_the_nodes_that_had_it_then() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b", "c"])?;
    for line in ["link add a b 22", "link add a c 22", "node tag b prod"] {
        lab.hub.smm(line)?;
    }
    let first = moment();
    lab.hub.smm("node untag b prod")?;
    let none = moment();
    assert_eq!(could(&lab.hub, none, "--to tag:prod")?, NOBODY);
    lab.hub.smm("node tag c prod")?;
    assert_eq!(could(&lab.hub, first, "--to tag:prod")?, ["a b tcp/22"]);
    assert_eq!(could(&lab.hub, moment(), "--to tag:prod")?, ["a c tcp/22"]);
    assert_eq!(access(&lab.hub, &format!("--since {first} --to tag:prod"))?.access.len(), 2);
    Ok(())
}

#[test]
fn a_removed_node_keeps_its_past() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22")?;
    let before = moment();
    lab.hub.smm("node remove a --yes")?;
    assert_eq!(could(&lab.hub, before, "--from a")?, ["a b tcp/22"]);
    assert_eq!(could(&lab.hub, moment(), "--from a")?, NOBODY);
    Ok(())
}

#[test]
fn a_name_that_nobody_has_finds_all_the_time_of_its_last_node() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "db"])?;
    lab.hub.smm("link add a db 22")?;
    let before = moment();
    lab.hub.smm("node rename db db-1")?;
    assert_eq!(could(&lab.hub, moment(), "--to db")?, ["a db-1 tcp/22"]);
    lab.hub.smm("node remove db-1 --yes")?;
    assert_eq!(could(&lab.hub, before, "--to db-1")?, ["a db tcp/22"]);
    Ok(())
}

#[test]
fn a_row_for_a_tag_begins_and_ends_with_the_tag() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22")?;
    let before = moment();
    lab.hub.smm("node tag b prod")?;
    let first = moment();
    lab.hub.smm("node tag b other")?;
    let second = moment();
    lab.hub.smm("node untag b prod")?;
    let after = moment();
    for time in [format!("--since {before}"), format!("--at {first}")] {
        let rows = access(&lab.hub, &format!("{time} --to tag:prod"))?.access;
        assert!(rows.len() == 1 && (before..=first).contains(&rows[0].since), "{rows:?}");
        assert!(rows[0].until.is_some_and(|end| (second..=after).contains(&end)), "{rows:?}");
    }
    Ok(())
}
