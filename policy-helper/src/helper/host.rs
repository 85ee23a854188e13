//! The line between the helper's decisions and the machine.

use std::collections::BTreeSet;
use std::fs::File;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::Result;
use smm_daemon::wireguard::device::{self, Device, Update};
use smm_daemon::{barriers, clock};
use smm_model::barrier::Barriers;
use smm_model::mesh::files;
use smm_model::nodes_file::NodesFile;
use smm_model::{LinkKey, NodeId, Time};
use uuid::Uuid;

use crate::firewall::daemon;
use crate::table::{Coverage, Excerpt, Flow, Session, Slot, Table, Transaction, base, denied, nft};
use crate::{conntrack, folder};

pub trait Host {
    /// Names the clock that every deadline of this call is on.
    fn booted_at(&self) -> Time;
    fn now(&self) -> Time {
        clock::time_from(self.booted_at())
    }
    fn table(&mut self) -> Result<Table>;
    /// These rules and flows, and every range. `None` if the table must be listed.
    fn excerpt(&mut self, _: &[u64], _: BTreeSet<Flow>) -> Result<Option<Table>> {
        Ok(None)
    }

    /// What was last read, as it is now.
    fn table_again(&mut self) -> Result<Table> {
        self.table()
    }

    fn holds(&mut self, key: &LinkKey, flow: Flow) -> Result<bool>;
    fn refusing(&mut self) -> Result<BTreeSet<Slot>>;
    fn commit(&mut self, transaction: &Transaction) -> Result<()>;
    /// One transaction of smm's own that changes no Link.
    fn load(&mut self, script: &str) -> Result<()>;
    /// What to print so that a reader of the transactions learns this.
    fn remark(&self, text: &str) -> String;
    /// No other barrier goes up while the lock is held.
    fn barriers(&mut self) -> Result<(Barriers, Option<File>)>;
    fn forget_cuts(&mut self, ids: &BTreeSet<Uuid>) -> Result<()>;
    fn end_connections(&mut self, ports: &Coverage) -> Result<()>;
    fn forget_attempts(&mut self, addresses: &[Ipv4Addr]) -> Result<()>;
    fn end_filling(&mut self) -> Result<()>;
    fn nodes(&mut self) -> Result<NodesFile>;
    /// It may lack any others, so it must not be written back.
    fn some_nodes(&mut self, _: &BTreeSet<&NodeId>) -> Result<NodesFile> {
        self.nodes()
    }

    fn write_nodes(&mut self, nodes: &NodesFile) -> Result<()>;
    /// `None` if there is no interface.
    fn device(&mut self) -> Result<Option<Device>>;
    fn update_device(&mut self, update: &Update<'_>) -> Result<()>;
    fn marker_path(&self) -> PathBuf;
}

/// The real thing.
pub struct Kernel {
    booted_at: Time,
    session: Option<Session>,
    excerpt: Option<Excerpt>,
}

impl Kernel {
    pub fn new(booted_at: Time) -> Self {
        Self { booted_at, session: None, excerpt: None }
    }

    fn session(&mut self) -> Result<&mut Session> {
        let session = self.session.take().map_or_else(|| Session::on_clock(self.booted_at), Ok)?;
        Ok(self.session.insert(session))
    }
}

impl Host for Kernel {
    fn booted_at(&self) -> Time {
        self.booted_at
    }

    fn table(&mut self) -> Result<Table> {
        self.excerpt = None;
        self.table_again()
    }

    fn excerpt(&mut self, handles: &[u64], flows: BTreeSet<Flow>) -> Result<Option<Table>> {
        // Without the daemon, nobody would have told the caller of a rule that was copied.
        if !daemon::is_running().unwrap_or(false) {
            return Ok(None);
        }
        self.excerpt = Excerpt::of(self.session()?, handles, flows)?;
        self.excerpt.is_some().then(|| self.table_again()).transpose()
    }

    fn table_again(&mut self) -> Result<Table> {
        let mut excerpt =
            self.excerpt.take().map_or_else(|| Excerpt::whole(self.session()?), Ok)?;
        let table = excerpt.table(self.session()?);
        self.excerpt = Some(excerpt);
        table
    }

    fn holds(&mut self, key: &LinkKey, flow: Flow) -> Result<bool> {
        self.session()?.holds(key, flow)
    }

    fn refusing(&mut self) -> Result<BTreeSet<Slot>> {
        self.session()?.refusing()
    }

    fn commit(&mut self, transaction: &Transaction) -> Result<()> {
        self.session()?.commit(transaction)
    }

    fn load(&mut self, script: &str) -> Result<()> {
        nft::load_stamped(script)
    }

    fn remark(&self, _: &str) -> String {
        String::new()
    }

    fn barriers(&mut self) -> Result<(Barriers, Option<File>)> {
        let lock = folder::lock_gate()?;
        Ok((folder::barriers()?, lock))
    }

    fn forget_cuts(&mut self, ids: &BTreeSet<Uuid>) -> Result<()> {
        let _lock = folder::lock_gate()?;
        let edited = barriers::edit_cuts(folder::root(), |cuts| {
            cuts.retain(|cut| !ids.contains(&cut.id));
            Ok(())
        });
        edited.map(drop)
    }

    fn end_connections(&mut self, ports: &Coverage) -> Result<()> {
        conntrack::end(folder::mesh()?.network, |flow| ports.has(flow))
    }

    fn forget_attempts(&mut self, addresses: &[Ipv4Addr]) -> Result<()> {
        denied::forget(self.session()?, addresses)
    }

    fn end_filling(&mut self) -> Result<()> {
        base::end_filling()
    }

    fn nodes(&mut self) -> Result<NodesFile> {
        folder::nodes()
    }

    fn some_nodes(&mut self, nodes: &BTreeSet<&NodeId>) -> Result<NodesFile> {
        folder::some_nodes(nodes)
    }

    fn write_nodes(&mut self, nodes: &NodesFile) -> Result<()> {
        folder::write_nodes(&folder::path(files::NODES), nodes)
    }

    fn device(&mut self) -> Result<Option<Device>> {
        device::read()
    }

    fn update_device(&mut self, update: &Update<'_>) -> Result<()> {
        update.apply()
    }

    fn marker_path(&self) -> PathBuf {
        folder::path(files::MARKER)
    }
}
