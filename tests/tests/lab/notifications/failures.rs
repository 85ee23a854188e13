//! Receivers that are down, slow or fussy.

use anyhow::Result;
use smm_lab::api::Api;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::receiver::{Receiver, SECRET_PATH};
use smm_lab::{Lab, eventually};

use super::{listed, notifying, subjects};

/// `a` and `b` were added while the receiver was down.
fn backlog() -> Result<(Lab, Receiver)> {
    let (lab, receiver) = notifying("node.added")?;
    receiver.answer_with(|_| Some(503));
    lab.hub.smm("node add a")?;
    lab.hub.smm("node add b")?;
    listed(&lab, "status", "failing").map(|_| (lab, receiver))
}

/// Stops control, and makes the events up to the adding of `a` so many minutes old.
fn age_first_event(lab: &mut Lab, minutes: i64) -> Result<()> {
    lab.hub.terminate_control()?;
    let sql = "UPDATE events SET recorded_at = recorded_at - 60000 * ?1
               WHERE sequence <= (SELECT sequence FROM events WHERE subject = 'a' AND type = 'node.added')";
    let aged = lab.hub.host.enter(|| {
        let database = rusqlite::Connection::open("/var/lib/smm/control/control.db");
        Ok(database.and_then(|database| database.execute(sql, [minutes])))
    });
    Ok(aged?.map(drop)?)
}

#[test]
fn a_message_is_tried_again_under_the_same_id() -> Result<()> {
    let (lab, receiver) = backlog()?;
    receiver.answer_with(|_| Some(200));
    let taken = receiver.taken(2)?;
    assert_eq!(subjects(&taken), ["a", "b"]);
    assert_eq!(taken[0].headers["webhook-id"], receiver.posts()[0].headers["webhook-id"]);
    assert_ne!(taken[0].headers["webhook-id"], taken[1].headers["webhook-id"]);
    listed(&lab, "status", "delivered").map(drop)
}

#[test]
fn what_waits_survives_a_crash_and_what_was_delivered_is_not_repeated() -> Result<()> {
    let (mut lab, receiver) = backlog()?;
    receiver.answer_with(|body| Some(if body["data"]["subject"] == "a" { 200 } else { 503 }));
    listed(&lab, "waiting", 1)?;
    lab.hub.kill_control();
    receiver.answer_with(|_| Some(200));
    lab.hub.start_control()?;
    assert_eq!(subjects(&receiver.taken(2)?), ["a", "b"]);
    Ok(())
}

#[test]
fn a_failure_shows_in_the_list_the_doctor_and_the_metrics() -> Result<()> {
    let (lab, _receiver) = backlog()?;
    assert!(lab.hub.smm("notify list")?.contains("the receiver answered 503"));
    let doctor = lab.hub.host.attempt("smm doctor")?;
    assert!(!doctor.succeeded() && doctor.stdout.contains("chat has failed since"));
    let metrics = Api::local(&lab.hub).get("/metrics")?.body;
    for series in [r#"failing{target="chat"} 1"#, r#"waiting{target="chat"} 2"#] {
        assert!(metrics.contains(&format!("smm_notifications_{series}")), "{metrics}");
    }
    Ok(())
}

#[test]
fn a_silent_receiver_holds_up_no_change_and_no_other_target() -> Result<()> {
    let (mut lab, silent) = notifying("link.*")?;
    silent.answer_with(|_| None);
    let other = Receiver::start(&lab.hub.host)?;
    lab.hub.smm(&format!("notify add other --url {} --on link.disabled", other.url))?;
    let [a, b] = lab.join_all(["a", "b"])?;
    let paths = [a.tcp(&b, 22)];
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    eventually("a message is under way", || Ok(!silent.posts().is_empty()))?;
    lab.hub.disable(&paths)?;
    expect_closed(&paths)?;
    other.taken(1)?;
    let row = listed(&lab, "status", "failing")?;
    assert_eq!(row["failure"]["cause"], "the receiver did not answer in 10 s");
    Ok(())
}

