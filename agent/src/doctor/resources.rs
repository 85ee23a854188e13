//! The resources that this node serves, and whether another firewall lets their Links be forwarded.

use smm_api::Reach;
use smm_host_firewall::{Flow, HostFirewalls, Source};
use smm_model::Port;
use smm_model::check::Check;
use smm_model::text::printable;

use crate::resources::{Record, Standing, Target};
use crate::state::State;

const NAME: &str = "resource";

/// Only root has `firewalls`.
pub fn checks(firewalls: Option<&HostFirewalls>) -> Vec<Check> {
    let standings = match Record::read() {
        Ok(record) => record.resources,
        Err(error) => {
            return vec![Check::warning(NAME, format!("{error:#}"), "sudo smm-agent doctor")];
        }
    };
    let mut checks = Vec::from_iter(standings.iter().map(|Standing { name, outcome, .. }| Check {
        detail: printable(&format!("{name}: {}", outcome.check.detail)),
        fix: outcome.check.fix.as_deref().map(printable),
        ..outcome.check.clone()
    }));
    checks.extend(firewalls.into_iter().flat_map(|it| it.checks("firewall", flows(&standings))));
    checks
}

fn flows(standings: &[Standing]) -> Vec<(String, Flow)> {
    let view = State::system().view().ok().flatten();
    let mut flows = Vec::new();
    for resource in view.iter().flat_map(|view| &view.resources) {
        let standing = standings.iter().find(|it| it.name == resource.node_id);
        if let Some(target) = standing.and_then(|it| it.outcome.target.as_ref()) {
            flows.extend(resource.links.iter().filter_map(|link| flow(link, target)));
        }
    }
    flows
}

/// A wide Link is judged by its first port, since the fix for forwarding names none.
fn flow(link: &Reach, Target { address, interface }: &Target) -> Option<(String, Flow)> {
    let service = link.service()?;
    let first = *service.without(link.except.clone()).first()?;
    let port = Port::try_from(i64::from(first.port().first().max(1))).ok()?;
    let source = Source::Address(link.source_address.into());
    let flow = Flow::of_resource(source, *address, interface, (first.protocol(), port));
    Some((format!("{} -> {} {service}", link.source_node_id, link.target_node_id), flow))
}
