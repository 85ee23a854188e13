use std::net::Ipv4Addr;

use anyhow::{Context, Result, anyhow, bail};

use crate::{Agent, CONTROL_USER, Host, Hub, Node, Postgres, Underlay};

/// The hub's DNS name. Each host's `/etc/hosts` stands in for DNS.
pub const HUB_NAME: &str = "hub.example.test";
const HUB_PORT: u8 = 1;
/// Out of the way, so that every other host has the address that it has beside SQLite.
const HUBS_POSTGRES_PORT: u8 = 250;

/// A hub on an underlay, and the nodes that have joined it.
///
/// Dropping it prints the daemons' logs, which the test harness shows for a failed test only.
/// [`Lab::close`] ends it in silence.
pub struct Lab {
    pub hub: Hub,
    /// From [`Lab::use_postgres`].
    pub postgres: Option<Postgres>,
    pub underlay: Underlay,
    pub nodes: Vec<Node>,
    routers: Vec<Host>,
    endpoint: String,
    last_port: u8,
    print_logs: bool,
}

impl Lab {
    /// A running hub with these nodes and no Link.
    pub fn with_nodes<const N: usize>(names: [&str; N]) -> Result<(Self, [Node; N])> {
        let mut lab = Self::boot()?;
        lab.hub.start()?;
        let nodes = lab.join_all(names)?;
        Ok((lab, nodes))
    }

