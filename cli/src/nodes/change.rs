use clap::Args;
use smm_api::{AddNode, Mutation, Node, NodeAdded, NodeRemoved, NodeRenamed, Reenroll, Resource};
use smm_client::terminal::{Failure, Report, count, operands};
use smm_client::{Answer, Client};
use smm_model::NodeId;
use smm_model::access::Tag;
use smm_model::mesh::{DEFAULT_MTU, INTERFACE, KEEPALIVE_SECONDS};
use uuid::Uuid;

use crate::identity::{Expires, hand_over};
use crate::preview::{Consent, DryRun};
use crate::routes::route;
use crate::words::{listed, names};

#[derive(Args)]
pub struct Add {
    /// 1 to 56 of a-z, 0-9 and -
    #[arg(value_parser = operands::node)]
    name: NodeId,
    /// Make it a plain WireGuard peer with this key, and print its wg-quick file instead
    // Not parsed by clap, whose message would repeat what may be a private key.
    #[arg(long, value_name = "KEY", conflicts_with = "expires")]
    public_key: Option<String>,
    /// Give it these tags too; may be repeated
    #[arg(long = "tag", value_name = "TAGS", value_delimiter = ',')]
    tags: Vec<Tag>,
    /// Make it a resource: a machine that runs nothing of ours, at this DNS name or IPv4 address
    #[arg(long, value_name = "HOST", requires = "via", conflicts_with_all = ["public_key", "expires"])]
    address: Option<String>,
    /// The node that serves the resource, and lists its network in Agent__Resources
    #[arg(long, value_name = "NODE", requires = "address", value_parser = operands::node)]
    via: Option<NodeId>,
    #[command(flatten)]
    expires: Expires,
}

#[derive(Args)]
pub struct Replace {
    #[command(flatten)]
    named: Named,
    #[command(flatten)]
    expires: Expires,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Args)]
pub struct Remove {
    #[command(flatten)]
    named: Named,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Args)]
pub struct Rename {
    /// The node's name now
    #[arg(value_parser = operands::node)]
    old: NodeId,
    /// Its new name: 1 to 56 of a-z, 0-9 and -
    #[arg(value_parser = operands::node)]
    new: NodeId,
    /// Why, for the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    preview: DryRun,
}

#[derive(Args)]
struct Named {
    /// The node's name
    #[arg(value_parser = operands::node)]
    name: NodeId,
    /// Why, for the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Add {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let public_key = self.public_key.map(|key| key.trim().parse()).transpose()?;
        let request = AddNode {
            node_id: self.name,
            public_key,
            tags: self.tags.into_iter().collect(),
            resource: self.address.zip(self.via).map(|(host, via)| Resource { host, via }),
            code_seconds: self.expires.seconds(),
            idempotency_key: Uuid::new_v4(),
        };
        let Answer::<NodeAdded> { body, json } = client.post(&route("/agents"), &request).await?;
        let Node { node_id: name, address, status, tags, resource, .. } = &body.node;
        let tagged = listed(tags).map(|tags| format!(", tagged {tags}")).unwrap_or_default();
        let mut report = Report::new(json, Vec::new());
        if let Some(Resource { host, via }) = resource {
            let same = if body.changed { "" } else { "; nothing changed" };
            report.lines.push(format!(
                "{name} is a resource at {address}{tagged}: {host}, through {via}{same}"
            ));
            report.notes.push(format!("  `smm link add SOURCE {name} PORT` lets a node reach it"));
            return Ok(report);
        }
        report.notes.push(match body.changed || body.invitation.is_some() {
            true => format!("{name} is {status}, at {address}{tagged}"),
            false => format!("{name} has already joined, at {address}{tagged}; nothing changed"),
        });
        if public_key.is_some() {
            report.lines = wg_quick_file(&body);
            report.notes.push(format!(
                "  on {name}, save the file as /etc/wireguard/{INTERFACE}.conf, add the PrivateKey \
                 line, and run `wg-quick up {INTERFACE}`"
            ));
        } else if body.invitation.is_none() {
            report.notes.push(format!("  for a rebuilt server: `smm node replace {name}`"));
        }
        Ok(with_code(report, &body))
    }
}

