//! The helper is called from the request's own task, so that no disable queues behind it.

use smm_api::{Node, NodeStatus};
use smm_model::Time;
use smm_model::check::Check;

use super::{firewalls, machine};
use crate::diagnostics::credentials::Credentials;
use crate::diagnostics::{ca, hubs, nodes, notifications, status};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::lock::lock;
use crate::reconcile::HelperError;
use crate::settings::Settings;

pub async fn checks(hub: &Hub) -> Result<Vec<Check>> {
    let helper = hub.helper();
    let (units, clock, kernel) =
        tokio::join!(machine::units(), machine::clock(), helper.ask::<Vec<Check>>("hub-check"));
    let mut checks = units;
    checks.extend(hub.run(|hub| Ok(status::faults(hub))).await?);
    match kernel {
        Ok(kernel) => {
            checks.push(Check::ok("helper", "control can run it as root"));
            checks.extend(kernel);
            checks.extend(firewalls::checks(hub).await.unwrap_or_else(unchecked("firewalls")));
        }
        Err(error) => checks.push(helper_fault(&hub.settings, &error)),
    }
    checks.extend(last_pass(hub));
    checks.extend(hubs::checks(hub));
    checks.push(clock);
    checks.extend(nodes(hub).await.unwrap_or_else(unchecked("nodes")));
    checks.extend(hub.read(notifications::checks).await.unwrap_or_else(unchecked("notifications")));
    checks.extend(hub.run(ca::checks).await.unwrap_or_else(unchecked("ca")));
    let credentials = hub.run(Credentials::read).await;
    checks.extend(credentials.map_or_else(unchecked("credentials"), |it| it.warnings()));
    checks.extend(single_sign_on(hub));
    checks.push(machine::disk(&hub.settings.data_folder));
    checks.push(machine::backup(&hub.settings.mesh_folder, Time::now()));
    Ok(checks)
}

async fn nodes(hub: &Hub) -> Result<Vec<Check>> {
    let nodes = hub.run(nodes::all).await?;
    let mut checks = Vec::from_iter(node_clocks(&nodes));
    checks.extend(nodes.into_iter().flat_map(|node| node.faults));
    let reports = hub.run(|hub| hub.metrics.last_seen()).await;
    checks.extend(reports.err().into_iter().flat_map(unchecked("node-clocks")));
    Ok(checks)
}

/// A database that has failed must not hide the other checks.
fn unchecked(name: &'static str) -> impl Fn(Error) -> Vec<Check> {
    move |error| {
        vec![Check::warning(name, format!("not checked: {error}"), "journalctl -u smm-control")]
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
    } else if cause.contains("validation failure") || cause.contains("PAM account management") {
        "sudo /usr/libexec/smm/tune-sudo && sudo systemctl restart smm-control  \
         # PAM's account check stops sudo"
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

fn single_sign_on(hub: &Hub) -> Option<Check> {
    let cause = lock(&hub.sso_failure).clone()?;
    let detail = format!("logins by single sign-on end unless the provider confirms them: {cause}");
    Some(Check::warning("sso", detail, "smm sso show  # check that the hub reaches this provider"))
}

fn node_clocks(nodes: &[Node]) -> Option<Check> {
    let most = smm_api::MAX_CLOCK_SKEW.as_secs();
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
