//! P10 for a lone hub whose database is in PostgreSQL.

use std::time::Instant;

use anyhow::{Context, Result};
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{Lab, Postgres};

use super::{expect_recorded, expect_state};

fn cuts_without_the_server<T>(
    fail: impl FnOnce(&mut Lab) -> Result<T>,
    mend: impl FnOnce(&mut Lab, T) -> Result<()>,
) -> Result<()> {
    let mut lab = Lab::boot()?;
    lab.use_postgres()?;
    lab.hub.start()?;
    let [a, b] = lab.join_all(["a", "b"])?;
    let (doomed, kept) = ([a.tcp(&b, 22)], [a.udp(&b, 22)]);
    lab.hub.allow(&[doomed.clone(), kept.clone()].concat())?;
    let (stream, bystander) = (Stream::open(&doomed[0])?, Stream::open(&kept[0])?);
    let failure = fail(&mut lab)?;

    let said = lab.hub.host.attempt("smm link disable a b 22")?;
    stream.expect_cut_since(Instant::now())?;
    assert!(said.succeeded() && said.stderr.contains("the cut holds"), "{said:?}");
    lab.hub.host.attempt("smm link add b a 22")?.refusal("the hub's database failed")?;
    bystander.expect_no_loss()?;

    mend(&mut lab, failure)?;
    expect_recorded(&lab.hub)?;
    lab.hub.smm("reconcile")?;
    expect_state(&lab.hub, &doomed[0], "Disabled")?;
    expect_closed(&[doomed[0].clone(), b.tcp(&a, 22)])?;
    lab.hub.allow(&doomed)?;
    expect_open(&doomed)
}

fn server(lab: &mut Lab) -> Result<&mut Postgres> {
    lab.postgres.as_mut().context("the hub has no PostgreSQL")
}

#[test]
fn a_disable_cuts_with_the_server_stopped() -> Result<()> {
    cuts_without_the_server(|lab| server(lab)?.stop(), |lab, ()| server(lab)?.start())
}

#[test]
fn a_disable_cuts_with_the_server_frozen() -> Result<()> {
    cuts_without_the_server(|lab| server(lab)?.freeze(), |_, _frozen| Ok(()))
}

#[test]
fn a_disable_cuts_with_the_server_unplugged() -> Result<()> {
    let connect = |lab: &mut Lab, is_connected| {
        let port = server(lab)?.port;
        lab.underlay.set_connected(port, is_connected)
    };
    cuts_without_the_server(|lab| connect(lab, false), |lab, ()| connect(lab, true))
}
