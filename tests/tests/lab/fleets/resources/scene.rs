//! `app` reaches the resource `rds` through `gate`. The database is on a LAN of `gate`'s, and has no
//! route to anywhere else.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use smm_lab::{Agent, Host, Lab, Node, eventually, slowed};
use socket2::{Domain, Protocol, Socket, Type};

pub const NETWORK: &str = "198.51.100.0/25";
/// The database's addresses. The last is outside [`NETWORK`].
pub const FIRST: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 2);
pub const SECOND: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 3);
pub const OUTSIDE: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 200);
pub const PORT: u16 = 5432;
pub const ADD: &str = "node add rds --address db.internal --via gate";
pub const SILENCE: Duration = Duration::from_millis(300);

pub struct Scene {
    pub lab: Lab,
    pub app: Node,
    pub agent: Agent,
    pub gate: Node,
    pub db: Node,
    /// The database, by the mesh address of `rds`.
    pub rds: Node,
}

/// Both ends of a TCP connection.
pub struct Live {
    pub client: TcpStream,
    pub server: TcpStream,
}

impl Scene {
    /// With a Link from `app` to [`PORT`], which has been seen to pass.
    pub fn new() -> Result<Self> {
        let mut scene = Self::without_resource(NETWORK)?;
        scene.serve()?;
        Ok(scene)
    }

    pub fn without_resource(networks: &str) -> Result<Self> {
        let (mut lab, [app]) = Lab::with_nodes(["app"])?;
        let db = Node { host: Host::boot("db")?, address: FIRST };
        db.host.sh(&format!(
            "ip link add lan up type bridge
             for at in {FIRST} {SECOND} {OUTSIDE}; do ip address add $at/24 dev lan; done"
        ))?;
        let (agent, gate) = add_gate(&mut lab, &db, ("gate", 1), networks)?;
        Ok(Self { lab, app, agent, gate, rds: db.clone(), db })
    }

    pub fn serve(&mut self) -> Result<()> {
        self.smm(ADD)?;
        self.rds = self.resource("rds")?;
        self.smm(&format!("link add app rds {PORT}"))?;
        self.connect(PORT).map(drop)
    }

    pub fn smm(&self, arguments: &str) -> Result<String> {
        self.lab.hub.smm(arguments)
    }

    pub fn resource(&self, name: &str) -> Result<Node> {
        let shown = self.lab.hub.json(&format!("node show {name}"))?;
        let address = shown["address"].as_str().context("it has no address")?.parse()?;
        Ok(Node { address, ..self.db.clone() })
    }

    #[track_caller]
    pub fn connect(&self, port: u16) -> Result<Live> {
        connect(&self.app, &self.rds, port)
    }

    #[track_caller]
    pub fn expect_closed(&self, port: u16) -> Result<()> {
        ensure!(!syn_arrives(&self.app, &self.rds, port)?, "port {port} should be closed");
        Ok(())
    }

    /// Waits until the hub shows this about `rds`.
    #[track_caller]
    pub fn expect_shown(&self, text: &str) -> Result<()> {
        let is_shown = || Ok(self.smm("node show rds --json")?.contains(text));
        eventually(&format!("the hub shows {text:?}"), is_shown).map(drop)
    }

