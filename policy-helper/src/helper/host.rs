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
use smm_model::{LinkKey, Time};
use uuid::Uuid;

use crate::table::watch::Watch;
use crate::table::{Coverage, Flow, Reader, Slot, Table, Transaction, base, denied, nft};
use crate::{conntrack, folder};

pub trait Host {
    /// Names the clock that every deadline of this call is on.
    fn booted_at(&self) -> Time;
    fn now(&self) -> Time {
        clock::time_from(self.booted_at())
    }
    fn table(&mut self) -> Result<Table>;
    /// The ranges alone. [`Self::added`] then gives them again, with the Links that have come since.
    fn begin_adding(&mut self) -> Result<Table> {
        self.table()
    }

    fn added(&mut self) -> Result<Table> {
        self.table()
    }

    /// Whether the gate may have an element for it, under any comment.
    fn is_taken(&mut self, _: Flow) -> bool {
        true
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
    fn write_nodes(&mut self, nodes: &NodesFile) -> Result<()>;
    /// `None` if there is no interface.
    fn device(&mut self) -> Result<Option<Device>>;
    fn update_device(&mut self, update: &Update<'_>) -> Result<()>;
    fn marker_path(&self) -> PathBuf;
}

/// The real thing.
pub struct Kernel {
    booted_at: Time,
    reader: Option<Reader>,
    watch: Option<Watch>,
}

impl Kernel {
    pub fn new(booted_at: Time) -> Self {
        Self { booted_at, reader: None, watch: None }
    }

    fn reader(&mut self) -> Result<&mut Reader> {
        let reader = self.reader.take().map_or_else(|| Reader::on_clock(self.booted_at), Ok)?;
        Ok(self.reader.insert(reader))
    }
}

impl Host for Kernel {
    fn booted_at(&self) -> Time {
        self.booted_at
    }

    fn table(&mut self) -> Result<Table> {
        self.reader()?.table()
    }

    fn begin_adding(&mut self) -> Result<Table> {
        self.watch = Watch::open().ok();
        self.reader()?.ranges()
    }

    fn added(&mut self) -> Result<Table> {
        let (watch, reader) = (self.watch.take(), self.reader()?);
        watch.and_then(|watch| watch.added(reader).ok()).map_or_else(|| reader.table(), Ok)
    }

    fn is_taken(&mut self, flow: Flow) -> bool {
        self.reader().and_then(|reader| reader.is_taken(flow)).unwrap_or(true)
    }

    fn holds(&mut self, key: &LinkKey, flow: Flow) -> Result<bool> {
        self.reader()?.holds(key, flow)
    }

    fn refusing(&mut self) -> Result<BTreeSet<Slot>> {
        self.reader()?.refusing()
    }

    fn commit(&mut self, transaction: &Transaction) -> Result<()> {
        nft::commit(transaction)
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
        denied::forget(self.reader()?, addresses)
    }

    fn end_filling(&mut self) -> Result<()> {
        base::end_filling()
    }

    fn nodes(&mut self) -> Result<NodesFile> {
        folder::nodes()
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