#[test]
fn a_redirect_is_a_failure_and_is_not_followed() -> Result<()> {
    let (lab, receiver) = notifying("node.added")?;
    receiver.answer_with(|_| Some(307));
    lab.hub.host.attempt("smm notify test chat")?.refusal("follows no redirect")?;
    assert_eq!(receiver.posts().len(), 1);
    Ok(())
}

#[test]
fn a_message_that_is_refused_three_times_makes_way_for_the_next() -> Result<()> {
    let (lab, receiver) = notifying("node.added")?;
    receiver.answer_with(|body| Some(if body["data"]["subject"] == "a" { 400 } else { 200 }));
    lab.hub.smm("node add a")?;
    lab.hub.smm("node add b")?;
    receiver.taken(2)?;
    assert_eq!(subjects(&receiver.posts()), ["a", "a", "a", "notify.lost", "b"]);
    listed(&lab, "lost", 1).map(drop)
}

#[test]
fn an_event_is_given_up_after_three_days_and_not_before() -> Result<()> {
    for (minutes, first) in [(3 * 24 * 60 - 5, "a"), (3 * 24 * 60 + 1, "notify.lost")] {
        let (mut lab, receiver) = backlog()?;
        age_first_event(&mut lab, minutes)?;
        receiver.answer_with(|_| Some(200));
        lab.hub.start_control()?;
        assert_eq!(subjects(&receiver.taken(2)?), [first, "b"]);
    }
    Ok(())
}

#[test]
fn events_that_retention_deletes_are_counted_and_the_receiver_is_told() -> Result<()> {
    let (mut lab, receiver) = backlog()?;
    age_first_event(&mut lab, 25 * 60)?;
    lab.hub.settings.insert("Control__EventRetentionDays", "1".into());
    lab.hub.start_control()?;
    listed(&lab, "lost", 1)?;
    receiver.answer_with(|_| Some(200));
    let taken = receiver.taken(2)?;
    assert_eq!(subjects(&taken), ["notify.lost", "b"]);
    assert_eq!(taken[0].json["data"]["lost"], 1);
    Ok(())
}

#[test]
fn nothing_shows_the_url_or_the_secret() -> Result<()> {
    let (lab, receiver) = backlog()?;
    let host = &lab.hub.host;
    let secret = lab.hub.smm(&format!("notify add second --url {} --on *", receiver.url))?;
    let mut shown = host.attempt("smm notify test second")?.refusal("answered 503")?;
    drop(receiver);
    eventually("the receiver is gone", || {
        let said = host.attempt("smm notify test second")?.stderr;
        shown += &said;
        Ok(said.contains("Connection refused"))
    })?;
    for line in ["notify list", "doctor", "notify remove second", "events", "audit"] {
        shown += &host.attempt(&format!("smm {line} --json"))?.stdout;
    }
    shown += &(lab.hub.logs() + &Api::local(&lab.hub).get("/metrics")?.body);
    assert!(shown.contains("notify.removed") && shown.contains("cannot deliver"), "{shown}");
    for hidden in [SECRET_PATH, secret.trim().trim_start_matches("whsec_")] {
        assert!(!shown.contains(hidden), "{shown}");
    }
    Ok(())
}

/// The hub's own API stands in for a receiver with TLS, and knows no such route.
#[test]
fn a_receivers_certificate_is_checked_against_the_systems_cas() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let host = lab.hub.host.clone();
    lab.hub.smm("notify add chat --url https://127.0.0.1:7443/hook --on *")?;
    host.sh("cd /tmp; smm ca status --pem >own.pem
             openssl req -x509 -newkey ed25519 -nodes -subj /CN=other -keyout other.key -out other.pem
             chmod 644 own.pem other.pem")?;
    for (trusted, said) in [("other", "invalid peer certificate"), ("own", "answered 404")] {
        lab.hub.settings.insert("SSL_CERT_FILE", format!("/tmp/{trusted}.pem"));
        lab.hub.start_control()?;
        host.attempt("smm notify test chat")?.refusal(said)?;
    }
    Ok(())
}
