//! The examples of the guides for teams.

use anyhow::{Context, Result};
use smm_lab::Lab;
use smm_lab::probe::{expect_closed, expect_open};

use super::Operator;
use crate::fleets::guide::blocks;

const CONTRACTOR: &str = include_str!("../../../../docs/tasks/contractor.md");
const ON_CALL: &str = include_str!("../../../../docs/tasks/on-call.md");

fn steps<const N: usize>(guide: &str) -> Result<[String; N]> {
    blocks(guide, "sh").try_into().ok().context("the guide has changed")
}

fn follow(operator: &Operator, script: &str) -> Result<String> {
    operator.host.sh(&format!("export SMM_CONFIG_DIR=/tmp/{}\n{script}", operator.name))
}

#[test]
fn a_contractor_gets_staging_and_loses_it() -> Result<()> {
    let (lab, [laptop, web, db]) = Lab::with_nodes(["carl-laptop", "web-1", "db-1"])?;
    lab.hub.host.sh("smm node tag web-1 staging; smm node tag db-1 prod")?;
    let [invite, work, forbid, end] = steps(CONTRACTOR)?;
    let printed = lab.hub.host.sh(&invite)?;
    let carl = Operator::on(&laptop.host, "carl", printed.lines().last().context("no code")?)?;
    follow(&carl, &work)?;
    lab.hub.host.write("/tmp/security.yaml", &blocks(CONTRACTOR, "yaml")[0])?;
    lab.hub.host.sh(&format!("cd /tmp; smm link add '*' db-1 22\n{forbid}"))?;
    expect_open(&[laptop.tcp(&web, 22), web.tcp(&db, 22)])?;
    expect_closed(&[laptop.tcp(&db, 22)])?;
    lab.hub.host.sh(&end)?;
    expect_closed(&[laptop.tcp(&web, 22)])
}

#[test]
fn on_call_approves_and_cuts() -> Result<()> {
    let (mut lab, [db]) = Lab::with_nodes(["db-1"])?;
    let ((agent, node), desk) = (lab.add_agent("build-1")?, lab.add_host("desk")?);
    let [invite, ask, decide, cut] = steps(ON_CALL)?;
    let oncall = Operator::on(&desk, "oncall", &lab.hub.host.sh(&invite)?)?;
    agent.host.sh(&ask)?;
    let id = crate::model::steps::text(&lab.hub.list("request list")?[0], "id")?.to_owned();
    follow(&oncall, &decide.replace("ID", &id))?;
    let path = [node.tcp(&db, 5432)];
    expect_open(&path)?;
    follow(&oncall, &cut)?;
    expect_closed(&path)
}
