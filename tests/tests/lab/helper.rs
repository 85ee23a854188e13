//! The real helper, called by hand through sudo, with no daemon running.

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open, ping};
use smm_lab::{HELPER, Hub, Lab, MARKER, NODES_FILE, Node, Outcome, TABLE};

#[test]
fn links_are_connected_listed_and_disconnected() -> Result<()> {
    let (lab, [a, b]) = hub_without_daemons()?;
    let hub = &lab.hub;
    assert_eq!(call(hub, "link-list")?.success()?, "");
    for path in [a.tcp(&b, 22), a.udp(&hub.node, 53)] {
        let key = path.helper_operands();
        let line = format!("{}\n", key.replace(' ', "\t"));
        let left =
            || Ok::<_, anyhow::Error>(hub.element(&path)?.and_then(|e| e["expires"].as_u64()));

        call(hub, &format!("link-connect {key} 5"))?.success()?;
        assert!(matches!(left()?, Some(270..=300)));
        hub.nft(&path.add_rule())?;
        assert_eq!(call(hub, "link-list")?.success()?, line.repeat(2));

        call(hub, &format!("link-connect {key} 0"))?.success()?;
        assert_eq!(left()?, None);
        assert_eq!(call(hub, "link-list")?.success()?, line);
        assert_eq!(call(hub, &format!("link-status {key}"))?.success()?, "active\n");
        let stream = Stream::open(&path)?;

        hub.nft(&path.add_rule())?;
        for _ in 0..2 {
            call(hub, &format!("link-disconnect {key}"))?.success()?;
        }
        stream.expect_cut_since(std::time::Instant::now())?;
        assert_eq!(call(hub, &format!("link-status {key}"))?.success()?, "disabled\n");
        assert_eq!(call(hub, "link-list")?.success()?, "");
    }
    Ok(())
}

#[test]
fn a_disconnect_needs_no_node_file() -> Result<()> {
    let (lab, [a, b]) = hub_without_daemons()?;
    let paths = [a.tcp(&b, 22)];
    call(&lab.hub, "link-connect a b tcp 22 525600")?.success()?;
    expect_open(&paths)?;
    let unknown = call(&lab.hub, "link-connect a nobody tcp 22 0")?;
    assert_eq!((unknown.code, unknown.stderr.trim()), (Some(80), "mesh.node-not-activated"));

    lab.hub.host.write(NODES_FILE, "a\tjunk\n\0")?;
    assert_eq!(call(&lab.hub, "link-connect a b tcp 23 0")?.code, Some(78));
    call(&lab.hub, "link-disconnect a b tcp 22")?.success()?;
    expect_closed(&paths)
}

#[test]
fn peers_come_and_go_without_disturbing_others() -> Result<()> {
    let (lab, [a, b]) = hub_without_daemons()?;
    let hub = &lab.hub;
    call(hub, "link-connect a hub udp 7 0")?.success()?;
    let bystander = Stream::open(&a.udp(&hub.node, 7))?;
    let key = b.host.run("wg show smm0 public-key")?;
    let taken_key = a.host.run("wg show smm0 public-key")?;

    call(hub, "peer-remove b")?.success()?;
    assert!(!ping(&b, &hub.node)?);
    let records = hub.host.read(NODES_FILE)?;
    assert_eq!(records.lines().count(), 1);
    for refused in [
        format!("{} {key}", hub.node.address),
        format!("{} {key}", a.address),
        format!("10.78.0.3 {key}"),
        format!("{} {taken_key}", b.address),
    ] {
        assert_eq!(call(hub, &format!("peer-add b {refused}"))?.code, Some(78), "{refused}");
    }
    assert_eq!(hub.host.read(NODES_FILE)?, records);

    call(hub, &format!("peer-add b {} {key}", b.address))?.success()?;
    b.reconnect(hub)?;
    bystander.expect_no_loss()
}

/// The kernel takes and lists this many only in several netlink messages.
#[test]
fn a_thousand_peers_are_set_up_and_read_back() -> Result<()> {
    let (mut lab, [a, _]) = hub_without_daemons()?;
    let hub = &mut lab.hub;
    let record = |n| format!("n{n}\t10.77.{}.{}\t{n:042}A=\tactive\n", 1 + n / 250, 1 + n % 250);
    let records: String = (0..1000).map(record).collect();
    hub.host.write(NODES_FILE, &(hub.host.read(NODES_FILE)? + &records))?;
    hub.start_firewall()?;

    let peers = hub.host.run("wg show smm0 allowed-ips")?;
    assert_eq!(peers.lines().filter(|peer| peer.ends_with("/32")).count(), 1002);
    hub.host.run("smm-firewall status")?;
    call(hub, "peer-remove n999")?.success()?;
    assert_eq!(hub.host.run("wg show smm0 peers")?.lines().count(), 1001);
    a.reconnect(hub)
}

#[test]
fn a_dormant_table_closes_the_mesh_and_a_disconnect_still_holds() -> Result<()> {
    let (lab, [a, b]) = hub_without_daemons()?;
    let hub = &lab.hub;
    let paths = [a.tcp(&b, 22), a.tcp(&b, 23)];
    call(hub, "link-connect a b tcp 22 0")?.success()?;
    call(hub, "link-connect a b tcp 23 0")?.success()?;
    expect_open(&paths)?;

    hub.nft(&format!("add table {TABLE} {{ flags dormant; }}"))?;
    expect_closed(&[a.tcp(&b, 22), a.tcp(&b, 24), a.tcp(&hub.node, 22)])?;
    call(hub, "link-disconnect a b tcp 23")?.success()?;
    hub.host.run("smm-firewall restore")?;
    expect_open(&paths[..1])?;
    expect_closed(&paths[1..])
}

