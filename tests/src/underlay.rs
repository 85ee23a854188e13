use std::net::Ipv4Addr;

use anyhow::Result;

use crate::Host;

/// The lab's stand-in for the internet: one switch with the network 192.0.2.0/24 and no way out.
pub struct Underlay {
    switch: Host,
}

impl Underlay {
    pub fn new() -> Result<Self> {
        let switch = Host::boot("switch")?;
        switch.run("ip link add name switch up type bridge")?;
        Ok(Self { switch })
    }

    pub fn address(port: u8) -> Ipv4Addr {
        Ipv4Addr::new(192, 0, 2, port)
    }

    /// Gives the host an `eth0` on a port from 1 to 254. The MAC address goes with the port, so that
    /// a rebooted host is not shut out by its neighbours' ARP caches.
    pub fn plug(&self, port: u8, host: &Host) -> Result<()> {
        self.switch.cable(&format!("port{port}"), host, "eth0")?;
        self.switch.run(&format!("ip link set port{port} master switch up"))?;
        host.run(&format!("ip link set eth0 address 02:00:00:00:00:{port:02x} up"))?;
        host.run(&format!("ip address add {}/24 dev eth0", Self::address(port))).map(drop)
    }

    /// Takes the port off the switch or puts it back. Its host still sees a live cable.
    pub fn set_connected(&self, port: u8, is_connected: bool) -> Result<()> {
        let master = if is_connected { "master switch" } else { "nomaster" };
        self.switch.run(&format!("ip link set port{port} {master}")).map(drop)
    }

    /// Has the switch silently drop all between these two ports, or pass it again. Each still
    /// reaches the others. Only one pair can be apart at a time.
    pub fn set_apart(&self, ports: [u8; 2], are_apart: bool) -> Result<()> {
        let state = if are_apart { "on" } else { "off" };
        let set = |port| format!("ip link set port{port} type bridge_slave isolated {state}\n");
        self.switch.sh(&ports.map(set).concat()).map(drop)
    }

    pub fn unplug(&self, port: u8) -> Result<()> {
        self.switch.run(&format!("ip link delete port{port}")).map(drop)
    }
}
