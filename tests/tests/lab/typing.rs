//! The commands of an incident, as an operator types them.

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{Host, Lab};

#[test]
fn a_dry_run_names_the_links_and_grants_and_closes_nothing() -> Result<()> {
    let (lab, [web, db]) = Lab::with_nodes(["web", "db"])?;
    lab.hub.smm("link add web db.smm:postgres")?;
    lab.hub.smm("grant add web db:ssh --max 1h")?;
    lab.hub.host.write("/tmp/policy.yaml", &lab.hub.smm("policy export")?)?;
    for (command, said) in [
        ("node remove db", "close web -> db tcp/5432"),
        ("node remove db", "grant for web -> db tcp/22"),
        ("grant remove web db:22", "grant for web -> db tcp/22"),
        ("apply /tmp/policy.yaml --prune", "grant for web -> db tcp/22"),
    ] {
        let listed = lab.hub.smm(&format!("{command} --dry-run"))?;
        assert!(listed.contains(said), "{command}: {listed}");
    }
    assert_eq!(lab.hub.list("grant list --to db --port ssh")?.len(), 1);
    expect_open(&[web.tcp(&db, 5432)])
}

#[test]
fn an_undo_lists_what_it_will_open_and_opens_it() -> Result<()> {
    let (lab, [web, db]) = Lab::with_nodes(["web", "db"])?;
    let path = [web.udp(&db, 53)];
    lab.hub.smm("link add web db 53/udp --for 1h")?;
    expect_open(&path)?;
    let said = lab.hub.host.attempt("smm link disable --node db")?.stderr;
    assert!(said.contains("`smm link undo --node db`"), "{said}");
    expect_closed(&path)?;
    let screen = on_terminal(&lab.hub.host, "smm link undo --node db", "y\n")?;
    assert!(screen.contains("open web -> db udp/53") && screen.contains("as root?"), "{screen}");
    expect_open(&path)
}

#[test]
fn a_renamed_node_keeps_its_connections_and_its_history() -> Result<()> {
    let (lab, [web, db]) = Lab::with_nodes(["web", "db"])?;
    lab.hub.smm("link add web db:dns")?;
    let stream = Stream::open(&web.udp(&db, 53))?;
    assert_eq!(lab.hub.json("node rename db.smm store")?["changed"], true);
    stream.expect_no_loss()?;
    assert_eq!(lab.hub.list("audit --subject store.smm --action link --since 1h")?.len(), 1);
    Ok(())
}

#[test]
fn events_are_narrowed_by_link_and_type() -> Result<()> {
    let (lab, _nodes) = Lab::with_nodes(["web", "db"])?;
    lab.hub.smm("link add web db 22,80")?;
    lab.hub.smm("link disable --node db")?;
    let shown = lab.hub.smm("events --to db --port ssh --type disabled --since 1h")?;
    assert!(shown.lines().count() == 1 && shown.contains("web -> db tcp/22"), "{shown}");
    Ok(())
}

#[test]
fn a_login_names_its_hub_on_a_terminal_and_not_to_a_script() -> Result<()> {
    let (lab, [laptop]) = Lab::with_nodes(["laptop"])?;
    let (host, smm) = (&laptop.host, "env SMM_CONFIG_DIR=/tmp/alice smm");
    host.write("/tmp/code", &lab.hub.smm("operator add alice")?)?;
    host.run(&format!("{smm} login --code-file /tmp/code"))?;
    let screen = on_terminal(host, &format!("{smm} node list"), "")?;
    assert!(
        screen.starts_with("On the hub at https://") && screen.contains("as alice"),
        "{screen}"
    );
    let piped = host.attempt(&format!("{smm} node list"))?;
    assert!(piped.stdout.starts_with("NAME") && piped.stderr.is_empty(), "{}", piped.stderr);
    Ok(())
}

#[test]
fn an_order_shows_its_progress_on_a_terminal_alone() -> Result<()> {
    let (lab, _nodes) = Lab::with_nodes(["a", "b", "c"])?;
    let hub = &lab.hub;
    hub.smm("link add a b 22")?;
    hub.smm("link add a c 22")?;
    hub.host.write("/tmp/policy.yaml", &hub.smm("policy export")?)?;
    hub.smm("link disable --all --yes")?;
    hub.smm("link release --all --yes")?;
    let apply = "smm apply /tmp/policy.yaml --batches 2 --pause 2s";
    let screen = on_terminal(&hub.host, apply, "")?;
    assert!(screen.contains("batch 1 of 2, ") && screen.contains("tasks over"), "{screen}");
    assert_eq!(hub.host.attempt("smm change log 1 --follow")?.stderr, "");
    Ok(())
}

fn on_terminal(host: &Host, line: &str, keys: &str) -> Result<String> {
    let mut script = Host::command("script");
    host.feed(script.args(["/dev/null", "-qec", line]).env("TERM", "xterm"), keys)?.success()
}
