//! The name that a machine asks for when it joins with a key.

use std::fs;
use std::net::IpAddr;

use anyhow::Context;
use smm_client::terminal::Failure;
use smm_model::NodeId;

const HOST_NAME: &str = "/proc/sys/kernel/hostname";
const LONGEST: usize = 56;

pub fn of_this_machine() -> Result<NodeId, Failure> {
    let host = fs::read_to_string(HOST_NAME).context("cannot read the host name")?;
    of_host(host.trim()).ok_or_else(|| {
        Failure::new(format!("the host name {:?} makes no name for a node", host.trim()))
            .hint("give one with --name")
    })
}

fn of_host(host: &str) -> Option<NodeId> {
    let own = if host.parse::<IpAddr>().is_ok() { host } else { host.split('.').next()? };
    let words = own.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = Vec::from_iter(words).join("-").to_ascii_lowercase();
    // The machines of a group differ at the end of their names.
    let name = name[name.len().saturating_sub(LONGEST)..].trim_start_matches('-');
    name.parse().ok().filter(|_| !["hub", "localhost", "none"].contains(&name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_name_is_made_into_a_name() {
        for (host, name) in [
            ("ip-10-0-3-7.ec2.internal", "ip-10-0-3-7"),
            ("_Web__07", "web-07"),
            ("10.0.3.7", "10-0-3-7"),
            (&format!("web-{}-x7", "a".repeat(52)), &format!("{}-x7", "a".repeat(52))),
        ] {
            assert_eq!(of_host(host).unwrap().as_str(), name);
        }
    }

    #[test]
    fn a_host_name_that_tells_no_machine_apart_makes_none() {
        for host in ["", "(none)", "localhost.localdomain", "hub", "日本"] {
            assert_eq!(of_host(host), None, "{host}");
        }
    }
}