impl Replace {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let Named { name, reason } = self.named;
        let action = format!("revoke the keys of node {name} and end its timed Links");
        let code_seconds = self.expires.seconds();
        let request = Reenroll { reason, code_seconds, idempotency_key: Uuid::new_v4() };
        let path = route(&format!("/agents/{name}/replace"));
        if let Some(report) = self.consent.review(client, &action, &path, &request).await? {
            return Ok(report);
        }
        let Answer::<NodeAdded> { body, json } = client.post(&path, &request).await?;
        let mut report = Report::new(json, Vec::new());
        report.notes.push(format!(
            "the earlier keys and codes of {name} are revoked; it keeps {} and its permanent Links",
            body.node.address
        ));
        if body.suspended_grants > 0 {
            let grants = count(body.suspended_grants, "grant");
            report.warnings.push(format!(
                "{grants} suspended, until `smm grant resume`; `smm grant list` shows which"
            ));
        }
        Ok(with_code(report, &body))
    }
}

impl Remove {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let Named { name, reason } = self.named;
        let action = format!("remove node {name}, disable its Links and remove its grants");
        let request = Mutation { reason, idempotency_key: Uuid::new_v4() };
        let path = route(&format!("/agents/{name}/remove"));
        if let Some(report) = self.consent.review(client, &action, &path, &request).await? {
            return Ok(report);
        }
        let Answer::<NodeRemoved> { body, json } = client.post(&path, &request).await?;
        let line = match body.changed {
            true => format!("{name} is removed; {} disabled", count(body.disabled_links, "Link")),
            false => format!("{name} is not in the mesh; nothing changed"),
        };
        let served = names(&body.resources)
            .map(|all| format!("the resources that it served are removed too: {all}"));
        Ok(Report::new(json, [line].into_iter().chain(served).collect()))
    }
}

impl Rename {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let Self { old, new, reason, preview } = self;
        let request = smm_api::Rename { new_node_id: new, reason, idempotency_key: Uuid::new_v4() };
        let path = route(&format!("/agents/{old}/rename"));
        if let Some(report) = preview.report(client, &path, &request).await? {
            return Ok(report);
        }
        let Answer::<NodeRenamed> { body, json } = client.post(&path, &request).await?;
        let Node { node_id: new, address, .. } = &body.node;
        let line = match body.changed {
            true => format!("{old} is now {new}, still at {address}"),
            false => format!("the node at {address} is already named {new}; nothing changed"),
        };
        Ok(Report { warnings: body.warnings, ..Report::new(json, vec![line]) })
    }
}

fn with_code(mut report: Report, added: &NodeAdded) -> Report {
    if let Some(invitation) = &added.invitation {
        let next = format!("on {}, run `sudo smm-agent join`", added.node.node_id);
        hand_over(&mut report, invitation, &next);
    }
    report
}

fn wg_quick_file(NodeAdded { node, mesh, .. }: &NodeAdded) -> Vec<String> {
    let xfrm_rules = |verb: &str, action: &str| {
        let rule = |way| format!("ip xfrm policy {verb} dst {}/32 dir {way}{action}", node.address);
        ["in", "fwd"].map(rule).join("; ")
    };
    vec![
        "[Interface]".into(),
        "# Add a PrivateKey line here, with the key that this node's public key was made from."
            .into(),
        format!("Address = {}/32", node.address),
        format!("MTU = {DEFAULT_MTU}"),
        "# These keep the LAN from reaching that address. Delete them on anything but Linux."
            .into(),
        format!("PreUp = {}", xfrm_rules("update", " action block")),
        "PostUp = echo 1 >/proc/sys/net/ipv4/conf/%i/disable_policy".into(),
        format!("PostDown = {}", xfrm_rules("delete", "")),
        String::new(),
        "[Peer]".into(),
        format!("PublicKey = {}", mesh.hub_public_key),
        format!("Endpoint = {}", mesh.endpoint),
        format!("AllowedIPs = {}", mesh.network),
        format!("PersistentKeepalive = {KEEPALIVE_SECONDS}"),
    ]
}