    /// A running hub, known as [`HUB_NAME`], with these settings of control.
    pub fn named(settings: &[(&'static str, &str)]) -> Result<Self> {
        let mut lab = Self::boot_at(HUB_NAME)?;
        lab.hub.settings.extend(settings.iter().map(|(name, value)| (*name, value.to_string())));
        lab.hub.start()?;
        Ok(lab)
    }

    /// An initialised hub whose daemons have yet to start.
    pub fn boot() -> Result<Self> {
        Self::boot_at(&Underlay::address(HUB_PORT).to_string())
    }

    pub fn boot_at(endpoint: &str) -> Result<Self> {
        Self::around(Hub::boot()?, endpoint)
    }

    /// As [`Lab::boot`], with the hub in an unprivileged container.
    pub fn boot_in_user_namespace() -> Result<Self> {
        Self::around(Hub::install(Host::boot_in_user_namespace("hub")?)?, HUB_NAME)
    }

    fn around(hub: Hub, endpoint: &str) -> Result<Self> {
        let underlay = Underlay::new()?;
        let mut lab = Self {
            hub,
            postgres: None,
            underlay,
            nodes: Vec::new(),
            routers: Vec::new(),
            endpoint: endpoint.into(),
            last_port: HUB_PORT,
            print_logs: true,
        };
        lab.underlay.plug(HUB_PORT, &lab.hub.host)?;
        lab.init_hub()?;
        match std::env::var("SMM_LAB_STORE").unwrap_or_default().as_str() {
            "" | "sqlite" => {}
            "postgres" => lab.use_postgres()?,
            other => bail!("SMM_LAB_STORE is {other:?}, and must be sqlite or postgres"),
        }
        Ok(lab)
    }

    /// A new host on the underlay, outside the mesh.
    pub fn add_host(&mut self, name: &str) -> Result<Host> {
        self.plug_in(Host::boot(name)?)
    }

    /// A machine with the hub's programs, neither initialised nor started, and its port on the switch.
    pub fn add_hub(&mut self, name: &str) -> Result<(Hub, u8)> {
        Ok((Hub::install(self.add_host(name)?)?, self.last_port))
    }

    pub fn add_host_in_user_namespace(&mut self, name: &str) -> Result<Host> {
        self.plug_in(Host::boot_in_user_namespace(name)?)
    }

    /// A running server with an empty database. The hub gets the file that its URL names as `sslrootcert`.
    pub fn add_postgres(&mut self) -> Result<Postgres> {
        let host = self.plug_in(Postgres::boot_host("postgres")?)?;
        let postgres = Postgres::primary(host, self.last_port)?;
        postgres.give_ca_to(&self.hub.host).map(|()| postgres)
    }

    /// Moves the running hub's database to a new server.
    pub fn move_to_postgres(&mut self) -> Result<Postgres> {
        let postgres = self.add_postgres()?;
        self.hub.move_store(&postgres.url()).map(|()| postgres)
    }

    /// Gives a hub whose control has never run its database in PostgreSQL. Does nothing if it has that.
    pub fn use_postgres(&mut self) -> Result<()> {
        if self.postgres.is_some() {
            return Ok(());
        }
        let host = Postgres::boot_host("postgres")?;
        self.underlay.plug(HUBS_POSTGRES_PORT, &host)?;
        let postgres = self.postgres.insert(Postgres::primary(host, HUBS_POSTGRES_PORT)?);
        let server = serde_json::json!({"url": postgres.url(), "ca": postgres.ca()?});
        let mut install = Host::command("install");
        install.args([
            "-m",
            "600",
            "-o",
            CONTROL_USER,
            "/dev/stdin",
            "/var/lib/smm/control/postgres.json",
        ]);
        self.hub.host.feed(&mut install, &server.to_string())?.success().map(drop)
    }

    /// A running server that streams from `primary`, which does not wait for it.
    pub fn add_postgres_replica(&mut self, primary: &Postgres) -> Result<Postgres> {
        let host = self.plug_in(Postgres::boot_host("replica")?)?;
        Postgres::replica(host, self.last_port, primary)
    }

    fn plug_in(&mut self, host: Host) -> Result<Host> {
        self.last_port = self.last_port.checked_add(1).context("the underlay is full")?;
        self.underlay.plug(self.last_port, &host)?;
        Self::teach_hub_name(&host)?;
        Ok(host)
    }

    /// A new host at 192.168.1.2, behind a router of its own that lets only replies in.
    pub fn add_host_behind_nat(&mut self, name: &str) -> Result<Host> {
        let (router, host) = (self.add_host("router")?, Host::boot(name)?);
        router.cable("lan0", &host, "eth0")?;
        router.sh("ip address add 192.168.1.1/24 dev lan0; ip link set lan0 up")?;
        router.tune("ipv4/ip_forward", 1)?;
        router
            .feed(Host::command("nft").args(["-f", "-"]), include_str!("router.nft"))?
            .success()?;
        self.routers.push(router);
        host.sh("ip address add 192.168.1.2/24 dev eth0; ip link set eth0 up
                 ip route add default via 192.168.1.1")?;
        Self::teach_hub_name(&host)?;
        Ok(host)
    }

    /// Moves the hub to 192.168.9.2, behind a router that takes over its address and forwards
    /// nothing yet. Its chain `ip router forwarded` is for the rules that do.
    pub fn put_hub_behind_router(&mut self) -> Result<Host> {
        let router = Host::boot("router")?;
        self.underlay.unplug(HUB_PORT)?;
        self.underlay.plug(HUB_PORT, &router)?;
        router.cable("lan0", &self.hub.host, "eth0")?;
        router.tune("ipv4/ip_forward", 1)?;
        router
            .feed(Host::command("nft").args(["-f", "-"]), include_str!("router.nft"))?
            .success()?;
        router.sh("ip address add 192.168.9.1/24 dev lan0; ip link set lan0 up
             nft 'add chain ip router forwarded { type nat hook prerouting priority -100; }'
             nft add rule ip router through ct status dnat accept")?;
        self.hub.host.sh("ip address add 192.168.9.2/24 dev eth0; ip link set eth0 up
             ip route add default via 192.168.9.1")?;
        self.routers.push(router.clone());
        Ok(router)
    }

    /// That of the host last added behind a NAT.
    pub fn router(&self) -> Result<&Host> {
        self.routers.last().context("no host is behind a NAT")
    }

    /// Gives the hub another network, and has `node` route that network into its tunnel. Returns a
    /// printer there, and the hub as its gateway.
    pub fn add_lan(&self, node: &Node) -> Result<(Node, Node)> {
        let printer =
            Node { host: Host::boot("printer")?, address: Ipv4Addr::new(198, 51, 100, 2) };
        let gateway = Node { host: self.hub.host.clone(), address: Ipv4Addr::new(198, 51, 100, 1) };
        gateway.host.cable("lan", &printer.host, "lan")?;
        for end in [&gateway, &printer] {
            end.host
                .sh(&format!("ip address add {}/24 dev lan; ip link set lan up", end.address))?;
        }
        printer.host.run(&format!("ip route add default via {}", gateway.address))?;
        node.host.sh("wg set smm0 peer $(wg show smm0 peers) allowed-ips 0.0.0.0/0
             ip route add 198.51.100.0/24 dev smm0")?;
        Ok((printer, gateway))
    }

    /// A new host whose agent has joined and runs.
    pub fn add_agent(&mut self, name: &str) -> Result<(Agent, Node)> {
        let mut agent = Agent::install(self.add_host(name)?)?;
        agent.enlist(&self.hub).map(|node| (agent, node))
    }

    pub fn add_agent_behind_nat(&mut self, name: &str) -> Result<(Agent, Node)> {
        let mut agent = Agent::install(self.add_host_behind_nat(name)?)?;
        agent.enlist(&self.hub).map(|node| (agent, node))
    }

    pub fn join(&mut self, name: &str) -> Result<Node> {
        let node = Node::join(self.add_host(name)?, &self.hub)?;
        self.nodes.push(node.clone());
        Ok(node)
    }

    pub fn join_all<const N: usize>(&mut self, names: [&str; N]) -> Result<[Node; N]> {
        let nodes: Vec<_> = names.iter().map(|name| self.join(name)).collect::<Result<_>>()?;
        nodes.try_into().map_err(|_| anyhow!("a node went missing"))
    }

    /// Kills the hub and boots a new one with nothing of the old but smm's files. The daemons are
    /// left for the caller to start.
    pub fn reboot_hub(&mut self) -> Result<()> {
        self.hub.kill_daemons();
        eprintln!("{}--- reboot", self.hub.logs());
        self.hub.reboot(&self.underlay, HUB_PORT)?;
        self.hub.settings.clear();
        self.init_hub()
    }

    /// Has every node shake hands with a hub that has lost its session keys.
    pub fn reconnect_nodes(&self) -> Result<()> {
        self.nodes.iter().try_for_each(|node| node.reconnect(&self.hub))
    }

    pub fn close(mut self) {
        self.print_logs = false;
    }

    /// It is safe to repeat.
    fn init_hub(&self) -> Result<()> {
        self.hub.host.run(&format!("smm-control init --endpoint {}", self.endpoint)).map(drop)
    }

    fn teach_hub_name(host: &Host) -> Result<()> {
        host.sh(&format!("echo '{} {HUB_NAME}' >>/etc/hosts", Underlay::address(HUB_PORT)))
            .map(drop)
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if self.print_logs {
            eprint!("{}", self.hub.logs());
            self.postgres.iter().for_each(|it| eprint!("--- postgres\n{}", it.log()));
        }
    }
}
