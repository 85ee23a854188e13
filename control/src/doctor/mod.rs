//! `smm doctor`: what is wrong with the hub, and the fix for each fault.
//!
//! The helper is called from the request's own task, so that no disable queues behind it.

pub mod firewalls;
mod machine;

use smm_model::Time;
use smm_model::api::{Node, NodeStatus};
use smm_model::check::Check;
use smm_wireguard::port;
use tokio::runtime::Handle;

use crate::error::Result;
use crate::hub::Hub;
use crate::nodes::standing;
use crate::reconcile::{HelperError, HelperProcess};
use crate::settings::Settings;

pub async fn checks(hub: &Hub) -> Result<Vec<Check>> {
    let helper = HelperProcess::new(&hub.settings, Handle::current());
    let (units, clock, kernel) =
        tokio::join!(machine::units(), machine::clock(), helper.ask::<Vec<Check>>("hub-check"));
    let mut checks = units;
    checks.extend(wireguard_port(hub));
    match kernel {
        Ok(kernel) => {
            checks.push(Check::ok("helper", "control can run it as root"));
            checks.extend(kernel);
            checks.extend(firewalls::checks(hub).await?);
        }
        Err(error) => checks.push(helper_fault(&hub.settings, &error)),
    }
    checks.extend(last_pass(hub));
    checks.push(clock);
    let nodes = standing::assess(hub, hub.nodes().await?).await?;
    checks.extend(node_clocks(&nodes));
    checks.extend(nodes.into_iter().flat_map(|node| node.faults));
    if let Err(error) = hub.run(|hub| hub.metrics.last_seen()).await {
        let detail = format!("not checked, since the nodes' reports cannot be read: {error}");
        checks.push(Check::warning("node-clocks", detail, "journalctl -u smm-control"));
    }
    checks.push(machine::disk(&hub.settings.data_folder));
    checks.push(machine::backup(&hub.settings.mesh_folder, Time::now()));
    Ok(checks)
}

fn wireguard_port(hub: &Hub) -> Option<Check> {
    let port = hub.mesh().endpoint.port();
    match port::is_taken(port) {
        Ok(is_taken) => {
            is_taken.then(|| Check::fault("port", port::taken_fault(port), port::taken_fix(port)))
        }
        Err(error) => Some(Check::warning("port", format!("not checked: {error:#}"), "ss -aunp")),
    }
}

fn helper_fault(settings: &Settings, error: &HelperError) -> Check {
    let (cause, helper) = (error.to_string(), settings.helper.display());
    let fix = if !settings.helper.exists() {
        format!("install smm's hub package again: {helper} is missing")
    } else if settings.escalation.as_ref().is_some_and(|sudo| !sudo.exists()) {
        "sudo is missing; as root: apt-get install sudo".into()
    } else if cause.contains("no new privileges") || cause.contains("effective uid") {
        "sudo systemctl revert smm-control && sudo systemctl restart smm-control  \
         # a setting of the unit stops sudo"
            .into()
    } else if cause.contains("policy helper: ") || cause.contains("gave no answer") {
        format!("sudo {helper} hub-check  # shows the cause")
    } else {
        format!(
            "echo 'smm-control ALL=(root) NOPASSWD: {helper}' \
             | sudo install -m 440 /dev/stdin /etc/sudoers.d/smm"
        )
    };
    Check::fault("helper", format!("{cause}; the kernel is unchecked, and no Link can change"), fix)
}

fn last_pass(hub: &Hub) -> Option<Check> {
    let pass = hub.reconciler.health().last_pass.filter(|pass| !pass.is_clean())?;
    let cause = pass.error.unwrap_or_else(|| format!("Links not mended: {}", pass.failed));
    Some(Check::fault("pass", format!("the last pass failed: {cause}"), "smm reconcile"))
}

fn node_clocks(nodes: &[Node]) -> Option<Check> {
    let most = smm_model::api::MAX_CLOCK_SKEW.as_secs();
    let far_out =
        nodes.iter().filter(|node| node.status != NodeStatus::Offline).filter_map(|node| {
            let skew = node.clock_skew_seconds.filter(|skew| skew.unsigned_abs() > most)?;
            Some(format!("{} ({skew:+} s)", node.node_id))
        });
    let far_out: Vec<String> = far_out.collect();
    (!far_out.is_empty()).then(|| {
        let detail = format!("far from the hub's: {}", far_out.join(", "));
        Check::fault("node-clocks", detail, "sudo timedatectl set-ntp true  # on each of those")
    })
}
