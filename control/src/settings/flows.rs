//! The settings of `smm flows`.

use std::time::Duration;

use anyhow::Result;
use smm_daemon::settings::SettingValues;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlowSettings {
    pub is_on: bool,
    pub kept: Duration,
    pub most_bytes: u64,
}

impl FlowSettings {
    pub(super) fn read(given: &mut SettingValues) -> Result<Self> {
        Ok(Self {
            is_on: given.flag("Flows", true)?,
            kept: Duration::from_hours(24 * given.number("FlowRetentionDays", 30, 1..=3650)?),
            most_bytes: given.number("FlowMegabytes", 256, 1..=16_384)? << 20,
        })
    }
}
