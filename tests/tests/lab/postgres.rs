//! One hub on PostgreSQL: moving there and back, TLS, and backups.

use anyhow::Result;
use serde_json::Value;
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{Hub, Lab, Postgres};

const FILES: &str = "cd /var/lib/smm; sha256sum control/control.db mesh/acknowledged; ls control; stat -c %a mesh/hub.key";

/// All but the record of a move.
fn state(hub: &Hub) -> Result<Vec<Vec<Value>>> {
    let mut lists = Vec::new();
    for list in ["permit list", "block list", "operator list", "key list", "grant list", "audit"] {
        let mut rows = hub.list(list)?;
        rows.retain(|row| row["action"] != "store.move");
        lists.push(rows);
    }
    Ok(lists)
}

fn restore(hub: &mut Hub, arguments: &str) -> Result<String> {
    hub.kill_daemons();
    let said = hub.host.run(&format!("smm-control restore --yes {}", arguments.trim()))?;
    hub.start().map(|()| said)
}

#[test]
fn the_database_moves_there_and_back_whole_and_no_packet_is_lost() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (open, closed) = ([a.udp(&b, 53)], [a.tcp(&b, 22)]);
    lab.hub.allow(&[open[0].clone(), closed[0].clone()])?;
    expect_open(&closed)?;
    lab.hub.disable(&closed)?;
    for command in
        ["operator add carl", "key add web --tag web", "link add b a 80 --for 1h --reason ü\u{1}'"]
    {
        lab.hub.smm(command)?;
    }
    let (before, stream) = (state(&lab.hub)?, Stream::open(&open[0])?);
    let postgres = lab.move_to_postgres()?;
    assert_eq!(state(&lab.hub)?, before);
    assert_eq!(postgres.sql("SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'smm'")?, "t");
    lab.hub.smm("link add b a 81")?;
    let before = state(&lab.hub)?;
    lab.hub.move_store("sqlite")?;
    assert_eq!(state(&lab.hub)?, before);
    assert_eq!(lab.hub.host.run("stat -c %a /var/lib/smm/mesh/hub.key")?.trim(), "600");

    let again = format!("smm-control store move {}", postgres.url());
    lab.hub.host.attempt(&again)?.refusal("--replace deletes it")?;
    lab.hub.move_store(&format!("{} --replace", postgres.url()))?;
    assert_eq!(state(&lab.hub)?, before);
    let told = [lab.hub.smm("audit --json")?, lab.hub.logs()].concat();
    assert!(told.contains("store.move") && !told.contains(Postgres::PASSWORD));
    expect_closed(&closed)?;
    stream.expect_no_loss()
}

#[test]
fn a_move_that_fails_names_the_cause_and_leaves_the_source_as_it_was() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.allow(&[a.tcp(&b, 22)])?;
    let postgres = lab.add_postgres()?;
    let (url, address) = (postgres.url(), postgres.address().to_string());
    lab.hub
        .host
        .attempt(&format!("smm-control store move {url}"))?
        .refusal("stop smm-control first")?;
    lab.hub.terminate_control()?;
    let host = &lab.hub.host;
    host.sh(&format!("echo '{address} other.test' >>/etc/hosts"))?;
    let before = host.sh(&format!("{FILES} | grep -v -e -wal -e -shm"))?;
    let refused = |url: &str, cause: &str| {
        let said = host.attempt(&format!("smm-control store move {url}"))?.refusal(cause)?;
        assert!(!said.contains(Postgres::PASSWORD), "{said}");
        assert_eq!(host.sh(&format!("{FILES} | grep -v -e -wal -e -shm"))?, before);
        anyhow::Ok(())
    };
    refused(&url.replace(Postgres::PASSWORD, "wrong"), "check the user and the password")?;
    refused(url.split('?').next().unwrap_or_default(), "not from a trusted CA")?;
    refused(&url.replace(&address, "other.test"), "use a name in the URL")?;
    postgres.set("ssl", "off")?;
    refused(&url, "offers no TLS")?;
    postgres.set("ssl", "on")?;
    // A server that loses rows in silence.
    postgres.sql(
        "CREATE FUNCTION lose() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
             IF to_regclass('permits') IS NOT NULL THEN
                 CREATE OR REPLACE RULE lose AS ON INSERT TO permits DO INSTEAD NOTHING;
             END IF; END $$;
         CREATE EVENT TRIGGER lose ON ddl_command_end WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION lose()",
    )?;
    refused(&url, "the copy of the table permits differs")?;
    postgres.sql("DROP RULE lose ON permits")?;

    host.write("/tmp/password", &format!("\u{feff}{}\r\n\r\n", Postgres::PASSWORD))?;
    let bare = url.replace(&format!(":{}", Postgres::PASSWORD), "");
    host.run(&format!("smm-control store move {bare} --password-file /tmp/password"))?;
    lab.hub.start_control()?;
    assert_eq!(lab.hub.policy(&a.tcp(&b, 22))?["actualState"], "Active");
    Ok(())
}

#[test]
fn a_backup_of_either_database_is_restored_on_the_other_and_keeps_a_later_disable() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let [kept, disabled, later] = [1, 2, 3].map(|port| [a.tcp(&b, port)]);
    lab.hub.allow(&[kept[0].clone(), disabled[0].clone()])?;
    let of_sqlite = lab.hub.host.run("smm-control backup")?;
    let mut postgres = lab.move_to_postgres()?;
    lab.hub.allow(&later)?;
    expect_open(&[disabled[0].clone(), later[0].clone()])?;
    lab.hub.disable(&disabled)?;
    let of_postgres = lab.hub.host.run("smm-control backup")?;

    restore(&mut lab.hub, &of_sqlite)?;
    assert_eq!(postgres.sql("SELECT count(*) FROM audit WHERE action = 'hub.restore'")?, "1");
    lab.reconnect_nodes()?;
    expect_open(&kept)?;
    expect_closed(&[disabled[0].clone(), later[0].clone()])?;

    postgres.stop()?;
    lab.hub.host.attempt("smm-control backup")?.refusal("cannot connect")?;
    restore(&mut lab.hub, &format!("--sqlite {of_postgres}"))?;
    lab.reconnect_nodes()?;
    expect_open(&[kept[0].clone(), later[0].clone()])?;
    expect_closed(&disabled)
}