    /// All that serving may change on `gate`.
    pub fn kernel_state(&self) -> Result<String> {
        self.gate.host.sh("ip xfrm policy; nft list ruleset; ip rule; cd /proc/sys/net/ipv4/conf
                           grep . */forwarding */src_valid_mark")
    }
}

/// A node at 198.51.100.`place` on the database's LAN. It does not forward, and has a strict `rp_filter`.
pub fn add_gate(
    lab: &mut Lab,
    db: &Node,
    (name, place): (&str, u8),
    networks: &str,
) -> Result<(Agent, Node)> {
    let host = lab.add_host(name)?;
    host.cable("eth1", &db.host, name)?;
    db.host.run(&format!("ip link set {name} master lan up"))?;
    host.sh(&format!("ip address add 198.51.100.{place}/24 dev eth1; ip link set eth1 up"))?;
    host.tune("ipv4/ip_forward", 0)?;
    host.tune("ipv4/conf/all/rp_filter", 1)?;
    point_name(&host, &[FIRST])?;
    let mut agent = Agent::install(host)?;
    agent.settings.extend((!networks.is_empty()).then(|| ("Agent__Resources", networks.into())));
    // A change must be reported without waiting for its turn.
    agent.settings.insert("Agent__ReportSeconds", "60".into());
    agent.enlist(&lab.hub).map(|node| (agent, node))
}

/// Gives `db.internal` these addresses.
pub fn point_name(host: &Host, addresses: &[Ipv4Addr]) -> Result<()> {
    let lines: String = addresses.iter().map(|at| format!("{at} db.internal\n")).collect();
    host.write("/etc/host.conf", "multi on\n")?;
    host.write("/etc/hosts.new", &format!("127.0.0.1 localhost\n{lines}"))?;
    host.run("mv /etc/hosts.new /etc/hosts").map(drop)
}

/// Waits until a new connection carries data both ways.
#[track_caller]
pub fn connect(source: &Node, target: &Node, port: u16) -> Result<Live> {
    let listener = target.host.bind(|| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)))?;
    let (to, mut client) = ((target.address, port).into(), None);
    eventually(&format!("{to} takes a connection"), || {
        client = source.host.enter(|| Ok(TcpStream::connect_timeout(&to, slowed(SILENCE)).ok()))?;
        Ok(client.is_some())
    })?;
    let live = Live { client: client.context("no connection")?, server: listener.accept()?.0 };
    live.expect_alive().map(|()| live)
}

/// Whether the first packet of a connection reaches any address of the target's host.
pub fn syn_arrives(source: &Node, target: &Node, port: u16) -> Result<bool> {
    let tap = target.host.enter(|| Socket::new(Domain::IPV4, Type::RAW, Some(Protocol::TCP)))?;
    let to = (target.address, port).into();
    source.host.enter(|| Ok(TcpStream::connect_timeout(&to, slowed(SILENCE)).is_ok()))?;
    tap.set_nonblocking(true)?;
    let mut packet = [0; 128];
    while (&tap).read(&mut packet).is_ok() {
        if packet[22..24] == port.to_be_bytes() && packet[33] & 0x02 != 0 {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn udp_socket(node: &Node, address: Ipv4Addr, port: u16) -> Result<UdpSocket> {
    let socket = node.host.bind(|| UdpSocket::bind((address, port)))?;
    socket.set_read_timeout(Some(slowed(SILENCE)))?;
    Ok(socket)
}

/// Whether a datagram for `to` reaches the server, and its answer the client.
pub fn is_answered(client: &UdpSocket, to: Ipv4Addr, server: &UdpSocket) -> Result<bool> {
    client.send_to(b"word", (to, server.local_addr()?.port()))?;
    let Ok((_, from)) = server.recv_from(&mut [0; 4]) else { return Ok(false) };
    server.send_to(b"word", from)?;
    Ok(client.recv_from(&mut [0; 4]).is_ok_and(|(_, from)| from.ip() == to))
}

impl Live {
    #[track_caller]
    pub fn expect_alive(&self) -> Result<()> {
        for (mut speaker, mut hearer) in self.ways() {
            hearer.set_read_timeout(Some(slowed(smm_lab::PATIENCE)))?;
            speaker.write_all(b"word")?;
            hearer.read_exact(&mut [0; 4]).context("a word was not heard")?;
        }
        Ok(())
    }

    /// Neither end hears the other any more.
    #[track_caller]
    pub fn expect_cut(&self) -> Result<()> {
        for (mut speaker, mut hearer) in self.ways() {
            hearer.set_read_timeout(Some(slowed(SILENCE)))?;
            // A word that the speaker's own kernel refuses is unheard like any other.
            let _ = speaker.write_all(b"word");
            ensure!(!hearer.read(&mut [0; 4]).is_ok_and(|length| length > 0), "a word was heard");
        }
        Ok(())
    }

    /// Cut, and both ends have been told so.
    #[track_caller]
    pub fn expect_reset(&self) -> Result<()> {
        self.expect_cut()?;
        let are_reset = || Ok(self.ways().iter().all(|(end, _)| end.peer_addr().is_err()));
        eventually("both ends are reset", are_reset).map(drop)
    }

    fn ways(&self) -> [(&TcpStream, &TcpStream); 2] {
        [(&self.server, &self.client), (&self.client, &self.server)]
    }
}
