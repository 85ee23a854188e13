//! The hub's own parts.

use std::time::Duration;

use anyhow::Result;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{HELPER, Host, Lab, Spy, eventually};
use smm_model::check::{Check, Verdict};

use super::{HUB, apply_fix, expect_well, fix_for};

#[test]
fn each_broken_part_of_the_kernel_is_named_and_mended() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (host, paths) = (lab.hub.host.clone(), [a.tcp(&b, 22)]);
    lab.hub.allow(&paths)?;
    expect_well(&host, HUB)?;
    lab.hub.kill_firewall();
    fix_for(&host, HUB, "smm-firewall is not running")?;
    for (damage, says) in [
        ("nft flush ruleset", "the table is absent"),
        ("ip xfrm policy flush", "xfrm policies are missing"),
        ("echo 1 >/proc/sys/net/ipv4/conf/smm0/disable_policy", "disable_policy"),
        ("echo 0 >/proc/sys/net/ipv4/conf/smm0/forwarding", "smm0 does not forward"),
    ] {
        host.sh(damage)?;
        // sudo's own path does not hold the lab's programs.
        host.sh(fix_for(&host, HUB, says)?.trim_start_matches("sudo "))?;
        lab.hub.settle()?;
        expect_open(&paths)?;
    }
    lab.hub.start_firewall()?;
    lab.hub.settle()?;
    expect_well(&host, HUB)?;
    lab.hub.host.run("smm-firewall disable")?;
    expect_closed(&paths)?;
    assert_eq!(fix_for(&host, HUB, "the mesh is disabled")?, "sudo smm-firewall enable");
    lab.close();
    Ok(())
}

#[test]
fn sudo_backups_the_disk_and_control_itself_are_checked() -> Result<()> {
    let (mut lab, []) = Lab::with_nodes([])?;
    let host = lab.hub.host.clone();
    host.run("rm /etc/sudoers.d/smm")?;
    apply_fix(&host, HUB, "hub-check failed")?;
    expect_well(&host, HUB)?;

    host.sh("touch -d '3 days ago' /var/lib/smm/mesh/hub.key")?;
    fix_for(&host, HUB, "there has been no backup")?;
    let stamp = |ago: &str| host.sh(&format!("date -Is -d '{ago}' >/var/lib/smm/mesh/last-backup"));
    stamp("49 hours ago")?;
    assert_eq!(fix_for(&host, HUB, "over 2 days ago")?, "sudo smm-control backup");
    stamp("47 hours ago")?;
    expect_well(&host, HUB)?;

    host.run("mount -o remount,size=50m /var/lib")?;
    fix_for(&host, HUB, "MiB free for /var/lib/smm/control")?;
    lab.hub.kill_control();
    assert!(fix_for(&host, HUB, "nothing is listening")?.contains("restart smm-control"));
    lab.close();
    Ok(())
}

#[test]
fn a_unit_that_stops_sudo_is_named() -> Result<()> {
    let (mut lab, []) = Lab::with_nodes([])?;
    // sudo itself then says what it says under NoNewPrivileges, on two lines.
    let wrapper = "#!/bin/sh\nexec setpriv --no-new-privs /usr/bin/sudo \"$@\"\n";
    lab.hub.host.write("/run/lab/bin/stopped-sudo", wrapper)?;
    lab.hub.host.run("chmod 755 /run/lab/bin/stopped-sudo")?;
    lab.hub.settings.insert("Control__PrivilegeEscalationPath", "/run/lab/bin/stopped-sudo".into());
    lab.hub.start_control()?;
    assert!(fix_for(&lab.hub.host, HUB, "no new privileges")?.contains("systemctl revert"));
    lab.close();
    Ok(())
}

#[test]
fn a_disable_does_not_wait_for_a_listing_of_other_firewalls() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22)];
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    let spy = Spy::attach(&mut lab.hub)?;
    spy.inject("[ $action != rival-list ] || while [ ! -e go ]; do sleep 0.05; done")?;
    let mut doctor = Host::command("smm");
    let mut doctor =
        lab.hub.host.spawn(doctor.arg("doctor").stdout(std::process::Stdio::null()))?;
    eventually("the listing is in flight", || Ok(spy.calls()? == ["hub-check", "rival-list"]))?;
    lab.hub.disable(&paths)?;
    expect_closed(&paths)?;
    std::thread::sleep(Duration::from_millis(100));
    assert!(doctor.try_wait()?.is_none());
    lab.hub.host.write("/run/lab/spy/go", "")?;
    assert!(doctor.wait()?.success());
    lab.close();
    Ok(())
}

#[test]
fn forwarding_is_read_where_proc_sys_is_hidden() -> Result<()> {
    let (mut lab, []) = Lab::with_nodes([])?;
    lab.hub.kill_firewall();
    let sandboxed = format!(
        "unshare --mount sh -ec 'mount -t proc -o subset=pid proc /proc; {HELPER} hub-check'"
    );
    for (value, verdict) in [(0, Verdict::Fault), (1, Verdict::Ok)] {
        lab.hub.host.tune("ipv4/conf/smm0/forwarding", value)?;
        let checks: Vec<Check> = serde_json::from_str(&lab.hub.host.sh(&sandboxed)?)?;
        for check in checks.iter().filter(|check| check.name != "watcher") {
            let expected = if check.name == "forwarding" { verdict } else { Verdict::Ok };
            assert_eq!(check.verdict, expected, "{check:?}");
        }
        assert!(checks.iter().any(|check| check.name == "forwarding"));
    }
    lab.close();
    Ok(())
}

#[test]
fn a_node_whose_clock_is_far_out_is_named() -> Result<()> {
    let (mut lab, []) = Lab::with_nodes([])?;
    let (mut agent, _) = lab.add_agent("a")?;
    expect_well(&lab.hub.host, HUB)?;
    agent.shift_clock(3600);
    agent.start()?;
    eventually("a is named", || Ok(fix_for(&lab.hub.host, HUB, "the hub's: a (+3").is_ok()))?;
    agent.close();
    lab.close();
    Ok(())
}
