//! Lists the tables. It needs `CAP_NET_ADMIN`, and for legacy iptables `CAP_NET_RAW`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use smm_model::mesh::INTERFACE;

use crate::nft::{objects, text};
use crate::ruleset::Hook;
use crate::{AGENT_TABLE, DIRECT_TABLE, HostFirewalls, RESOURCES_TABLE, Table};

/// Never listed: the hub's may hold tens of thousands of Links.
const OWN_TABLES: [(&str, &str); 4] = [
    ("inet", "ochenstarik_smm"),
    ("ip", AGENT_TABLE),
    ("ip", RESOURCES_TABLE),
    ("ip", DIRECT_TABLE),
];
const FOLDERS: [&str; 3] = ["/usr/sbin", "/sbin", "/usr/bin"];
const IPTABLES_TABLES: [&str; 5] = ["filter", "nat", "mangle", "raw", "security"];

impl HostFirewalls {
    pub fn read() -> Self {
        let mut firewalls = Self::default();
        let chains = match find("nft") {
            Some(_) => run("nft", &["--json", "list", "chains"])
                .and_then(|listing| firewalls.read_nftables(&listing)),
            None => firewalls.read_without_nft(),
        };
        firewalls.add(chains.map(|()| Vec::new()));
        for (program, names) in [("iptables", "ip_tables_names"), ("ip6tables", "ip6_tables_names")]
        {
            // Asking for a legacy table that is not in use would create it.
            match std::fs::read_to_string(format!("/proc/self/net/{names}")) {
                Ok(names) => names
                    .lines()
                    .for_each(|name| firewalls.add(saved(program, "legacy", &["-t", name]))),
                // The kernel has not loaded legacy iptables.
                Err(error)
                    if error.kind() == ErrorKind::NotFound
                        && Path::new("/proc/self/net").exists() => {}
                Err(error) => firewalls.unread.push(format!(
                    "cannot tell whether legacy {program} has rules: {names}: {}",
                    error.kind()
                )),
            }
        }
        firewalls
    }

    fn read_nftables(&mut self, chains: &str) -> Result<()> {
        let chains = serde_json::from_str(chains).context("nft's list of chains is not JSON")?;
        // Whether each table with a base chain is laid out as iptables does it.
        let mut tables = BTreeMap::new();
        for chain in objects(&chains, "chain") {
            let [family, table, name, hook] =
                ["family", "table", "name", "hook"].map(|key| text(&chain[key]));
            let is_ip = matches!(family, "ip" | "ip6" | "inet");
            if is_ip && Hook::named(hook).is_some() && !OWN_TABLES.contains(&(family, table)) {
                *tables.entry((family, table)).or_insert(true) &= family != "inet"
                    && IPTABLES_TABLES.contains(&table)
                    && name == hook.to_ascii_uppercase();
            }
            // Some releases of nft do not say which devices such a chain is on.
            let devices = &chain["dev"];
            let may_see_mesh = devices.is_null() || devices.to_string().contains(INTERFACE);
            if matches!(hook, "ingress" | "egress") && may_see_mesh {
                self.unread.push(format!(
                    "the {hook} chain {name} of table {family} {table} is not followed"
                ));
            }
        }
        for ((family, name), is_of_iptables) in tables {
            let native =
                || Table::from_nft(&run("nft", &["--json", "list", "table", family, name])?);
            let program = if family == "ip" { "iptables" } else { "ip6tables" };
            // iptables prints no table that holds a rule of nft's own.
            let translated = is_of_iptables.then(|| saved(program, "nft", &["-t", name]).ok());
            self.add(match translated.flatten().filter(|tables| !tables.is_empty()) {
                Some(tables) => Ok(tables),
                None => native().map(|table| vec![table]),
            });
        }
        Ok(())
    }

    /// A node need not have nft, and may have ufw or Docker all the same.
    fn read_without_nft(&mut self) -> Result<()> {
        for program in ["iptables", "ip6tables"] {
            if find(&format!("{program}-nft-save")).is_some() {
                self.tables.extend(saved(program, "nft", &[])?);
            }
        }
        bail!("nft is not installed, so rules that iptables did not make cannot be listed")
    }

    fn add(&mut self, tables: Result<Vec<Table>>) {
        match tables {
            Ok(tables) => self.tables.extend(tables),
            Err(error) => self.unread.push(format!("{error:#}")),
        }
    }
}

/// A fix names the plain program only where that edits the same tables.
fn saved(program: &str, backend: &str, arguments: &[&str]) -> Result<Vec<Table>> {
    let exact = format!("{program}-{backend}");
    let real = |name: &str| find(name)?.canonicalize().ok();
    let editor = if real(program) == real(&exact) { program } else { &exact };
    Ok(Table::from_iptables(editor, &run(&format!("{exact}-save"), arguments)?))
}

fn find(program: &str) -> Option<std::path::PathBuf> {
    FOLDERS.iter().map(|folder| Path::new(folder).join(program)).find(|path| path.exists())
}

fn run(program: &str, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(find(program).with_context(|| format!("{program} is missing"))?);
    command.args(arguments).env_clear().current_dir("/").stdin(Stdio::null());
    let output = command.output().with_context(|| format!("cannot start {program}"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    let cause = said.lines().next().unwrap_or("no message");
    ensure!(output.status.success(), "`{program} {}` failed: {cause}", arguments.join(" "));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
