//! What a command costs before smm has done any work of its own.

use std::process::Stdio;

use anyhow::{Result, ensure};
use smm_lab::{CONTROL_USER, Hub};

use crate::report::timed;

pub const NAME: &str = "the floor";

pub struct Floor<'a>(&'a Hub);

impl<'a> Floor<'a> {
    pub fn on(hub: &'a Hub) -> Result<Self> {
        let rule = format!("{CONTROL_USER} ALL=(root) NOPASSWD: /usr/bin/true\n");
        hub.host.write("/etc/sudoers.d/floor", &rule).map(|()| Self(hub))
    }

    /// Milliseconds to start `smm`, and for one sudo call that does nothing.
    pub fn take(&self) -> Result<f64> {
        let start = timed(|| self.0.smm("--version"))?;
        // Changing the user takes a fork of this large process, which control does not pay for.
        let mut sudo = Hub::as_control_user("sudo");
        let mut sudo =
            self.0.host.spawn(sudo.args(["-n", "/usr/bin/true"]).stderr(Stdio::null()))?;
        let call = timed(|| {
            ensure!(sudo.wait()?.success(), "sudo refused the empty call");
            Ok(())
        })?;
        Ok(start + call)
    }
}
