//! The line between the helper's decisions and the machine.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use smm_model::mesh::files;
use smm_model::nodes_file::NodesFile;
use smm_wireguard::device::{self, Device, Update};

use crate::table::{Flow, Reader, Table, Transaction, nft};
use crate::{conntrack, folder};

pub trait Host {
    fn table(&mut self) -> Result<Table>;
    fn holds(&mut self, flow: Flow) -> Result<bool>;
    fn commit(&mut self, transaction: &Transaction) -> Result<()>;
    fn forget(&mut self, flows: &BTreeSet<Flow>) -> Result<()>;
    fn nodes(&mut self) -> Result<NodesFile>;
    fn write_nodes(&mut self, nodes: &NodesFile) -> Result<()>;
    /// `None` if there is no interface.
    fn device(&mut self) -> Result<Option<Device>>;
    fn update_device(&mut self, update: &Update<'_>) -> Result<()>;
    fn marker_path(&self) -> PathBuf;
}

/// The real thing.
#[derive(Default)]
pub struct Kernel {
    reader: Option<Reader>,
}

impl Kernel {
    fn reader(&mut self) -> Result<&mut Reader> {
        let reader = self.reader.take().map_or_else(Reader::open, Ok)?;
        Ok(self.reader.insert(reader))
    }
}

impl Host for Kernel {
    fn table(&mut self) -> Result<Table> {
        self.reader()?.table()
    }

    fn holds(&mut self, flow: Flow) -> Result<bool> {
        self.reader()?.holds(flow)
    }

    fn commit(&mut self, transaction: &Transaction) -> Result<()> {
        nft::commit(transaction)
    }

    fn forget(&mut self, flows: &BTreeSet<Flow>) -> Result<()> {
        conntrack::forget(flows)
    }

    fn nodes(&mut self) -> Result<NodesFile> {
        folder::read_nodes(&folder::path(files::NODES), folder::mesh()?.network)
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
