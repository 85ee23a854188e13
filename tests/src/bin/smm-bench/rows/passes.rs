//! A pass that finds no drift.

use anyhow::{Context, Result, ensure};
use smm_lab::{HELPER, Hub};
use smm_model::Time;

use crate::Bench;
use crate::meshes::Mesh;
use crate::report::{Line, Target, grouped, rounds, timed};

/// Copies of the Links that are open. Half are their older versions; half had ports of their own.
const PAST_RECORDS: &str = "
    WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?1)
    INSERT INTO links (sequence, id, source, target, protocol, port, version, effective, desired,
        actual, ttl_seconds, reason, created_by, disabled_by, created_at, updated_at)
    SELECT ?3 + n, printf('00000000-0000-4000-8000-%012x', n), source, target, protocol,
        iif(n % 2, port, 10000 + n / 2), iif(n % 2, 0, 2), n % 2 = 0, 'Disabled',
        'Disabled', 0, '', created_by, created_by, ?2, ?2
    FROM copies JOIN links ON sequence = 1 + n / 2 % ?3";

pub fn beside_listing(bench: &Bench) -> Result<Vec<Line>> {
    let line = |links| {
        let mesh = bench.meshes.with(links)?;
        let [pass, listing] = rounds(bench.size.few, "ms", || {
            Ok([timed(|| mesh.pass())?, timed(|| mesh.list_table())?])
        })?;
        Ok(Line::new(format!("`smm reconcile`, no drift, {} Links", grouped(links)), pass)
            .beside("`nft -j list table`", listing)
            .target((links == bench.size.links[2]).then_some(Target::RatioAtMost(0.6))))
    };
    bench.size.links.map(line).into_iter().collect()
}

/// Each round asks after its share of the Links, and is scaled to all of them.
pub fn beside_status_calls(bench: &Bench) -> Result<Vec<Line>> {
    let mesh = bench.meshes.with(bench.size.links[1])?;
    let links = mesh.lab.hub.list("link list")?;
    let mut shares = links.chunks(links.len() / bench.size.few);
    let status = |link: &serde_json::Value| {
        let operands = ["sourceNodeId", "targetNodeId", "protocol", "port"]
            .map(|field| link[field].to_string().replace('"', ""));
        let mut call = Hub::as_control_user("sudo");
        call.args(["-n", HELPER, "link-status"]).args(operands);
        ensure!(mesh.lab.hub.host.output(&mut call)?.success()? == "active\n", "{link} is closed");
        Ok(())
    };
    let [pass, calls] = rounds(bench.size.few, "ms", || {
        let share = shares.next().context("too few Links")?;
        let scale = links.len() as f64 / share.len() as f64;
        Ok([timed(|| mesh.pass())?, timed(|| share.iter().try_for_each(status))? * scale])
    })?;
    let line = Line::new(format!("`smm reconcile`, no drift, {} Links", grouped(mesh.links)), pass);
    Ok(vec![line.beside("`link-status` for each", calls).target(Target::TimesFaster(200.0))])
}

/// On the medium hub, where the open Links would hide less of history's cost.
pub fn over_history(bench: &Bench) -> Result<Vec<Line>> {
    let (links, past) = (bench.size.links[1], bench.size.past_records);
    let (young, old) = (bench.meshes.with(links)?, Mesh::build(links)?);
    let added =
        old.database("control.db")?.execute(PAST_RECORDS, (past, Time::now().millis(), links))?;
    ensure!(added == past, "only {added} past records were added");
    let list = |mesh: &Mesh| timed(|| mesh.lab.hub.smm("link list"));
    let [old_pass, young_pass, old_list, young_list] = rounds(bench.size.many, "ms", || {
        Ok([timed(|| old.pass())?, timed(|| young.pass())?, list(&old)?, list(&young)?])
    })?;
    old.close();
    let line = |command, measured, baseline| {
        let (links, past) = (grouped(links), grouped(past));
        Line::new(format!("`smm {command}`, {links} Links and {past} past records"), measured)
            .beside("no history", baseline)
            .target(Target::RatioAtMost(1.5))
    };
    Ok(vec![line("reconcile", old_pass, young_pass), line("link list", old_list, young_list)])
}
