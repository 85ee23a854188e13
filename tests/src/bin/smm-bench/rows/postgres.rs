//! The same hub with its database in PostgreSQL.

use anyhow::{Context, Result};

use super::changes::Switch;
use crate::Bench;
use crate::meshes::Mesh;
use crate::report::{Line, Target, grouped, rounds, timed};

pub fn beside_sqlite(bench: &Bench) -> Result<Vec<Line>> {
    let links = bench.size.links[2];
    let (sqlite, postgres) = (bench.meshes.with(links)?, Mesh::build_on_postgres(links)?);
    let cut = |mesh| {
        let switch = Switch::new(mesh)?;
        switch.off().and_then(|times| switch.on().map(|_| times))
    };
    let [last, end, sqlite_last, sqlite_end] = rounds(bench.size.many, "ms", || {
        let ([last, end], [sqlite_last, sqlite_end]) = (cut(&postgres)?, cut(&sqlite)?);
        Ok([last, end, sqlite_last, sqlite_end])
    })?;
    let [pass, sqlite_pass] = rounds(bench.size.many, "ms", || {
        Ok([timed(|| postgres.pass())?, timed(|| sqlite.pass())?])
    })?;
    let [blind] = rounds(bench.size.few, "ms", || Ok([cut_with_server_frozen(&postgres)?]))?;
    postgres.close();

    let line = |work: String, measured, baseline| {
        Line::new(work, measured).beside("SQLite", baseline).target(Target::RatioAtMost(1.5))
    };
    let links = grouped(links);
    Ok(vec![
        line(
            format!("`smm link disable` to the last byte, on PostgreSQL, {links} Links"),
            last,
            sqlite_last,
        ),
        line("The same, until the command returns".into(), end, sqlite_end),
        line(format!("`smm reconcile`, no drift, on PostgreSQL, {links} Links"), pass, sqlite_pass),
        Line::new("`smm link disable` to the last byte, just after the server has frozen", blind)
            .target(Target::AllUnder(250.0)),
    ])
}

fn cut_with_server_frozen(mesh: &Mesh) -> Result<f64> {
    let (switch, hub) = (Switch::new(mesh)?, &mesh.lab.hub);
    let frozen = mesh.lab.postgres.as_ref().context("it has no PostgreSQL")?.freeze()?;
    let [last, _] = switch.off()?;
    drop(frozen);
    smm_lab::eventually("the cut is stored", || {
        let status = hub.host.attempt("smm status --json")?;
        Ok(status.succeeded() && hub.host.attempt("smm reconcile")?.succeeded())
    })?;
    switch.on().map(|_| last)
}
