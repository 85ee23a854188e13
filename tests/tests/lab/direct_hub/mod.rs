//! What the hub's kernel and root's programs do for direct paths. Its nodes need no agent.

mod knock;
mod lease_end;
mod sightings;
mod unknown_connections;

use anyhow::Result;
use smm_daemon::reserved_file;
use smm_lab::{HELPER, Hub, Lab, Node};
use smm_model::PublicKey;
use smm_model::direct::LeaseFile;

const LEASES: &str = "/var/lib/smm/mesh/leases";

/// A hub at which the test takes control's place.
fn without_control<const N: usize>(names: [&str; N]) -> Result<(Lab, [Node; N])> {
    let (mut lab, nodes) = Lab::with_nodes(names)?;
    lab.hub.kill_control();
    Ok((lab, nodes))
}

/// One whose node `a` is only a line of `nodes.tsv`, which is quicker.
fn without_traffic() -> Result<Lab> {
    let mut lab = Lab::boot()?;
    lab.hub.start_firewall()?;
    let key = PublicKey::from_bytes([7; 32]);
    lab.hub.host.run(&format!("{HELPER} peer-add a 10.77.0.2 {key}")).map(|_| lab)
}

fn write_leases(hub: &Hub, leases: &LeaseFile) -> Result<()> {
    hub.host.enter(|| Ok(reserved_file::write(LEASES.as_ref(), leases, 0o660)))?
}
