use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use ipnet::Ipv4Net;
use smm_client::proxy::{HTTPS_PROXY, NO_PROXY, ProxySettings};
use smm_daemon::settings::SettingValues;
use smm_model::UnitName;
use smm_model::mesh::DEFAULT_MTU;

pub const FILE: &str = "/etc/smm/agent.env";

const NETWORKS: &str = "IPv4 networks like 10.0.5.0/24, with commas between";

#[derive(Clone)]
pub struct Settings {
    pub mtu: u16,
    pub keepalive_seconds: u16,
    pub manage_hosts: bool,
    pub report_interval: Duration,
    /// Those that a change order may start, stop or restart.
    pub units: Vec<UnitName>,
    /// The networks in which this node serves resources.
    pub resources: Vec<Ipv4Net>,
    /// Whether Links may go directly to and from this node.
    pub direct: bool,
    /// The UDP port of `smm1`, or 0 for any.
    pub direct_port: u16,
    /// The CAs that an HTTPS check trusts in the place of the system's.
    pub check_ca_file: Option<PathBuf>,
}

impl Settings {
    pub fn load() -> Result<Self> {
        let mut given = SettingValues::load(FILE, "Agent")?;
        let settings = Self {
            mtu: given.number("Mtu", DEFAULT_MTU.into(), 576..=9000)?.try_into()?,
            keepalive_seconds: given.number("KeepaliveSeconds", 10, 1..=25)?.try_into()?,
            manage_hosts: given.flag("ManageHosts", true)?,
            report_interval: Duration::from_secs(given.number("ReportSeconds", 30, 1..=60)?),
            units: given
                .parsed("Units", "unit names, with commas between", units)?
                .unwrap_or_default(),
            resources: given.parsed("Resources", NETWORKS, networks)?.unwrap_or_default(),
            direct: given.flag("Direct", true)?,
            direct_port: given.number("DirectPort", 0, 0..=65535)?.try_into()?,
            check_ca_file: given
                .parsed("CheckCaFile", "an absolute path, or empty", path)?
                .flatten(),
        };
        proxy_in(&mut given);
        given.finish().map(|()| settings)
    }
}

/// What the file alone says of a proxy.
pub fn proxy_in_file() -> Result<ProxySettings> {
    let text = smm_daemon::file::read(FILE.as_ref())?.unwrap_or_default();
    Ok(proxy_in(&mut SettingValues::parse(FILE, "Agent", &text, std::iter::empty())?))
}

fn proxy_in(given: &mut SettingValues) -> ProxySettings {
    ProxySettings { https_proxy: given.common(HTTPS_PROXY), no_proxy: given.common(NO_PROXY) }
}

fn path(text: &str) -> Option<Option<PathBuf>> {
    if text.is_empty() { Some(None) } else { text.starts_with('/').then(|| Some(text.into())) }
}

fn units(list: &str) -> Option<Vec<UnitName>> {
    list.split([',', ' ']).filter(|name| !name.is_empty()).map(|name| name.parse().ok()).collect()
}

/// `10.0.5.7/8` is refused: it may be a slip, and would open far more than it seems to.
fn networks(list: &str) -> Option<Vec<Ipv4Net>> {
    let network = |text: &str| match text.parse::<Ipv4Addr>() {
        Ok(address) => Some(address.into()),
        Err(_) => text.parse().ok().filter(|network: &Ipv4Net| *network == network.trunc()),
    };
    list.split([',', ' ']).filter(|text| !text.is_empty()).map(network).collect()
}
