//! P10: root cuts one node or one Link with control dead.

use std::time::Instant;

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{HELPER, Lab, eventually};
use smm_model::barrier::MAX_BLOCKS;
use smm_model::mesh::files;

use super::expect_state;

#[test]
fn blocks_work_alone_outlive_a_reboot_and_show_once_control_is_back() -> Result<()> {
    let (mut lab, [a, b, c]) = Lab::with_nodes(["a", "b", "c"])?;
    let blocked = [c.tcp(&b, 1), b.udp(&c, 1), a.tcp(&b, 22), a.udp(&b, 53)];
    let kept = [a.udp(&b, 22), a.tcp(&b, 53)];
    lab.hub.allow(&[&blocked[..], &kept].concat())?;
    let (doomed, bystanders) = (Stream::open_all(&blocked)?, Stream::open_all(&kept)?);
    lab.hub.kill_daemons();
    lab.hub.host.sh("mount -o remount,size=32m /var/lib; ! cat /dev/zero >/var/lib/filler
                     smm-firewall block C; smm-firewall block a b 22; smm-firewall block a b 53 --udp
                     rm /var/lib/filler")?;
    let returned = Instant::now();
    doomed.into_iter().try_for_each(|stream| stream.expect_cut_since(returned))?;
    bystanders.into_iter().try_for_each(Stream::expect_no_loss)?;
    let status = lab.hub.host.attempt("smm-firewall status")?.stdout;
    assert!(status.contains("root blocked every Link of c"), "{status}");

    lab.reboot_hub()?;
    lab.hub.start()?;
    lab.reconnect_nodes()?;
    expect_open(&kept)?;
    expect_closed(&blocked)?;
    blocked.iter().try_for_each(|path| expect_state(&lab.hub, path, "Blocked"))?;
    assert!(lab.hub.smm("status")?.contains("root blocked a -> b udp/53"));
    assert!(lab.hub.smm("link list")?.contains("4 blocked"));
    let why = lab.hub.host.attempt("smm why c b 1 --json")?.json()?;
    assert!(
        why["cause"] == "blocked-by-root" && why["fix"] == "sudo smm-firewall unblock c",
        "{why}"
    );
    assert_eq!(lab.hub.list("audit --action hub.block")?.len(), 3);

    lab.hub.host.run("smm-firewall unblock c")?;
    expect_open(&blocked[..2])?;
    expect_closed(&blocked[2..])?;
    assert_eq!(lab.hub.list("audit --action hub.unblock")?.len(), 1);
    Ok(())
}

#[test]
fn nothing_but_unblock_lifts_a_block() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (host, paths) = (lab.hub.host.clone(), [a.tcp(&b, 22), a.tcp(&b, 80)]);
    lab.hub.allow(&paths[..1])?;
    expect_open(&paths[..1])?;
    let archive = host.run("smm-control backup")?;
    host.sh("nft list ruleset >/tmp/saved; smm-firewall block b")?;
    expect_state(&lab.hub, &paths[0], "Blocked")?;

    host.attempt("smm link add a b 80")?.refusal("smm-firewall unblock b")?;
    host.attempt(&format!("{HELPER} link-connect a b tcp 80 0"))?.refusal("root blocked")?;
    host.attempt("smm-firewall unblock a b 22")?.refusal("smm-firewall unblock b")?;
    host.write("/tmp/policy.yaml", "links:\n  - {from: a, to: b, ports: [80]}\n")?;
    host.sh("smm apply /tmp/policy.yaml --yes; smm node quarantine b; smm node release b
             smm-firewall disable; smm-firewall enable")?;
    lab.hub.settle()?;
    lab.reconnect_nodes()?;
    expect_closed(&paths)?;

    lab.hub.kill_control();
    host.run("nft -f /tmp/saved")?;
    eventually("the Link is out again", || Ok(lab.hub.elements()?.is_empty()))?;
    lab.hub.kill_daemons();
    host.run(&format!("smm-control restore --yes {archive}"))?;
    lab.hub.start()?;
    lab.reconnect_nodes()?;
    expect_closed(&paths)?;
    host.run("smm-firewall unblock b")?;
    expect_open(&paths[..1])
}

#[test]
fn a_backup_takes_the_blocks_along() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22)];
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    lab.hub.host.run("smm-firewall block a")?;
    let archive = lab.hub.host.run("smm-control backup")?;
    lab.hub.kill_daemons();
    lab.hub.host.sh(&format!("rm -r /var/lib/smm/*; smm-control restore --yes {archive}"))?;
    lab.hub.start()?;
    lab.reconnect_nodes()?;
    expect_state(&lab.hub, &paths[0], "Blocked")?;
    expect_closed(&paths)
}

