use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use futures_util::{Stream, StreamExt, TryStreamExt};
use ipnet::Ipv4Net;
use netlink_packet_core::Parseable;
use netlink_packet_route::address::{AddressAttribute, AddressMessage};
use netlink_packet_route::link::{LinkAttribute, LinkFlags, LinkMessage};
use netlink_packet_route::route::{
    RouteAddress, RouteAttribute, RouteFlags, RouteMessage, RouteScope,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage};
use netlink_sys::protocols::NETLINK_ROUTE;
use nix::errno::Errno;
use nix::libc::{RT_TABLE_LOCAL, RT_TABLE_MAIN, RTM_GETADDR, RTM_GETROUTE};
use nix::net::if_::if_indextoname;
use rtnetlink::packet_core::NetlinkPayload;
use rtnetlink::{Handle, LinkUnspec, LinkWireguard, MulticastGroup, RouteMessageBuilder};
use smm_model::direct::DIRECT_INTERFACE;
use smm_model::mesh::INTERFACE;

use crate::netlink::{self, bytes_of};

/// The interface's existence, state, address and route, over netlink.
pub struct Interface {
    handle: Handle,
    name: &'static str,
}

/// The way that a packet would leave.
pub struct Route {
    pub interface: String,
    /// The table that a routing rule chose, if not the usual one.
    pub other_table: Option<u32>,
}

impl Interface {
    /// For `smm0`. Needs a tokio runtime, which then drives the connection.
    pub fn connect() -> Result<Self> {
        let (connection, handle, _) = rtnetlink::new_connection().context("cannot open netlink")?;
        tokio::spawn(connection);
        Ok(Self { handle, name: INTERFACE })
    }

    /// Another one, over the same connection.
    pub fn other(&self, name: &'static str) -> Self {
        Self { handle: self.handle.clone(), name }
    }

    /// Yields each time that `smm0` is deleted, or goes with its `wireguard-go`.
    pub fn removals() -> Result<impl Stream<Item = ()> + Unpin> {
        let (connection, _, notices) = rtnetlink::new_multicast_connection(&[MulticastGroup::Link])
            .context("cannot listen to netlink")?;
        tokio::spawn(connection);
        let name = LinkAttribute::IfName(INTERFACE.into());
        Ok(notices.filter_map(move |(notice, _)| {
            std::future::ready(match notice.payload {
                NetlinkPayload::InnerMessage(RouteNetlinkMessage::DelLink(link)) => {
                    link.attributes.contains(&name).then_some(())
                }
                _ => None,
            })
        }))
    }

    pub async fn exists(&self) -> Result<bool> {
        Ok(self.link().await?.is_some())
    }

    /// Creates the interface, down, unless it exists. True if it was created.
    pub async fn create(&self) -> Result<bool> {
        if self.exists().await? {
            return Ok(false);
        }
        match self.handle.link().add(LinkWireguard::new(self.name).build()).execute().await {
            Err(error) if is(&error, Errno::EOPNOTSUPP) => start_userspace(self.name)?,
            added => added.with_context(|| format!("cannot create {}", self.name))?,
        }
        Ok(true)
    }

    /// Removes the interface, which also ends a `wireguard-go`. True if it was there.
    pub async fn remove(&self) -> Result<bool> {
        let Some(link) = self.link().await? else { return Ok(false) };
        match self.handle.link().del(link.header.index).execute().await {
            // Another program has just removed it, as `smm-firewall run` does at a disable.
            Err(error) if is(&error, Errno::ENODEV) => Ok(true),
            removed => {
                removed.map(|()| true).with_context(|| format!("cannot remove {}", self.name))
            }
        }
    }