#[test]
fn an_absent_table_is_79_and_a_missing_nft_is_78() -> Result<()> {
    let (lab, _nodes) = hub_without_daemons()?;
    let hub = &lab.hub;
    for damage in ["flush ruleset".to_owned(), format!("add table {TABLE}")] {
        hub.nft(&damage)?;
        for action in [
            "link-list",
            "link-status a b tcp 22",
            "link-connect a b tcp 22 0",
            "link-disconnect a b tcp 22",
        ] {
            let Outcome { code, stdout, stderr, .. } = call(hub, action)?;
            let expected = (Some(79), "", "mesh.firewall-unavailable");
            assert_eq!((code, &*stdout, stderr.trim()), expected, "{action} after {damage}");
        }
    }

    hub.host.run("mount -t tmpfs tmpfs /usr/sbin")?;
    let outcome = call(hub, "link-connect a b tcp 22 0")?;
    assert!(outcome.code == Some(78) && outcome.stderr.contains("/usr/sbin/nft"), "{outcome:?}");
    Ok(())
}

#[test]
fn test_mode_prints_what_the_helper_does() -> Result<()> {
    let (lab, [a, b]) = hub_without_daemons()?;
    let (hub, path) = (&lab.hub, [a.tcp(&b, 22)]);
    // The kernel's own expressions, and the elements but for the time that they have left.
    let state = || {
        hub.host.sh(&format!(
            "nft --debug=netlink list chain {TABLE} links | grep '^  '
             for set in live wide; do nft --stateless list set {TABLE} $set; done | sed 's/expires [^ ]*//'"
        ))
    };
    let print = |action: &str| {
        hub.host.sh(&format!(
            "nft -a list chain {TABLE} links >/tmp/listing
             SMM_POLICY_TESTING=1 SMM_POLICY_STATE_FILE={NODES_FILE} \
             SMM_POLICY_LISTING_FILE=/tmp/listing {HELPER} {action} >/tmp/printed; nft -f /tmp/printed"
        ))
    };
    let closed = state()?;
    for service in ["tcp 22", "udp 53", "ping -", "all -"] {
        let [connect, disconnect] = [
            format!("link-connect a b {service} 525600"),
            format!("link-disconnect a b {service}"),
        ];
        print(&connect)?;
        let by_nft = state()?;
        call(hub, &disconnect)?.success()?;
        assert_eq!(state()?, closed);
        call(hub, &connect)?.success()?;
        assert_eq!(state()?, by_nft);
        if service == "tcp 22" {
            expect_open(&path)?;
        }
        print(&disconnect)?;
        assert_eq!(state()?, closed);
    }
    expect_closed(&path)
}

#[test]
fn test_mode_is_refused_under_sudo() -> Result<()> {
    let (lab, []) = Lab::with_nodes([])?;
    let host = &lab.hub.host;
    let mut sudo = Hub::as_control_user("sudo");
    sudo.args(["-n", HELPER, "link-list"]).env("SMM_POLICY_TESTING", "1");
    sudo.env("SMM_POLICY_FIREWALL_UNAVAILABLE", "1");
    assert!(host.output(&mut sudo)?.succeeded(), "the variables got past sudo");

    host.write("/etc/sudoers.d/careless", "Defaults env_keep += \"SMM_POLICY_TESTING\"\n")?;
    let outcome = host.output(&mut sudo)?;
    assert!(outcome.code == Some(78) && outcome.stdout.is_empty(), "{outcome:?}");
    Ok(())
}

#[test]
fn control_has_the_helper_and_no_other_privilege() -> Result<()> {
    let (lab, [_]) = Lab::with_nodes(["a"])?;
    let may = |script: &str| {
        let outcome = lab.hub.host.output(Hub::as_control_user("sh").args(["-c", script]));
        outcome.map(|outcome| outcome.succeeded())
    };
    assert!(may(&format!("sudo -n {HELPER} link-list && cat {NODES_FILE}"))?);
    let private_key = lab.hub.host.run("wg show smm0 private-key")?;
    for script in [
        "sudo -n /run/lab/bin/smm-firewall status".to_owned(),
        "sudo -n nft list ruleset".to_owned(),
        format!("{HELPER} link-list"),
        format!("echo >>{NODES_FILE}"),
        format!("echo >{MARKER}"),
        format!("grep -rqsF '{}' /var/lib/smm /etc/smm", private_key.trim()),
    ] {
        assert!(!may(&script)?, "{script}");
    }
    Ok(())
}

fn hub_without_daemons() -> Result<(Lab, [Node; 2])> {
    let (mut lab, nodes) = Lab::with_nodes(["a", "b"])?;
    lab.hub.kill_daemons();
    Ok((lab, nodes))
}

fn call(hub: &Hub, arguments: &str) -> Result<Outcome> {
    let mut sudo = Hub::as_control_user("sudo");
    hub.host.output(sudo.args(["-n", HELPER]).args(arguments.split_whitespace()))
}

#[test]
fn the_lab_runs_the_nft_that_is_asked_for() -> Result<()> {
    let folder = std::env::var("SMM_NFT_DIR").unwrap_or("/usr/sbin".into());
    let mut asked = std::process::Command::new(format!("{folder}/nft"));
    let version = asked.arg("--version").env("LD_LIBRARY_PATH", &folder).output()?.stdout;
    let found = smm_lab::Host::boot("a")?.run("/usr/sbin/nft --version")?;
    assert_eq!(found.as_bytes(), version);
    Ok(())
}
