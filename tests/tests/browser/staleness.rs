//! Nothing is shown as true that is not, or that the page cannot know.

use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use smm_lab::Lab;
use smm_lab::probe::{expect_closed, expect_open};

use smm_lab::tab::Tab;

const A_FEW_SECONDS: Duration = Duration::from_secs(6);

#[test]
fn while_the_mesh_is_disabled_rows_counts_and_arrows_are_closed() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = [a.tcp(&b, 22)];
    lab.hub.allow(&path)?;
    expect_open(&path)?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.see(".edge.open")?;
    lab.hub.host.run("smm-firewall disable")?;
    expect_closed(&path)?;
    tab.see(".edge.quiet:has-text('1 closed')")?;
    tab.see(".tile:has-text('closed by root')")?;
    tab.look("disabled")?;
    tab.visit("Links")?;
    assert_eq!(tab.texts("td .badge")?, ["closed by root"]);
    tab.visit("Audit")?;
    tab.see("td.action:has-text('hub.disable')")?;
    tab.close()
}

#[test]
fn a_frozen_control_is_noticed_and_recovered_from_in_seconds() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.allow(&[a.tcp(&b, 22)])?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    let control = Pid::from_raw(lab.hub.control_id()?.try_into()?);
    kill(control, Signal::SIGSTOP)?;
    let frozen = Instant::now();
    tab.see("#banners:has-text('not up to date')")?;
    let noticed = frozen.elapsed();
    tab.see("[data-state=stale]")?;
    tab.look("frozen")?;
    // Past the time after which a read is given up.
    std::thread::sleep(Duration::from_secs(37).saturating_sub(frozen.elapsed()));
    kill(control, Signal::SIGCONT)?;
    let thawed = Instant::now();
    tab.see("body:not(:has(#banners p)) [data-state=fresh]")?;
    let recovered = thawed.elapsed();
    println!("noticed in {noticed:.1?}, recovered in {recovered:.1?}");
    assert!(noticed < A_FEW_SECONDS && recovered < A_FEW_SECONDS);
    tab.close()
}

#[test]
fn denied_says_that_it_lost_count_when_the_mesh_was_disabled() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    expect_closed(&[a.tcp(&b, 22)])?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Denied")?;
    tab.see("tr:has-text('a → b tcp/22')")?;
    lab.hub.host.run("smm-firewall disable")?;
    tab.see(".caveat:has-text('disabled')")?;
    lab.hub.host.run("smm-firewall enable")?;
    lab.hub.smm("reconcile")?;
    tab.see(".caveat:not(:has-text('is disabled'))")?;
    tab.see(".empty:has-text('No refused attempt is known')")?;
    tab.look("denied-gaps")?;
    tab.close()
}

#[test]
fn a_draining_link_does_not_look_like_a_waiting_one() -> Result<()> {
    let (mut lab, [a]) = Lab::with_nodes(["a"])?;
    let (_agent, web) = lab.add_agent("web")?;
    let hub = &lab.hub;
    hub.allow(&[a.tcp(&web, 80)])?;
    hub.smm("node add later")?;
    hub.smm("link add a later 80")?;
    hub.expect_status("web", "online")?;
    let stages = "stages: [{task: drain, grace: 1s}, {task: restart}, {task: reopen}]";
    hub.host.write("/tmp/drain.yaml", stages)?;
    let restart = "smm rollout restart app --nodes web --port 80 --template /tmp/drain.yaml --yes";
    hub.host.attempt(restart)?.refusal("failed")?;
    let mut tab = Tab::signed_in(hub)?;
    let looks = |selector: &str, property: &str| {
        format!(
            "new Set([...document.querySelectorAll('{selector}')]
                .map((it) => getComputedStyle(it).{property})).size"
        )
    };
    assert_eq!(tab.texts(".edge.drain title")?, ["a → web tcp/80: 1 draining"]);
    assert_eq!(tab.evaluate(&looks(".edge .line", "stroke"))?, 2);
    assert_eq!(tab.evaluate(&looks(".edge .line", "strokeDasharray"))?, 2);
    tab.look("draining")?;
    tab.visit("Links")?;
    assert_eq!(tab.evaluate(&looks("td .badge", "color"))?, 2);
    tab.close()
}

#[test]
fn denied_names_a_node_whose_list_is_full() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    expect_closed(&Vec::from_iter((8000..8040).map(|port| a.tcp(&b, port))))?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Denied")?;
    tab.see(".caveat li:has-text('a has tried')")?;
    tab.close()
}
