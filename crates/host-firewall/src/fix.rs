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

const NFT: Syntax = Syntax {
    by_in: "iifname",
    by_out: "oifname",
    by_port: |protocol, end| format!("{protocol} {end}"),
    answers: "ct state established,related",
};
const IPTABLES: Syntax = Syntax {
    by_in: "-i",
    by_out: "-o",
    by_port: |protocol, end| format!("-p {protocol} --{end}"),
    answers: "-m conntrack --ctstate ESTABLISHED,RELATED",
};

struct Syntax {
    by_in: &'static str,
    by_out: &'static str,
    by_port: fn(&str, &str) -> String,
    answers: &'static str,
}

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
            return lasting("firewalld", firewalld(flow, zone(stop)));
        }
        let Some(program) = &table.program else {
            let place = format!("{} {} {}", table.family, word(&table.name), word(stop.base));
            let command = commands(flow, *hook, &NFT, |it| {
                format!("sudo nft insert rule {place} {it} accept")
            });
            return Self { firewall: "nftables", command, keep: Some(KEEP_NFT) };
        };
        let (firewall, chain, keep) = match *hook == Hook::Forward && has("DOCKER-USER") {
            true if by_policy || obstacle.chain == "DOCKER-USER" => {
                ("Docker", "DOCKER-USER", KEEP_DOCKER)
            }
            _ => ("iptables", stop.base, KEEP_IPTABLES),
        };

        let of_table = match table.name.as_str() {
            "filter" => String::new(),
            name => format!(" -t {}", word(name)),
        };
        let command = commands(flow, *hook, &IPTABLES, |it| {
            format!("sudo {program}{of_table} -I {chain} {it} -j ACCEPT")
        });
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
        Way::Relayed => format!("sudo ufw route {allow} in on {INTERFACE} out on {on}"),
        Way::Delivered if first || flow.is_on_mesh() => {
            format!("sudo ufw {allow} in on {on} to any port {port} proto {protocol}")
        }
        Way::Delivered => format!("sudo ufw allow {port}/{protocol}"),
    }
}

/// firewalld's zone for an incoming packet, by the name of the chain that holds its open ports.
fn zone<'a>(stop: &Stop<'a>) -> Option<&'a str> {
    let zones = stop.entered.iter().filter_map(|chain| {
        let chain = chain.strip_prefix("filter_").unwrap_or(chain);
        chain.strip_prefix("IN_")?.strip_suffix("_allow")
    });
    // A policy has such a chain too. With iptables, only the default one can be told by its name.
    let is_zone = |name: &&str| !name.starts_with("policy_") && *name != "allow-host-ipv6";
    let mut zones = zones.filter(is_zone);
    zones.next().filter(|_| zones.next().is_none())
}

/// With no zone, firewalld takes the default one.
fn firewalld(flow: &Flow, zone: Option<&str>) -> String {
    let Flow { protocol, port, .. } = flow;
    let zone = zone.map(|zone| format!("--zone={} ", word(zone))).unwrap_or_default();
    let change = match (flow.way, flow.source) {
        (Way::Forwarded | Way::Relayed, _) => {
            format!("--zone=trusted --change-interface={INTERFACE}")
        }
        (Way::Delivered, Source::Address(from)) if flow.is_on_mesh() => format!(
            "{zone}--add-rich-rule='rule family=ipv4 source address={from} \
             port port={port} protocol={protocol} accept'"
        ),
        (Way::Delivered, _) => format!("{zone}--add-port={port}/{protocol}"),
    };
    format!("sudo firewall-cmd --permanent {change} && sudo firewall-cmd --reload")
}

/// `accept` makes a command of what selects packets. A resource's answers need one of their own.
fn commands(flow: &Flow, hook: Hook, syntax: &Syntax, accept: impl Fn(&str) -> String) -> String {
    if flow.way != Way::Relayed {
        return accept(&matches(flow, hook, syntax));
    }
    let outlet = word(&flow.interface);
    let forth = interfaces(hook, syntax, INTERFACE, &outlet).join(" ");
    let back = interfaces(hook, syntax, &outlet, INTERFACE).join(" ");
    format!("{} && {}", accept(&forth), accept(&format!("{back} {}", syntax.answers)))
}

/// Those of the two that are known at this hook.
fn interfaces(hook: Hook, syntax: &Syntax, from: &str, to: &str) -> Vec<String> {
    let is_leaving = matches!(hook, Hook::Output | Hook::Postrouting);
    let by_in = (!is_leaving).then(|| format!("{} {from}", syntax.by_in));
    let by_out = (is_leaving || hook == Hook::Forward).then(|| format!("{} {to}", syntax.by_out));
    by_in.into_iter().chain(by_out).collect()
}

/// What selects the flow's packets at this hook.
fn matches(flow: &Flow, hook: Hook, syntax: &Syntax) -> String {
    let is_leaving = matches!(hook, Hook::Output | Hook::Postrouting);
    let mut parts = Vec::new();
    if flow.is_on_mesh() {
        parts = interfaces(hook, syntax, &flow.interface, &flow.interface);
    }
    if flow.way == Way::Delivered {
        let end = if is_leaving { "sport" } else { "dport" };
        parts.push(format!("{} {}", (syntax.by_port)(flow.protocol.as_str(), end), flow.port));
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
