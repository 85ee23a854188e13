use anyhow::Result;

use crate::{CONTROL_USER, Host, Hub};

const WRAPPER: &str = r#"#!/bin/sh
action=$3
cd /run/lab/spy
echo "$action" >>calls
. ./fault
exec sudo "$@"
"#;

/// Stands between control and sudo, to count privileged calls and to make them go wrong.
pub struct Spy(Host);

impl Spy {
    /// Restarts control behind the spy, and forgets the calls of that start.
    pub fn attach(hub: &mut Hub) -> Result<Self> {
        let spy = Self(hub.host.clone());
        spy.0.write("/run/lab/bin/spy", WRAPPER)?;
        spy.0.sh(&format!(
            "chmod 755 /run/lab/bin/spy
             mkdir /run/lab/spy
             touch /run/lab/spy/calls /run/lab/spy/fault
             chown -R {CONTROL_USER} /run/lab/spy"
        ))?;
        hub.settings.insert("Control__PrivilegeEscalationPath", "/run/lab/bin/spy".into());
        hub.start_control()?;
        hub.settle()?;
        spy.forget_calls()?;
        Ok(spy)
    }

    /// The helper's actions so far, in order.
    pub fn calls(&self) -> Result<Vec<String>> {
        Ok(self.0.read("/run/lab/spy/calls")?.lines().map(str::to_owned).collect())
    }

    pub fn forget_calls(&self) -> Result<()> {
        self.0.write("/run/lab/spy/calls", "")
    }

    /// Runs this shell code ahead of every call, in `/run/lab/spy`. It sees `$action`, and
    /// `sudo "$@"` is the real call. An empty script lifts the fault.
    pub fn inject(&self, script: &str) -> Result<()> {
        self.0.write("/run/lab/spy/fault.new", script)?;
        self.0.run("mv /run/lab/spy/fault.new /run/lab/spy/fault").map(drop)
    }
}