    /// What is not as it should be, of `state`, `MTU`, `address` and `route`. A lone address needs no route.
    pub async fn faults(&self, address: Ipv4Net, mtu: u16) -> Result<Vec<&'static str>> {
        let link = self.existing_link().await?;
        let index = link.header.index;
        let other = address.hosts().find(|host| *host != address.addr());
        let is_routed = match other {
            Some(other) => {
                self.route(other.into()).await.is_some_and(|it| it.interface == self.name)
            }
            None => true,
        };
        let checks = [
            ("state", link.header.flags.contains(LinkFlags::Up)),
            ("MTU", link.attributes.contains(&LinkAttribute::Mtu(mtu.into()))),
            ("address", addresses()?.contains(&(address, index))),
            ("route", is_routed),
        ];
        Ok(checks.into_iter().filter(|(_, right)| !right).map(|(what, _)| what).collect())
    }

    /// Mends the [`Self::faults`], and gives them.
    pub async fn mend(&self, address: Ipv4Net, mtu: u16) -> Result<Vec<&'static str>> {
        let faults = self.faults(address, mtu).await?;
        if faults.is_empty() {
            return Ok(faults);
        }
        let index = self.existing_link().await?.header.index;
        let route = RouteMessageBuilder::<Ipv4Addr>::new()
            .destination_prefix(address.network(), address.prefix_len())
            .output_interface(index)
            .pref_source(address.addr())
            .scope(RouteScope::Link);
        let steps = async {
            let link = LinkUnspec::new_with_index(index).mtu(mtu.into()).up();
            self.handle.link().set(link.build()).execute().await?;
            let add = self.handle.address().add(index, address.addr().into(), address.prefix_len());
            add.replace().execute().await?;
            match address.prefix_len() {
                32 => Ok(()),
                _ => self.handle.route().add(route.build()).replace().execute().await,
            }
        };
        steps
            .await
            .with_context(|| format!("cannot mend {}'s {}", self.name, faults.join(", ")))?;
        Ok(faults)
    }

    /// Makes it the way to this network in a routing table of its own.
    pub async fn route_in(&self, table: u32, network: Ipv4Net) -> Result<()> {
        let route = RouteMessageBuilder::<Ipv4Addr>::new()
            .destination_prefix(network.network(), network.prefix_len())
            .output_interface(self.existing_link().await?.header.index)
            .table_id(table)
            .scope(RouteScope::Link);
        let added = self.handle.route().add(route.build()).replace().execute().await;
        added.with_context(|| format!("cannot add a route by {}", self.name))
    }

    /// A network of this machine that shares addresses with the mesh, as `NETWORK on INTERFACE`.
    /// A wider route, such as the default, is none: the mesh's own route is the more specific.
    pub async fn overlap(&self, mesh: Ipv4Net) -> Result<Option<String>> {
        let mut found = addresses()?;
        found.retain(|(own, _)| own.contains(&mesh) || mesh.contains(own));
        let question = bytes_of(&RouteMessageBuilder::<Ipv4Addr>::new().build());
        let routes = netlink::dump(NETLINK_ROUTE, RTM_GETROUTE, question, |route| {
            let route = RouteMessage::parse(route)?;
            Ok(destination(&route).filter(|to| mesh.contains(to)).zip(outlet(&route)))
        });
        found.extend(routes.context("cannot list routes")?);
        let named =
            found.into_iter().filter_map(|(net, index)| Some((net, if_indextoname(index).ok()?)));
        let mut named = named.map(|(net, name)| (net, name.to_string_lossy().into_owned()));
        Ok(named
            .find(|(_, name)| ![INTERFACE, DIRECT_INTERFACE].contains(&name.as_str()))
            .map(|(net, name)| format!("{net} on {name}")))
    }

    /// `None` if the packet would be refused. A lookup, as a table may be huge.
    pub async fn route(&self, to: IpAddr) -> Option<Route> {
        let mut query = match to {
            IpAddr::V4(to) => {
                RouteMessageBuilder::<Ipv4Addr>::new().destination_prefix(to, 32).build()
            }
            IpAddr::V6(to) => {
                RouteMessageBuilder::<Ipv6Addr>::new().destination_prefix(to, 128).build()
            }
        };
        query.header.flags.set(RouteFlags::LookupTable, to.is_ipv4());
        let route = self.handle.route().get(query).execute().try_next().await.ok()??;
        let usual = [RT_TABLE_MAIN, RT_TABLE_LOCAL].map(u32::from);
        let other_table = route.attributes.iter().find_map(|attribute| match attribute {
            RouteAttribute::Table(table) if !usual.contains(table) => Some(*table),
            _ => None,
        });
        let interface = if_indextoname(outlet(&route)?).ok()?.to_string_lossy().into_owned();
        Some(Route { interface, other_table })
    }

    async fn link(&self) -> Result<Option<LinkMessage>> {
        match self.handle.link().get().match_name(self.name).execute().try_next().await {
            Err(error) if is(&error, Errno::ENODEV) => Ok(None),
            link => link.with_context(|| format!("cannot look up {}", self.name)),
        }
    }

    async fn existing_link(&self) -> Result<LinkMessage> {
        self.link().await?.with_context(|| format!("{} does not exist", self.name))
    }
}

/// Each with the index of its interface.
fn addresses() -> Result<Vec<(Ipv4Net, u32)>> {
    let mut question = AddressMessage::default();
    question.header.family = AddressFamily::Inet;
    let found = netlink::dump(NETLINK_ROUTE, RTM_GETADDR, bytes_of(&question), |address| {
        let address = AddressMessage::parse(address)?;
        Ok(net(&address).map(|net| (net, address.header.index)))
    });
    found.context("cannot list addresses")
}

fn outlet(route: &RouteMessage) -> Option<u32> {
    route.attributes.iter().find_map(|attribute| match attribute {
        RouteAttribute::Oif(index) => Some(*index),
        _ => None,
    })
}

fn destination(route: &RouteMessage) -> Option<Ipv4Net> {
    route.attributes.iter().find_map(|attribute| match attribute {
        RouteAttribute::Destination(RouteAddress::Inet(to)) => {
            Ipv4Net::new(*to, route.header.destination_prefix_length).ok()
        }
        _ => None,
    })
}

fn net(message: &AddressMessage) -> Option<Ipv4Net> {
    message.attributes.iter().find_map(|attribute| match attribute {
        AddressAttribute::Local(IpAddr::V4(own)) => {
            Ipv4Net::new(*own, message.header.prefix_len).ok()
        }
        _ => None,
    })
}

fn is(error: &rtnetlink::Error, errno: Errno) -> bool {
    matches!(error, rtnetlink::Error::NetlinkError(e) if e.raw_code().abs() == errno as i32)
}

/// `wireguard-go` goes into the background once the interface and its socket exist. In a process
/// group of its own, it outlives the daemon that started it.
fn start_userspace(name: &str) -> Result<()> {
    let output = Command::new("wireguard-go")
        .arg(name)
        .env_clear()
        .env("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
        .current_dir("/")
        .stdin(Stdio::null())
        .process_group(0)
        .output()
        .context("this kernel has no WireGuard, and wireguard-go does not start; install it")?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
        bail!("wireguard-go failed: {}", said.lines().last().unwrap_or_default());
    }
    Ok(())
}
