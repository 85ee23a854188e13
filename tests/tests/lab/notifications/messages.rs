//! What a receiver is sent.

use anyhow::{Context, Result};
use smm_lab::Lab;
use smm_lab::receiver::Receiver;

use super::{notifying, subjects};
use crate::fleets::guide;

const GUIDE: &str = include_str!("../../../../docs/tasks/notifications.md");

#[test]
fn only_the_chosen_events_are_sent_and_in_order() -> Result<()> {
    let (lab, receiver) = notifying("node.quarantined,key.*")?;
    for line in ["node add a", "node quarantine a", "node release a", "key add web --tag web"] {
        lab.hub.smm(line)?;
    }
    let types = Vec::from_iter(receiver.taken(2)?.into_iter().map(|it| it.json["type"].clone()));
    assert_eq!(types, ["node.quarantined", "key.added"]);
    Ok(())
}

#[test]
fn a_new_target_is_not_sent_the_past() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["earlier"])?;
    let receiver = Receiver::start(&lab.hub.host)?;
    lab.hub.smm(&format!("notify add chat --url {} --on *", receiver.url))?;
    lab.hub.smm("node add later")?;
    assert_eq!(subjects(&receiver.taken(1)?)[0], "later");
    Ok(())
}

#[test]
fn the_guides_commands_work_and_its_script_confirms_the_signature() -> Result<()> {
    let lab = Lab::named(&[])?;
    let (host, scripts) = (&lab.hub.host, guide::blocks(GUIDE, "sh"));
    let receiver = Receiver::start(host)?;
    let example =
        scripts[0].replace("https://hooks.slack.com/services/T000/B000/XXXX", &receiver.url);
    let printed = host.sh(&example)?;
    let (secret, post) =
        (printed.lines().next().context("no secret")?, receiver.taken(1)?.remove(0));
    assert_eq!(post.json["type"], "notify.test");
    host.write("/tmp/body", &post.body)?;
    let (id, sent_at) = (&post.headers["webhook-id"], &post.headers["webhook-timestamp"]);
    let given = format!("cd /tmp; secret={secret} id={id} timestamp={sent_at}");
    let signature = host.sh(&format!("{given}\n{}", scripts[1]))?;
    assert_eq!(signature.trim(), post.headers["webhook-signature"]);
    Ok(())
}

#[test]
fn a_request_says_who_asks_for_what_and_why_and_its_reason_stays_text() -> Result<()> {
    let (mut lab, receiver) = notifying("request.pending")?;
    lab.join("db")?;
    let (agent, _) = lab.add_agent("ci")?;
    let reason = "<!channel> & `go`";
    agent
        .host
        .output(agent.command("request db 5432 --for 30m --reason").arg(reason))?
        .success()?;
    let (message, asked) = (receiver.taken(1)?.remove(0).json, lab.hub.list("request list")?);
    let id = asked[0]["id"].as_str().context("no id")?;
    let page = format!("http://127.0.0.1:7444/#/requests/{id}");
    let (_, text) =
        message["text"].as_str().and_then(|it| it.split_once(": ")).context("no text")?;
    assert_eq!(
        text,
        format!(
            "`root@ci` asks for `ci → db tcp/5432` for 30m.\nReason: `&lt;!channel&gt; &amp; 'go'`\n\
             <{page}|Approve or deny it in the console>, or run `smm request approve {id}`."
        )
    );
    assert_eq!(message["data"]["url"], page);
    assert_eq!(message["data"]["payload"]["reason"], reason);
    Ok(())
}

#[test]
fn the_slack_format_is_a_text_alone_which_says_who_acted_and_why() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a"])?;
    let receiver = Receiver::start(&lab.hub.host)?;
    lab.hub.smm(&format!(
        "notify add chat --url {} --on node.quarantined --format slack",
        receiver.url
    ))?;
    lab.hub.smm("node quarantine a --reason stolen")?;
    let post = receiver.taken(1)?.remove(0);
    assert_eq!(Vec::from_iter(post.json.as_object().context("no object")?.keys()), ["text"]);
    for said in ["node.quarantined `a`", "actor: `root`", "reason: `stolen`"] {
        assert!(post.body.contains(said), "{}", post.body);
    }
    Ok(())
}

#[test]
fn a_burst_of_more_than_a_round_arrives_whole() -> Result<()> {
    let (mut lab, receiver) = notifying("link.active")?;
    lab.join_all(["a", "b"])?;
    lab.hub.smm("link add a b 1001-1250")?;
    let posts = receiver.taken(250)?;
    let numbers = Vec::from_iter(posts.iter().map(|it| it.json["data"]["sequence"].as_u64()));
    assert!(numbers.len() == 250 && numbers.is_sorted_by(|a, b| a < b), "{numbers:?}");
    Ok(())
}
