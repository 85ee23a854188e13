//! The command that lets a connection through, in the words of whatever manages the table.
//!
//! Forwarding is opened for all of `smm0` at once: smm's own table still decides each Link.

use std::collections::BTreeSet;

use smm_model::mesh::INTERFACE;

use crate::ruleset::{Hook, Table};
use crate::walk::Stop;
use crate::{Flow, Source, Way};

const KEEP_NFT: &str = "to keep it, make the same change in /etc/nftables.conf";
const KEEP_IPTABLES: &str = "to keep it, add it to your saved rules (netfilter-persistent save)";
const KEEP_DOCKER: &str = "to keep it, run it at boot after docker.service";

pub struct Fix {
    pub firewall: &'static str,
    command: String,
    /// How to make it outlast a reboot, unless it does.
    keep: Option<&'static str>,
}

impl Fix {
    pub fn of(stop: &Stop<'_>, flow: &Flow) -> Self {
        let Stop { table, hook, obstacle, .. } = stop;
        let has = |chain: &str| table.chains.contains_key(chain);
        let is_usual = matches!(hook, Hook::Input | Hook::Forward);
        let by_policy = obstacle.rule.is_none();
        // ufw's own rules come after those of before.rules, so they cannot overrule them.
        let by_ufw = obstacle.chain.starts_with("ufw") && !obstacle.chain.contains("-before-");
        let lasting = |firewall, command| Self { firewall, command, keep: None };
        if is_usual && (has("ufw-user-input") || has("ufw6-user-input")) && (by_policy || by_ufw) {
            return lasting("ufw", ufw(flow, obstacle.chain.contains("-user-")));
        }
        if is_usual && (table.name == "firewalld" || has("INPUT_ZONES")) {
            return lasting("firewalld", firewalld(flow));
        }
        let Some(program) = &table.program else {
            let matches =
                matches(flow, *hook, ["iifname", "oifname"], |p, end| format!("{p} {end}"));
            let place = format!("{} {} {}", table.family, word(&table.name), word(stop.base));
            let command = format!("sudo nft insert rule {place} {matches} accept");
            return Self { firewall: "nftables", command, keep: Some(KEEP_NFT) };
        };
        let (firewall, chain, keep) = match *hook == Hook::Forward && has("DOCKER-USER") {
            true if by_policy || obstacle.chain == "DOCKER-USER" => {
                ("Docker", "DOCKER-USER", KEEP_DOCKER)
            }
            _ => ("iptables", stop.base, KEEP_IPTABLES),
        };
        let matches = matches(flow, *hook, ["-i", "-o"], |p, end| format!("-p {p} --{end}"));
        let of_table = match table.name.as_str() {
            "filter" => String::new(),
            name => format!(" -t {}", word(name)),
        };
        let command = format!("sudo {program}{of_table} -I {chain} {matches} -j ACCEPT");
        Self { firewall, command, keep: Some(keep) }
    }

    pub fn of_flowtable(table: &Table, name: &str) -> Self {
        let place = format!("{} {} {}", word(&table.family), word(&table.name), word(name));
        let command =
            format!("sudo nft delete flowtable {place} '{{ devices = {{ {INTERFACE} }}; }}'");
        Self { firewall: "nftables", command, keep: Some(KEEP_NFT) }
    }

    /// One line that a shell runs as it stands.
    pub fn line(fixes: &[Self]) -> String {
        let commands = distinct(fixes.iter().map(|fix| fix.command.clone())).join(" && ");
        let notes = distinct(fixes.iter().filter_map(|fix| fix.keep.map(String::from)));
        if notes.is_empty() { commands } else { format!("{commands}  # {}", notes.join("; ")) }
    }
}

/// `first` puts the rule ahead of one that denies.
fn ufw(flow: &Flow, first: bool) -> String {
    let Flow { protocol, port, .. } = flow;
    let (allow, on) = (if first { "prepend allow" } else { "allow" }, word(&flow.interface));
    match flow.way {
        Way::Forwarded => format!("sudo ufw route {allow} in on {on} out on {on}"),
        Way::Delivered if first || on == INTERFACE => {
            format!("sudo ufw {allow} in on {on} to any port {port} proto {protocol}")
        }
        Way::Delivered => format!("sudo ufw allow {port}/{protocol}"),
    }
}

fn firewalld(flow: &Flow) -> String {
    let Flow { protocol, port, .. } = flow;
    let change = match (flow.way, flow.source) {
        (Way::Forwarded, _) => format!("--zone=trusted --change-interface={INTERFACE}"),
        (Way::Delivered, Source::Address(from)) if flow.interface == INTERFACE => format!(
            "--add-rich-rule='rule family=ipv4 source address={from} \
             port port={port} protocol={protocol} accept'"
        ),
        (Way::Delivered, _) => format!("--add-port={port}/{protocol}"),
    };
    format!("sudo firewall-cmd --permanent {change} && sudo firewall-cmd --reload")
}

/// What selects the flow's packets at this hook.
fn matches(
    flow: &Flow,
    hook: Hook,
    [by_in, by_out]: [&str; 2],
    by_port: impl Fn(&str, &str) -> String,
) -> String {
    let is_leaving = matches!(hook, Hook::Output | Hook::Postrouting);
    let mut parts = Vec::new();
    if flow.interface == INTERFACE {
        parts.extend((!is_leaving).then(|| format!("{by_in} {INTERFACE}")));
        parts
            .extend((is_leaving || hook == Hook::Forward).then(|| format!("{by_out} {INTERFACE}")));
    }
    if flow.way == Way::Delivered {
        let end = if is_leaving { "sport" } else { "dport" };
        parts.push(format!("{} {}", by_port(flow.protocol.as_str(), end), flow.port));
    }
    parts.join(" ")
}

fn word(name: &str) -> String {
    shlex::try_quote(name).unwrap_or_default().into_owned()
}

pub fn distinct(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    texts.filter(|text| seen.insert(text.clone())).collect()
}
