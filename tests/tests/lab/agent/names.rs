//! `ssh home.smm`

use anyhow::Result;
use smm_lab::probe::expect_open;
use smm_lab::{Lab, eventually};

#[test]
fn names_follow_the_links_and_the_rest_of_the_file_is_kept() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let [b, c] = lab.join_all(["b", "c"])?;
    let (mut agent, a) = lab.add_agent("a")?;
    agent.kill();
    let own_lines = "# caf\u{e9}\r\n\n192.0.2.77\tprinter   # upstairs\n";
    a.host.write("/etc/hosts", &(own_lines.to_owned() + &a.host.read("/etc/hosts")?))?;
    // Names must not wait for a report.
    agent.settings.remove("Agent__ReportSeconds");
    agent.start()?;
    let resolves = |name: &str, address| {
        eventually(&format!("{name} is {address:?}"), || Ok(a.host.resolve(name)? == address))
    };

    lab.hub.smm("link add c a 22")?;
    lab.hub.smm("link add a b 22 --for 1h")?;
    resolves("b.smm", Some(b.address))?;
    assert_eq!(a.host.resolve("c.smm")?, None);
    let links = agent.attempt("links")?.success()?;
    let time_left = links.contains("1h") || links.contains("59m");
    assert!(links.contains(&b.address.to_string()) && time_left, "{links}");
    assert!(agent.attempt("links --json")?.json()?.to_string().contains("expiresAt"));

    a.host.sh("printf '192.0.2.78 scanner' >>/etc/hosts")?;
    lab.hub.smm("link disable a b 22")?;
    lab.hub.smm("link add a c 22")?;
    resolves("c.smm", Some(c.address))?;
    resolves("b.smm", None)?;
    assert!(a.host.read("/etc/hosts")?.starts_with(own_lines));
    assert_eq!(a.host.resolve("scanner")?, Some([192, 0, 2, 78].into()));
    assert_eq!(a.host.run("stat -c %a /etc/hosts")?, "644\n");

    agent.settings.insert("Agent__ManageHosts", "false".into());
    agent.start()?;
    lab.hub.smm("link add a b 80")?;
    eventually("the agent knows the Link", || {
        Ok(agent.attempt("links")?.stdout.contains(&b.address.to_string()))
    })?;
    expect_open(&[a.tcp(&b, 80)])?;
    assert_eq!(a.host.resolve("b.smm")?, None);

    b.host.write("/etc/hosts", &lab.hub.smm("node list --format hosts")?)?;
    assert_eq!(b.host.resolve("c.smm")?, Some(c.address));
    let config = lab.hub.smm("node list --format ssh-config")?;
    assert!(config.contains(&format!("HostName {}", c.address)), "{config}");
    Ok(())
}

#[test]
fn names_work_where_the_file_is_a_mount_point_as_in_a_container() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let b = lab.join("b")?;
    let (_agent, a) = lab.add_agent("a")?;
    a.host.sh("cp /etc/hosts /tmp/hosts; mount --bind /tmp/hosts /etc/hosts")?;
    let before = a.host.read("/etc/hosts")?;
    lab.hub.smm("link add a b 22")?;
    eventually("b.smm resolves", || Ok(a.host.resolve("b.smm")? == Some(b.address)))?;
    lab.hub.smm("link disable a b 22")?;
    eventually("the file is as it was", || Ok(a.host.read("/etc/hosts")? == before)).map(drop)
}
