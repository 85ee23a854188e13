//! Hubs of each size, built through the API when a row first asks for one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Result, ensure};
use rusqlite::Connection;
use smm_lab::probe::{Path, expect_open};
use smm_lab::{Lab, Node, TABLE};
use tempfile::TempDir;

use crate::fleet::{self, Fleet};

/// The Links on a hub that stands for "no load".
pub const FEW_LINKS: usize = 10;
pub const PORTS: [u16; 10] = [22, 80, 443, 3306, 5432, 6379, 8080, 8443, 9090, 9100];
const MOST_AGENTS: usize = 4000;

#[derive(Default)]
pub struct Meshes(RefCell<BTreeMap<usize, Rc<Mesh>>>);

/// A hub with this many Links, a simulated agent for every ten or 4,000 in all, and two nodes that carry traffic.
pub struct Mesh {
    pub links: usize,
    pub fleet: Fleet,
    pub lab: Lab,
    /// Open, and the last in the chain.
    pub tcp: Path,
    pub udp: Path,
    state: TempDir,
}

impl Meshes {
    /// The mesh that rows share. They leave its Links as they found them.
    pub fn with(&self, links: usize) -> Result<Rc<Mesh>> {
        let known = self.0.borrow().get(&links).cloned();
        let mesh = known.map_or_else(|| Mesh::build(links).map(Rc::new), Ok)?;
        self.0.borrow_mut().insert(links, mesh.clone());
        mesh.fleet.check().map(|()| mesh)
    }

    /// For one whose agents would slow the rows that follow.
    pub fn close_one(&self, links: usize) {
        self.0
            .borrow_mut()
            .remove(&links)
            .and_then(Rc::into_inner)
            .into_iter()
            .for_each(Mesh::close);
    }

    pub fn close(self) {
        self.0.take().into_values().filter_map(Rc::into_inner).for_each(Mesh::close);
    }
}

impl Mesh {
    pub fn build(links: usize) -> Result<Self> {
        Self::around(Lab::boot()?, links)
    }

    /// The server is on a host of its own, behind TLS.
    pub fn build_on_postgres(links: usize) -> Result<Self> {
        let mut lab = Lab::boot()?;
        lab.use_postgres()?;
        Self::around(lab, links)
    }

    fn around(mut lab: Lab, links: usize) -> Result<Self> {
        // A lab's files are in memory, where a commit would wait for no disk.
        let state = tempfile::Builder::new().prefix("smm-bench-").tempdir_in("/var/tmp")?;
        let folder = state.path().display();
        lab.hub
            .host
            .sh(&format!("cp -a /var/lib/smm/. {folder}; mount --bind {folder} /var/lib/smm"))?;
        if let Some(postgres) = &mut lab.postgres {
            let (data, on_disk) = ("/var/lib/postgresql", format!("{folder}/postgresql"));
            postgres.stop()?;
            postgres.host.sh(&format!("cp -a {data} {on_disk}; mount --bind {on_disk} {data}"))?;
            // PostgreSQL's defaults, where the lab's server is made small.
            postgres.host.sh(&format!(
                "printf 'shared_buffers = 128MB\nmax_wal_size = 1GB\n' >>{data}/postgresql.conf"
            ))?;
            postgres.start()?;
        }
        lab.hub.start()?;
        let [source, target]: [Node; 2] = lab.join_all(["source", "target"])?;
        let [tcp, udp] = source.tcp_and_udp(&target, 5000);

        let agents = (links / PORTS.len()).min(MOST_AGENTS);
        let fleet = Fleet::enrol(&lab.hub, agents)?;
        let ports = |agent: usize| PORTS.into_iter().chain(9101..).take((links + agent) / agents);
        fleet.open((0..agents).map(|agent| match agent {
            // Two short, to make room for the two that carry traffic.
            0 => (fleet::name(0), target.name().into(), ports(0).skip(2).collect()),
            _ => (fleet::name(agent), fleet::name(agent - 1), ports(agent).collect()),
        }))?;
        let paths = [udp.clone(), tcp.clone()];
        lab.hub.allow(&paths)?;
        expect_open(&paths)?;
        fleet.come_alive()?;
        let mesh = Self { links, fleet, lab, tcp, udp, state };
        mesh.lab.hub.settle()?;
        mesh.pass().map(|()| mesh)
    }

    /// `smm reconcile`, which must find every Link in the kernel and right.
    pub fn pass(&self) -> Result<()> {
        let report = self.lab.hub.json("reconcile")?;
        ensure!(report["converged"] == self.links && report["changed"] == 0, "drift: {report}");
        Ok(())
    }

    pub fn list_table(&self) -> Result<String> {
        self.lab.hub.host.run(&format!("nft -j list table {TABLE}"))
    }

    /// The table as a script for `nft -f`.
    pub fn table_script(&self) -> Result<String> {
        self.lab.hub.host.run(&format!("nft list table {TABLE}"))
    }

    pub fn database(&self, file: &str) -> Result<Connection> {
        Ok(Connection::open(self.state.path().join("control").join(file))?)
    }

    pub fn close(self) {
        self.lab.close();
    }
}
