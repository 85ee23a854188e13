//! The hub's kernel, as `smm doctor` asks for it through the helper. It changes nothing.

use anyhow::{Context, Result};
use netlink_sys::protocols::NETLINK_ROUTE;
use smm_daemon::netlink::{self, Attributes, Mode, Netlink};
use smm_model::check::Check;
use smm_model::mesh::INTERFACE;

use super::switch::is_disabled;
use super::tunnel::Tunnel;
use super::{daemon, fence, guard};
use crate::folder;
use crate::table::base;

const RESTORE: &str = "sudo smm-firewall restore";
const START: &str = "sudo systemctl restart smm-firewall  # without systemd: sudo smm-firewall run";

const RTM_GETLINK: u16 = 18;
const LINK_HEADER: usize = 16;
const IFLA_IFNAME: u16 = 3;
const IFLA_AF_SPEC: u16 = 26;
const AF_INET: u16 = 2;
const IFLA_INET_CONF: u16 = 1;
/// Places in that attribute's array.
const FORWARDING: usize = 0;
const DISABLE_POLICY: usize = 15;

/// It holds the lock, so as not to see a repair half done, and reads no Link, so as to be brief.
pub fn checks() -> Result<Vec<Check>> {
    let mesh = folder::mesh()?;
    let _lock = folder::lock()?;
    if is_disabled() {
        return Ok(vec![Check::fault("mesh", "the mesh is disabled", "sudo smm-firewall enable")]);
    }
    let unless = |right: bool, fault: &str| Vec::from_iter((!right).then(|| fault.to_owned()));
    let running = daemon::is_running()
        .map(|is| unless(is, "smm-firewall is not running, so drift is not mended"));
    let guarded = guard::faults(mesh.network).map(|mut faults| {
        let by_device = setting(DISABLE_POLICY).is_ok_and(|value| value != 0);
        // Netlink does not carry this one, and under systemd the file is hidden.
        let by_all = std::fs::read_to_string("/proc/sys/net/ipv4/conf/all/disable_policy")
            .is_ok_and(|value| value.trim() != "0");
        faults.extend(unless(!by_device && !by_all, "disable_policy switches it off"));
        faults
    });
    let forwards = setting(FORWARDING)
        .map(|on| unless(on != 0, &format!("{INTERFACE} does not forward, so no Link passes")));
    let tunnel = Tunnel::open().and_then(|tunnel| tunnel.interface_faults(&mesh));
    let mut checks = vec![
        check("watcher", running, "smm-firewall is running", START),
        check("table", base::faults(), "the base chains are in place", RESTORE),
        check("guard", guarded, &format!("blocks unmarked packets of {}", mesh.network), RESTORE),
        check("tunnel", tunnel, &format!("{INTERFACE} is up, with its peers"), RESTORE),
        check("forwarding", forwards, &format!("on for {INTERFACE}"), RESTORE),
    ];
    checks.extend(fence::describe().map(|state| match state {
        Ok(state) => Check::ok("fence", state),
        Err(error) => Check::fault("fence", format!("{error:#}"), RESTORE),
    }));
    Ok(checks)
}

fn check(name: &str, faults: Result<Vec<String>>, well: &str, fix: &str) -> Check {
    match faults {
        Ok(faults) if faults.is_empty() => Check::ok(name, well),
        Ok(faults) => Check::fault(name, faults.join("; "), fix),
        Err(error) => Check::fault(name, format!("{error:#}"), fix),
    }
}

/// One of `net.ipv4.conf.smm0`, by netlink, since control's sandbox hides `/proc/sys`.
fn setting(place: usize) -> Result<u32> {
    let request = [vec![0; LINK_HEADER], netlink::bytes_of(&netlink::text(IFLA_IFNAME, INTERFACE))];
    let mut found = None;
    Netlink::open(NETLINK_ROUTE)?
        .ask(RTM_GETLINK, Mode::One, &request.concat(), |link| {
            let link = Attributes(link.get(LINK_HEADER..).unwrap_or_default());
            let all = link.nested(IFLA_AF_SPEC).nested(AF_INET).get(IFLA_INET_CONF);
            found = all.and_then(|all| all.as_chunks().0.get(place).copied());
        })
        .with_context(|| format!("cannot look up {INTERFACE}"))?;
    found.map(u32::from_ne_bytes).with_context(|| format!("{INTERFACE} has no IPv4 settings"))
}
