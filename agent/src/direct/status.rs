//! How this node is doing with direct paths, for `smm-agent status`. Each trouble is a warning, as
//! the Links then go through the hub.

use smm_api::Detour;
use smm_daemon::clock::uptime;
use smm_model::check::Check;
use smm_model::direct::DIRECT_INTERFACE;
use smm_model::text::count;

use super::lease::Lease;

const NAME: &str = "direct";

/// `None` on a node that has no direct Link.
pub fn check(lease: &Lease) -> Option<Check> {
    lease.terms.borrow().as_ref().filter(|terms| terms.content.is_wanted)?;
    let (standing, left) = (lease.standing.borrow(), lease.end().saturating_sub(uptime()));
    let having = |detour| standing.paths.iter().filter(|path| path.detour == detour).count();
    let used = format!("{} of {} in use", having(None), count(standing.paths.len(), "path"));
    let (detail, fix) = if let Some(fault) = &standing.fault {
        let needs = "direct paths need Linux 5.7 with nftables, conntrack, xfrm and routing rules";
        (format!("its Links stay on the hub: {fault}"), needs.into())
    } else if let Some(cause) = lease.failure.borrow().current() {
        (
            format!("the lease has {} s left, and is not renewed: {cause}", left.as_secs()),
            "see `hub` above".into(),
        )
    } else if standing.is_tunnel_down {
        (
            "there is no lease, as the hub does not answer through the tunnel".into(),
            "see `tunnel` above".into(),
        )
    } else if having(Some(Detour::Filtered)) > 0 {
        (
            format!("{used}; a tunnel is up, but its probes get no answer"),
            format!("let {DIRECT_INTERFACE} in at the firewall of each target"),
        )
    } else if having(Some(Detour::NoPath)) > 0 {
        (
            format!("{used}; no handshake gets through to some nodes"),
            "`smm link list` on the hub says which, and what to do".into(),
        )
    } else {
        return Some(Check::ok(
            NAME,
            format!("{used}, under a lease with {} s left", left.as_secs()),
        ));
    };
    Some(Check::warning(NAME, detail, fix))
}