#[test]
fn a_link_that_ends_while_it_is_blocked_stays_closed() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [1, 2, 3].map(|port| a.tcp(&b, port));
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    lab.hub
        .host
        .sh("smm-firewall block a; smm link disable a b 1; smm link extend a b 2 --for 1s")?;
    expect_state(&lab.hub, &paths[1], "Disabled")?;
    lab.hub.host.run("smm-firewall unblock a")?;
    expect_open(&paths[2..])?;
    expect_closed(&paths[..2])
}

#[test]
fn a_slip_is_no_success() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["build", "db"])?;
    let attempt = |arguments| lab.hub.host.attempt(&format!("smm-firewall {arguments}"));
    attempt("block biuld")?.refusal("did you mean \"build\"")?;
    attempt("block build db")?.refusal("<PORTS>")?;
    attempt("block build db 0")?.refusal("invalid port")?;
    assert!(attempt("block build db 22")?.stderr.contains("no such Link was open"));
    assert!(attempt("block build db 22")?.stdout.contains("nothing changed"));
    attempt("unblock build db 23")?.refusal("there is no block")?;
    Ok(())
}

#[test]
fn while_the_blocks_cannot_be_read_nothing_opens() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (host, paths) = (&lab.hub.host, [a.tcp(&b, 22)]);
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    lab.hub.disable(&paths)?;
    host.run("smm-firewall block b a 1")?;
    eventually("it is recorded", || Ok(lab.hub.count_events("hub.blocked")? == 1))?;
    host.sh("echo rubbish >/var/lib/smm/mesh/blocks")?;
    host.attempt("smm link add a b 22")?.refusal("is damaged")?;
    assert_eq!(host.attempt("smm-firewall status")?.code, Some(1));
    expect_closed(&paths)?;
    assert!(lab.hub.smm("status")?.contains("no Link can open"));
    assert_eq!(lab.hub.count_events("hub.unblocked")?, 0);
    host.run("rm /var/lib/smm/mesh/blocks")?;
    expect_open(&paths)
}

#[test]
fn the_most_blocks_fit_with_the_longest_names() -> Result<()> {
    let names = ["a", "b"].map(|letter| letter.repeat(56));
    let (mut lab, _) = Lab::with_nodes([&names[0], &names[1]])?;
    lab.hub.kill_daemons();
    let block = |port: usize| {
        let (user, names) = ("u".repeat(99), names.join(" "));
        lab.hub.host.attempt(&format!("env SUDO_USER={user} smm-firewall block {names} {port}"))
    };
    block(65535)?.success()?;
    // Each command reads them all, so all but the last are copies of the first.
    lab.hub.host.enter(|| {
        let copied = smm_daemon::barriers::edit_blocks(files::FOLDER.as_ref(), |blocks| {
            blocks.resize(MAX_BLOCKS - 1, blocks[0].clone());
            Ok(())
        });
        copied.map_err(std::io::Error::other)
    })?;
    block(65534)?.success()?;
    block(65533)?.refusal(&format!("at most {MAX_BLOCKS} blocks"))?;
    Ok(())
}
