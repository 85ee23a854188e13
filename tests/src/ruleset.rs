//! The hub's nftables state, read and tampered with from outside the product.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use socket2::{Domain, Protocol, Socket, Type};
use std::io::Read;

use crate::probe::Path;
use crate::{Host, Hub};

pub const TABLE: &str = "inet ochenstarik_smm";

impl Hub {
    /// Runs nft commands as one transaction.
    pub fn nft(&self, commands: &str) -> Result<String> {
        self.host.output(Host::command("nft").arg(commands))?.success()
    }

    /// The lines of the `links` chain that carry the path's comment.
    pub fn rules(&self, path: &Path) -> Result<Vec<String>> {
        let comment = format!("\"{}\"", path.comment());
        let chain = self.host.run(&format!("nft -a list chain {TABLE} links"))?;
        Ok(chain.lines().filter(|line| line.contains(&comment)).map(str::to_owned).collect())
    }

    /// The elements of the `live` set, as nft's JSON has them.
    pub fn elements(&self) -> Result<Vec<Value>> {
        let listing: Value = self.host.run(&format!("nft -j list set {TABLE} live"))?.parse()?;
        let objects = listing["nftables"].as_array().context("nft listed nothing")?;
        let elements = objects.iter().filter_map(|object| object["set"]["elem"].as_array());
        Ok(elements.flatten().map(|element| element["elem"].clone()).collect())
    }

    pub fn element(&self, path: &Path) -> Result<Option<Value>> {
        Ok(self.elements()?.into_iter().find(|element| element["comment"] == path.comment()))
    }

    /// How many packets the gate has passed under these single Links.
    pub fn packets_passed(&self, paths: &[Path]) -> Result<u64> {
        let elements = self.elements()?;
        let count = |path: &Path| {
            let element = elements.iter().find(|element| element["comment"] == path.comment());
            let packets = element.and_then(|element| element["counter"]["packets"].as_u64());
            packets.with_context(|| format!("the gate has no element for `{path}`"))
        };
        paths.iter().map(count).sum()
    }

    /// Adds the rule and the element of a Link by hand.
    pub fn plant(&self, path: &Path) -> Result<()> {
        self.nft(&format!("{}; {}", path.add_rule(), path.add_element())).map(drop)
    }

    /// The kernel's count of nftables commits, which any write moves.
    pub fn ruleset_generation(&self) -> Result<u32> {
        const GET_GENERATION: u16 = 0x0a10;
        let answer = self.host.ask_netfilter(GET_GENERATION)?;
        let first_attribute = answer.get(24..28).context("a short netlink answer")?;
        Ok(u32::from_be_bytes(first_attribute.try_into()?))
    }

    pub fn flush_conntrack(&self) -> Result<()> {
        self.host.flush_conntrack()
    }
}

impl Host {
    /// As `conntrack -F` does.
    pub fn flush_conntrack(&self) -> Result<()> {
        const DELETE_CONNECTIONS: u16 = 0x0102;
        let answer = self.ask_netfilter(DELETE_CONNECTIONS)?;
        ensure!(answer.get(16..20) == Some(&[0; 4]), "the kernel refused to flush conntrack");
        Ok(())
    }

    /// Sends a message with no attributes, and gives the first answer.
    fn ask_netfilter(&self, message: u16) -> Result<Vec<u8>> {
        const REQUEST_AND_ACKNOWLEDGE: u16 = 5;
        let mut request = [0; 20];
        request[..4].copy_from_slice(&20_u32.to_ne_bytes());
        request[4..6].copy_from_slice(&message.to_ne_bytes());
        request[6..8].copy_from_slice(&REQUEST_AND_ACKNOWLEDGE.to_ne_bytes());
        let netfilter = Some(Protocol::from(nix::libc::NETLINK_NETFILTER));
        let netlink = Domain::from(nix::libc::AF_NETLINK);
        let mut socket = self.enter(|| Socket::new(netlink, Type::RAW, netfilter))?;
        socket.send(&request)?;
        let mut answer = [0; 256];
        let length = socket.read(&mut answer)?;
        Ok(answer[..length].into())
    }
}

impl Path {
    pub fn comment(&self) -> String {
        format!("smm:{}", self.helper_operands().replace(' ', ":"))
    }

    /// The nft command that adds the path's rule.
    pub fn add_rule(&self) -> String {
        let (source, target) = (self.source.address, self.target.address);
        format!(
            "add rule {TABLE} links ip saddr {source} ip daddr {target} {} dport {} counter accept comment \"{}\"",
            self.protocol.name(),
            self.port,
            self.comment()
        )
    }

    /// The nft command that adds the path's element, with no deadline.
    pub fn add_element(&self) -> String {
        format!("add element {TABLE} live {{ {} comment \"{}\" }}", self.tuple(), self.comment())
    }

    pub fn delete_element(&self) -> String {
        format!("delete element {TABLE} live {{ {} }}", self.tuple())
    }

    fn tuple(&self) -> String {
        let (source, target) = (self.source.address, self.target.address);
        format!("{source} . {target} . {} . {}", self.protocol.name(), self.port)
    }
}
