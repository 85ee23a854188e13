//! Test mode: files stand for the kernel, and each transaction is printed instead of run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use smm_daemon::wireguard::device::{Device, Peer, Update};
use smm_model::barrier::Barriers;
use smm_model::helper::{Path, Range};
use smm_model::mesh::Network;
use smm_model::nodes_file::NodesFile;
use smm_model::{LinkKey, Time};
use uuid::Uuid;

use super::host::Host;
use crate::folder;
use crate::table::{Coverage, Flow, RangeSlot, Rule, Slot, Table, Transaction, Unavailable};

pub struct TestMode {
    booted_at: Time,
    state_file: Option<PathBuf>,
    /// The nodes, where there is no file to keep them in.
    nodes: NodesFile,
    table: Option<Table>,
    refusing: BTreeSet<Slot>,
    device: Device,
}

impl TestMode {
    pub fn from_environment(booted_at: Time) -> Self {
        Self {
            booted_at,
            state_file: path("SMM_POLICY_STATE_FILE"),
            nodes: NodesFile::parse("", Network::default()),
            table: None,
            refusing: BTreeSet::new(),
            device: Device {
                public_key: None,
                listen_port: 0,
                in_kernel: false,
                peers: BTreeMap::new(),
            },
        }
    }

    fn listed(&mut self) -> Result<&mut Table> {
        ensure!(variable("SMM_POLICY_FIREWALL_UNAVAILABLE").is_none_or(|v| v != "1"), Unavailable);
        if let Some(text) = variable("SMM_POLICY_FIREWALL_ERROR") {
            bail!("nft failed: {text}");
        }
        let table = self.table.take().map_or_else(|| self.read_listing(), Ok)?;
        Ok(self.table.insert(table))
    }

    /// Only comments and handles count, so each rule is taken to be right, and to have its element.
    fn read_listing(&mut self) -> Result<Table> {
        let mut table = Table::default();
        let Some(file) = path("SMM_POLICY_LISTING_FILE") else { return Ok(table) };
        let text = smm_daemon::file::read(&file)?
            .with_context(|| format!("{} does not exist", file.display()))?;
        let nodes = self.nodes().unwrap_or_else(|_| self.nodes.clone());
        let address = |node| nodes.address(&node).unwrap_or(Ipv4Addr::UNSPECIFIED);
        let path_of = |key: &LinkKey| Path {
            from: address(key.source().clone()),
            to: address(key.target().clone()),
        };
        for line in text.lines() {
            let quoted = line.split_once("comment \"").and_then(|(_, rest)| rest.split_once('"'));
            let Some((comment, rest)) = quoted else { continue };
            let handle =
                rest.split_once("handle ").and_then(|(_, number)| number.trim().parse().ok());
            table.note_rule(handle.unwrap_or(0), comment, |key| Some(path_of(key)));
        }
        for (key, held) in &mut table.links {
            if key.service().is_wide() {
                let range = |service| {
                    (
                        Range {
                            service,
                            is_in_draining: false,
                            path: path_of(key),
                            deadline: None,
                        },
                        0,
                    )
                };
                table.ranges.insert(key.clone(), key.service().parts().map(range).collect());
            } else {
                held.elements.insert(Slot::of(key, path_of(key)), None);
            }
        }
        Ok(table)
    }
}

impl Host for TestMode {
    fn booted_at(&self) -> Time {
        self.booted_at
    }

    fn table(&mut self) -> Result<Table> {
        self.listed().cloned()
    }

    fn holds(&mut self, key: &LinkKey, flow: Flow) -> Result<bool> {
        let held = self.listed()?.links.get(key);
        Ok(held.is_some_and(|held| held.elements.contains_key(&Slot::Flow(flow))))
    }

    fn refusing(&mut self) -> Result<BTreeSet<Slot>> {
        Ok(self.refusing.clone())
    }

    fn load(&mut self, script: &str) -> Result<()> {
        Ok(std::io::stdout().write_all(script.as_bytes())?)
    }

    fn commit(&mut self, transaction: &Transaction) -> Result<()> {
        self.refusing.extend(&transaction.add_refusing);
        self.refusing.retain(|slot| !transaction.delete_refusing.contains(slot));
        let (now, table) = (self.now(), self.listed()?);
        write!(std::io::stdout(), "{transaction}")?;
        table.links.retain(|_, held| {
            held.rules
                .retain(|rule| transaction.delete_rules.iter().all(|it| it.handle != rule.handle));
            held.elements.retain(|slot, _| !transaction.delete_elements.contains(slot));
            !held.rules.is_empty() || !held.elements.is_empty()
        });
        for held in table.ranges.values_mut() {
            held.retain(|(range, _)| !transaction.delete_ranges.contains(&RangeSlot::from(range)));
        }
        for (key, slot, timeout) in &transaction.add_ranges {
            let end = timeout.map(|seconds| now + Duration::from_secs(seconds.get().into()));
            table.note_range(*slot, Some(key.clone()), end, 0);
        }
        for (key, path) in &transaction.add_rules {
            let rule = Rule { handle: u64::MAX, path: Some(*path) };
            table.links.entry(key.clone()).or_default().rules.push(rule);
        }
        for new in &transaction.add_elements {
            let end = new.timeout.map(|seconds| now + Duration::from_secs(seconds.get().into()));
            table.note_element(Slot::of(&new.key, new.path), Some(new.key.clone()), end, 0);
        }
        Ok(())
    }

    fn remark(&self, text: &str) -> String {
        format!("# {text}\n")
    }

    // No file stands for barriers, connections or attempts, so there are none.
    fn barriers(&mut self) -> Result<(Barriers, Option<File>)> {
        Ok(Default::default())
    }

    fn forget_cuts(&mut self, _: &BTreeSet<Uuid>) -> Result<()> {
        Ok(())
    }

    fn end_connections(&mut self, _: &Coverage) -> Result<()> {
        Ok(())
    }

    fn forget_attempts(&mut self, _: &[Ipv4Addr]) -> Result<()> {
        Ok(())
    }

    fn end_filling(&mut self) -> Result<()> {
        Ok(())
    }

    fn nodes(&mut self) -> Result<NodesFile> {
        match &self.state_file {
            Some(file) => folder::read_nodes(file, Network::default()),
            None => Ok(self.nodes.clone()),
        }
    }

    fn write_nodes(&mut self, nodes: &NodesFile) -> Result<()> {
        self.nodes = nodes.clone();
        self.state_file.as_ref().map_or(Ok(()), |file| folder::write_nodes(file, nodes))
    }

    fn device(&mut self) -> Result<Option<Device>> {
        Ok(Some(self.device.clone()))
    }

    fn update_device(&mut self, update: &Update<'_>) -> Result<()> {
        for peer in &update.peers {
            let allowed = peer.allowed.clone();
            self.device.peers.insert(peer.key, Peer { allowed, ..Peer::default() });
        }
        Ok(())
    }

    /// The empty path names no file, so by default no marker stands.
    fn marker_path(&self) -> PathBuf {
        path("SMM_POLICY_RECONCILE_MARKER").unwrap_or_default()
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn path(name: &str) -> Option<PathBuf> {
    variable(name).map(PathBuf::from)
}
