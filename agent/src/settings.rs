use std::time::Duration;

use anyhow::Result;
use smm_daemon::settings::Given;
use smm_model::mesh::DEFAULT_MTU;

const FILE: &str = "/etc/smm/agent.env";

#[derive(Clone)]
pub struct Settings {
    pub mtu: u16,
    pub manage_hosts: bool,
    pub report_interval: Duration,
}

impl Settings {
    pub fn load() -> Result<Self> {
        let mut given = Given::load(FILE, "Agent")?;
        let settings = Self {
            mtu: given.number("Mtu", DEFAULT_MTU.into(), 576..=9000)?.try_into()?,
            manage_hosts: given.flag("ManageHosts", true)?,
            report_interval: Duration::from_secs(given.number("ReportSeconds", 30, 1..=60)?),
        };
        given.finish().map(|()| settings)
    }
}
