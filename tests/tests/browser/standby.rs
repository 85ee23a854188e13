//! The console follows the active hub.

use std::io::copy;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use anyhow::Result;
use serde_json::json;
use smm_lab::{Host, Lab};

use smm_lab::tab::Tab;

const SECOND_CONSOLE: &str = "127.0.0.1:7454";

/// As `ssh -L` would.
fn tunnel(near: &Host, far: &Host) -> Result<()> {
    let (listener, far) = (near.bind(|| TcpListener::bind(SECOND_CONSOLE))?, far.clone());
    thread::spawn(move || -> Result<()> {
        for caller in listener.incoming() {
            let (caller, hub) = (caller?, far.enter(|| TcpStream::connect(SECOND_CONSOLE))?);
            for (mut from, mut to) in [(caller.try_clone()?, hub.try_clone()?), (hub, caller)] {
                thread::spawn(move || (copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
            }
        }
        Ok(())
    });
    Ok(())
}

#[test]
fn a_page_goes_to_the_hub_that_takes_over_and_a_standby_sends_it_there_too() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let _postgres = lab.move_to_postgres()?;
    let (mut second, port) = lab.add_hub("hub-2")?;
    second.settings.insert("Control__ConsolePort", "7454".into());
    lab.hub.add_standby(&mut second, port)?;
    tunnel(&lab.hub.host, &second.host)?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Hub")?;
    tab.see("p:text-is('A standby could take over now.')")?;
    tab.see("tr:has-text('hub-2') button:text-is('Promote')")?;
    tab.look("hubs")?;
    tab.visit("Nodes")?;

    let frozen = lab.hub.freeze_control()?;
    tab.see(".fault:has-text('Another hub has taken over')")?;
    assert_eq!(tab.evaluate("location.href")?, format!("http://{SECOND_CONSOLE}/#/nodes"));
    tab.ask(json!(["goto", second.smm("console")?.trim()]))?;
    tab.see("main:has(h1:text-is('Nodes')) [data-state=fresh]")?;

    drop(frozen);
    second.expect_hub("hub-1", "ready")?;
    tab.ask(json!(["goto", "http://127.0.0.1:7444/#/audit"]))?;
    tab.see("main:has(h1:text-is('Audit')) [data-state=fresh]")?;
    assert_eq!(tab.evaluate("location.host")?, SECOND_CONSOLE);

    lab.hub.kill_control();
    tab.visit("Hub")?;
    tab.see("p:text-is('No standby could take over now.')")?;
    tab.click("tr:has-text('unreachable') button:text-is('Remove')")?;
    tab.confirm()?;
    tab.see("p:has-text('This hub is alone.')")?;
    tab.close()
}
