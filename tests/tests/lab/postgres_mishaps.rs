//! A move that is killed, and the database that a move leaves behind.

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{Host, Lab, eventually};

const DATA: &str = "/var/lib/smm/control";

/// The server holds each new permit up until the sequence `go` is used.
const STALL: &str = "
    CREATE SEQUENCE go;
    CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
        WHILE NOT (SELECT is_called FROM go) LOOP PERFORM pg_sleep(0.05); END LOOP;
        RETURN NEW; END $$;
    CREATE FUNCTION plant() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
        IF to_regclass('permits') IS NOT NULL THEN
            CREATE OR REPLACE TRIGGER stall BEFORE INSERT ON permits FOR EACH ROW EXECUTE FUNCTION stall();
        END IF; END $$;
    CREATE EVENT TRIGGER plant ON ddl_command_end WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION plant()";

#[test]
fn a_move_that_is_killed_leaves_the_hub_on_its_file_and_can_be_run_again() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = [a.udp(&b, 53)];
    lab.hub.allow(&path)?;
    let (stream, postgres) = (Stream::open(&path[0])?, lab.add_postgres()?);
    postgres.sql(STALL)?;
    lab.hub.terminate_control()?;
    let sums = format!("sha256sum {DATA}/control.db /var/lib/smm/mesh/acknowledged");
    let before = lab.hub.host.run(&sums)?;

    let mut command = Host::command("smm-control");
    let mut moving = lab.hub.host.spawn(command.args(["store", "move", &postgres.url()]))?;
    let stalled = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    let waited = eventually("the copy is under way", || Ok(postgres.sql(stalled)? == "1"));
    moving.kill().and_then(|()| moving.wait())?;
    waited?;
    postgres.sql("SELECT nextval('go')")?;

    assert_eq!(lab.hub.host.run(&sums)?, before);
    assert!(!lab.hub.host.run(&format!("ls {DATA}"))?.contains("postgres.json"));
    lab.hub.start_control()?;
    lab.hub.move_store(&postgres.url())?;
    assert_eq!(postgres.sql("SELECT count(*) FROM audit WHERE action = 'store.move'")?, "1");
    assert_eq!(lab.hub.policy(&path[0])?["actualState"], "Active");
    stream.expect_no_loss()
}

#[test]
fn the_file_that_a_move_leaves_behind_does_not_pass_for_the_live_database() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = [a.tcp(&b, 22)];
    lab.hub.allow(&path)?;
    let _postgres = lab.move_to_postgres()?;
    expect_open(&path)?;
    lab.hub.disable(&path)?;
    lab.hub.terminate_control()?;
    lab.hub.host.sh(&format!("cd {DATA}; rm postgres.json; mv moved-control.db control.db"))?;
    assert!(lab.hub.start_control().is_err());
    assert!(lab.hub.logs().contains("is an older copy"));
    expect_closed(&path)
}
