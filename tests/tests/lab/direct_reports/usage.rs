//! A direct Link's usage does not start again with the kernel's counters.

use anyhow::Result;
use smm_lab::eventually;

use super::meter::{self, expect_usage};
use crate::direct::scene::Scene;

#[test]
fn usage_outlives_a_new_deadline_and_restarts_with_flows_off() -> Result<()> {
    let settings = [("Control__Flows", "false")];
    let mut scene = Scene::with(&settings, |lab| Ok([lab.add_host("a")?, lab.add_host("b")?]))?;
    let path = scene.a.tcp(&scene.b, 22);
    let transfer = || path.transfer(&[7; 20_000]).map(drop);
    scene.allow(&path, "--for 1h")?;
    meter::install(&scene.b)?;
    transfer()?;
    scene.allow(&path, "--for 2h")?;
    // What passes in the moment of the rewrite is not counted.
    eventually("the target has the new deadline", || {
        Ok(scene.b.host.run("nft list set ip smm_direct inbound")?.contains("expires 1h"))
    })?;
    transfer()?;
    expect_usage(&scene, 2)?;
    transfer()?;
    scene.target.start()?;
    scene.lab.hub.start_control()?;
    scene.expect_path(&path, "direct")?;
    transfer()?;
    expect_usage(&scene, 4)
}
