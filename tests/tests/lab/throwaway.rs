//! The lab itself: hosts are apart from the machine and from each other, and leave nothing behind.

use std::io::Read;
use std::net::UdpSocket;
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result};
use smm_lab::probe::{Stream, expect_closed, expect_open, icmp_error_arrives, ping};
use smm_lab::{Host, Node, Underlay};

#[test]
fn a_hosts_files_are_its_own() -> Result<()> {
    let (one, other) = (Host::boot("one")?, Host::boot("other")?);
    for folder in ["/etc", "/run", "/tmp", "/var/lib", "/usr/libexec"] {
        let file = format!("{folder}/smm-lab-witness");
        one.write(&file, "here")?;
        assert_eq!(one.read(&file)?, "here");
        assert!(other.read(&file).is_err() && !std::fs::exists(&file)?, "{file} leaked");
    }
    Ok(())
}

#[test]
fn a_hosts_processes_end_with_it() -> Result<()> {
    let host = Host::boot("brief")?;
    let script = "(sleep 20; echo survived) &";
    let mut shell = host.spawn(Host::command("sh").args(["-c", script]).stdout(Stdio::piped()))?;
    assert!(shell.wait()?.success());
    drop(host);
    let mut last_words = String::new();
    shell.stdout.context("no pipe")?.read_to_string(&mut last_words)?;
    assert_eq!(last_words, "");
    Ok(())
}

#[test]
fn a_port_that_is_about_to_be_freed_is_waited_for() -> Result<()> {
    let (host, open) = (Host::boot("busy")?, || UdpSocket::bind("0.0.0.0:7"));
    let holder = Mutex::new(Some(host.bind(open)?));
    assert!(host.enter(open).is_err());
    let second = host.bind(|| open().inspect_err(|_| *holder.lock().unwrap() = None))?;
    assert_eq!(second.local_addr()?.port(), 7);
    Ok(())
}

#[test]
fn the_probes_tell_open_from_closed() -> Result<()> {
    let underlay = Underlay::new()?;
    let plug = |name, port| -> Result<Node> {
        let host = Host::boot(name)?;
        underlay.plug(port, &host)?;
        Ok(Node { host, address: Underlay::address(port) })
    };
    let (a, b) = (plug("a", 1)?, plug("b", 2)?);
    let paths = a.tcp_and_udp(&b, 7);
    let streams = Stream::open_all(&paths)?;
    expect_open(&paths)?;
    assert!(ping(&a, &b)?);
    for (path, stream) in paths.iter().zip(&streams) {
        assert!(path.delivers()?);
        assert!(icmp_error_arrives(path.protocol, (&b, 7), (&a, stream.source_port))?);
        assert!(stream.expect_cut_since(Instant::now()).is_err());
    }

    b.host
        .sh("nft 'table ip t { chain c { type filter hook input priority 0; policy drop; }; }'")?;
    expect_closed(&paths)?;
    assert!(!paths[0].is_open()? && !paths[1].is_open()? && !ping(&a, &b)?);
    let [forth, back] = streams[1].directions();
    assert!(forth.received + 10 < forth.sent && forth.received < back.received);

    // A probe that cannot be sent proves no path closed.
    a.host.run("ip address flush dev eth0")?;
    assert!(paths.iter().all(|path| path.is_open().is_err()) && ping(&a, &b).is_err());
    assert!(expect_closed(&paths).is_err());
    Ok(())
}
