//! `smm-firewall status`: looks at each part, and changes nothing.

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use smm_daemon::copies;
use smm_model::barrier::Barriers;
use smm_model::mesh::{INTERFACE, files};

use super::switch::is_disabled;
use super::tunnel::Tunnel;
use super::{daemon, fence, guard, lease_end};
use crate::folder;
use crate::table::{Session, base, shortcut};

#[derive(Serialize)]
struct Check {
    part: &'static str,
    ok: bool,
    detail: String,
}

pub fn print(json: bool) -> Result<ExitCode> {
    let checks: Vec<Check> = checks()?.into_iter().chain(barriers()).chain(leases()).collect();
    if json {
        println!("{}", serde_json::to_string(&checks)?);
    } else {
        for Check { part, ok, detail } in &checks {
            println!("{part:<8}{:<7}{detail}", if *ok { "ok" } else { "FAULT" });
        }
    }
    Ok(if checks.iter().all(|check| check.ok) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn checks() -> Result<Vec<Check>> {
    let mesh = folder::mesh()?;
    let _lock = folder::lock()?;
    let unless = |right: bool, fault: &str| if right { Vec::new() } else { vec![fault.to_owned()] };
    if is_disabled() {
        let copies = copies::read(folder::root()).unwrap_or_default();
        let by = copies.disable().map(|it| format!(" by root on {}", it.hub)).unwrap_or_default();
        let fault = format!("the mesh is disabled{by}; `smm-firewall enable` brings it back");
        return Ok(vec![check("mesh", Ok(vec![fault]), || Ok(String::new()))]);
    }
    let running = daemon::is_running().map(|is| unless(is, "not running, so drift is not mended"));
    let guarded = guard::faults(mesh.network);
    let pending = folder::path(files::MARKER).exists();
    let table =
        base::faults().and_then(|it| if it.is_empty() { shortcut::faults() } else { Ok(it) });
    let mut checks = vec![
        check("daemon", running, || Ok("running".into())),
        check("guard", guarded, || Ok(format!("blocks unmarked packets of {}", mesh.network))),
        check("table", table, || {
            let links = Session::open()?.gate(None)?.links.len();
            Ok(format!(
                "Links: {links}{}",
                if pending { "; control is asked for a pass" } else { "" }
            ))
        }),
        check(INTERFACE, Tunnel::open()?.faults(&mesh), || {
            Ok(smm_daemon::wireguard::device::read()?.map_or(String::new(), |device| {
                let kind = if device.in_kernel { "kernel WireGuard" } else { "wireguard-go" };
                let peers = device.peers.values().filter(|peer| !peer.allowed.is_empty()).count();
                format!("{kind} on port {}; peers: {peers}", device.listen_port)
            }))
        }),
    ];
    checks
        .extend(fence::describe().map(|it| check("fence", Ok(Vec::new()), || it.map(Into::into))));
    Ok(checks)
}

/// They are no faults: somebody meant them.
fn barriers() -> Vec<Check> {
    let line = |part, ok, detail| Check { part, ok, detail };
    match folder::barriers() {
        Err(error) => vec![line("block", false, format!("no Link can open: {error:#}"))],
        Ok(Barriers { blocks, cuts }) => {
            let blocks = blocks.iter().map(|block| line("block", true, block.to_string()));
            let waiting = format!("in force, and waiting for control's database: {}", cuts.len());
            blocks.chain((!cuts.is_empty()).then(|| line("cuts", true, waiting))).collect()
        }
    }
}

fn leases() -> Option<Check> {
    let is_cut = is_disabled() || folder::barriers().is_ok_and(|it| !it.blocks.is_empty());
    lease_end::reminder().filter(|_| is_cut).map(|detail| Check {
        part: "leases",
        ok: true,
        detail,
    })
}

fn check(
    part: &'static str,
    faults: Result<Vec<String>>,
    describe: impl FnOnce() -> Result<String>,
) -> Check {
    let detail = faults.and_then(|faults| match faults.is_empty() {
        true => describe(),
        false => Err(anyhow::anyhow!(faults.join("; "))),
    });
    Check { part, ok: detail.is_ok(), detail: detail.unwrap_or_else(|error| format!("{error:#}")) }
}
