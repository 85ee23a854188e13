//! Plain WireGuard and Nebula between two nodes, to measure smm against.

use std::net::Ipv4Addr;
use std::process::{Child, Stdio};
use std::time::Instant;

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use smm_lab::probe::{Path, expect_open};
use smm_lab::{Host, Node, Underlay, eventually};
use smm_model::mesh::DEFAULT_MTU;

use crate::pair::{PORTS, Pair};

const WIREGUARD_NETWORK: u8 = 88;
const NEBULA_NETWORK: u8 = 99;

pub struct Nebula {
    pub path: Path,
    daemons: Vec<Child>,
    /// Of the target.
    settings: Value,
}

/// Gives a TCP path through it.
pub fn wireguard(pair: &Pair) -> Result<Path> {
    let key = |node: &Node| node.host.sh("umask 077; wg genkey | tee /tmp/plain.key | wg pubkey");
    let keys = [key(&pair.nodes[0])?, key(&pair.nodes[1])?];
    for (own, other) in [(0, 1), (1, 0)] {
        pair.nodes[own].host.sh(&format!(
            "ip link add plain0 type wireguard || wireguard-go plain0
             wg set plain0 listen-port 4141 private-key /tmp/plain.key \
                peer {} endpoint {}:4141 allowed-ips {}
             ip address add {}/24 dev plain0
             ip link set plain0 mtu {DEFAULT_MTU} up",
            keys[other].trim(),
            Underlay::address(PORTS[other]),
            address(WIREGUARD_NETWORK, other),
            address(WIREGUARD_NETWORK, own),
        ))?;
    }
    open_path(&pair.nodes, WIREGUARD_NETWORK)
}

impl Nebula {
    /// Each node knows the other's address, so there is no lighthouse. The MTU is smm's, which is
    /// more than Nebula's default.
    pub fn start(nodes: &[Node; 2], program: &str) -> Result<Self> {
        let signer = &nodes[0].host;
        signer.install(&format!("{program}-cert"))?;
        signer.sh("cd /tmp; rm -f ca.* [01].*; nebula-cert ca -name bench")?;
        let (mut daemons, mut settings) = (Vec::new(), Value::Null);
        for (own, other) in [(0, 1), (1, 0)] {
            let (host, ip) = (&nodes[own].host, address(NEBULA_NETWORK, own));
            signer.sh(&format!("cd /tmp; nebula-cert sign -name {own} -ip {ip}/24"))?;
            let pem = |name: &str| signer.read(&format!("/tmp/{name}"));
            let anything = json!([{"port": "any", "proto": "any", "host": "any"}]);
            settings = json!({
                "pki": {"ca": pem("ca.crt")?, "cert": pem(&format!("{own}.crt"))?, "key": pem(&format!("{own}.key"))?},
                "static_host_map": {
                    address(NEBULA_NETWORK, other).to_string(): [format!("{}:4242", Underlay::address(PORTS[other]))],
                },
                "listen": {"host": Underlay::address(PORTS[own]), "port": 4242},
                "logging": {"level": "error"},
                "tun": {"dev": "nebula0", "mtu": DEFAULT_MTU},
                "firewall": {"outbound": anything, "inbound": anything},
            });
            host.write("/tmp/nebula.yml", &settings.to_string())?;
            host.install(program)?;
            let mut run = Host::command("nebula");
            daemons
                .push(host.spawn(run.args(["-config", "/tmp/nebula.yml"]).stdout(Stdio::null()))?);
            eventually("Nebula has its address", || {
                Ok(host.run("ip -o address show up")?.contains(&ip.to_string()))
            })?;
        }
        Ok(Self { path: open_path(nodes, NEBULA_NETWORK)?, daemons, settings })
    }

    /// Gives the target these inbound rules. Says when it was told to read them.
    pub fn reload_target(&self, rules: &[Value]) -> Result<Instant> {
        let mut settings = self.settings.clone();
        settings["firewall"]["inbound"] = rules.into();
        self.path.target.host.write("/tmp/nebula.yml", &settings.to_string())?;
        let told = Instant::now();
        Ok(kill(Pid::from_raw(self.daemons[1].id().try_into()?), Signal::SIGHUP).map(|()| told)?)
    }
}

impl Drop for Nebula {
    fn drop(&mut self) {
        for daemon in &mut self.daemons {
            // Both fail only for a process that is gone already.
            let _ = daemon.kill().and_then(|()| daemon.wait());
        }
    }
}

fn address(network: u8, end: usize) -> Ipv4Addr {
    Ipv4Addr::new(10, network, 0, PORTS[end])
}

fn open_path(nodes: &[Node; 2], network: u8) -> Result<Path> {
    let node = |end: usize| Node { address: address(network, end), ..nodes[end].clone() };
    let path = node(0).tcp(&node(1), 5000);
    expect_open(std::slice::from_ref(&path)).map(|()| path)
}
