//! A thousand nodes, and ten thousand Links.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};
use smm_client::{CONTROL, Client};
use smm_lab::api::keyed;
use smm_lab::{Hub, Lab};
use smm_model::PublicKey;
use tokio::runtime::Builder;
use tokio::task::JoinSet;

use smm_lab::tab::Tab;

const GROUPS: [(&str, usize); 6] =
    [("api", 200), ("build", 100), ("cache", 80), ("db", 60), ("web", 300), ("worker-eu", 259)];
/// Each node of a group has Links to ten nodes of this group.
const TARGETS: [usize; 6] = [3, 4, 3, 1, 0, 2];

/// Whether each name's middle is covered by that name, at a size that can be read.
const NAMES_ARE_READABLE: &str = "[...document.querySelectorAll('.dot text')].every((text) => {
    text.scrollIntoView({block: 'center', inline: 'center'});
    const box = text.getBoundingClientRect();
    const top = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    const size = parseFloat(getComputedStyle(text).fontSize) * Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b);
    return top === text && size >= 11;
})";

/// One test, since the mesh takes long to make.
#[test]
fn a_large_mesh_is_drawn_searched_and_closed() -> Result<()> {
    let lab = large_mesh()?;
    let began = Instant::now();
    let mut tab = Tab::signed_in(&lab.hub)?;
    println!("the browser started and drew the Overview in {:.1?}", began.elapsed());
    expect_readable_picture(&mut tab)?;
    expect_search_by_the_hub(&mut tab)?;
    expect_many_closed(&mut tab)?;
    tab.look_at_every_page("thousand")?;
    tab.close()
}

fn name(group: usize, index: usize) -> String {
    format!("{}-{:03}", GROUPS[group].0, index % GROUPS[group].1 + 1)
}

/// Nearly every Link is between another pair of nodes, which is the most for the picture to read.
fn large_mesh() -> Result<Lab> {
    let lab = Lab::named(&[])?;
    let all = (0..GROUPS.len()).flat_map(|group| (0..GROUPS[group].1).map(move |at| (group, at)));
    let names = all.clone().map(|(group, at)| name(group, at)).chain(["monitor".into()]);
    add_nodes(&lab.hub, &Vec::from_iter(names))?;
    let entry = |(group, at)| {
        let to = Vec::from_iter((at..at + 10).map(|at| name(TARGETS[group], at)));
        json!({"from": name(group, at), "to": to, "ports": [8000 + group]})
    };
    let file = json!({"links": Vec::from_iter(all.map(entry))});
    lab.hub.host.write("/tmp/policy.yaml", &file.to_string())?;
    lab.hub.smm("apply /tmp/policy.yaml --yes")?;
    lab.hub.smm("link add monitor hub 9100 --reason 100%_needle")?;
    lab.hub.smm("link add monitor api-003 20000-20008")?;
    Ok(lab)
}

/// A hundred at a time, so that they share the hub's passes.
fn add_nodes(hub: &Hub, names: &[String]) -> Result<()> {
    // The worker is born in the hub's namespaces, and stays there.
    let runtime =
        hub.host.enter(|| Builder::new_multi_thread().worker_threads(1).enable_all().build())?;
    let client = Client::unix(Path::new("/run/smm/control.sock"))?;
    for some in Vec::from_iter((1_u16..).zip(names)).chunks(100) {
        let mut adds = JoinSet::new();
        for (number, name) in some {
            let mut bytes = [9; 32];
            bytes[1..3].copy_from_slice(&number.to_le_bytes());
            let key = (!number.is_multiple_of(300)).then(|| PublicKey::from_bytes(bytes));
            let (client, body) = (client.clone(), keyed(json!({"nodeId": name, "publicKey": key})));
            let add =
                async move { client.post::<Value>(&format!("{CONTROL}/agents"), &body).await };
            adds.spawn_on(add, runtime.handle());
        }
        runtime.block_on(adds.join_all()).into_iter().try_for_each(|added| added.map(drop))?;
    }
    Ok(())
}

fn expect_readable_picture(tab: &mut Tab) -> Result<()> {
    let groups = "api (200),build (100),cache (80),db (60),hub,monitor,web (300),worker-eu (259)";
    assert_eq!(tab.texts(".dot text")?.join(","), groups);
    tab.see(".edge:has-text('web (300) → api (200) 3,000 Links')")?;
    for (pick, name) in [("api (200)", "group"), ("api-001…", "range"), ("api-003", "node")] {
        let began = Instant::now();
        let dot = format!(".dot:has-text('{pick}')");
        tab.click(&format!("{dot} text"))?;
        tab.see(&format!(".mesh:not(:has({dot}:not(.strong))):has(.strong)"))?;
        match name {
            "range" => tab.see(".dot:has-text('api-003')")?,
            "node" => tab.see(".neighbours:has-text('monitor → api-003 tcp/20000 +8')")?,
            _ => {}
        }
        println!("the picture focused on a {name} in {:.1?}", began.elapsed());
        assert!(tab.texts(".dot")?.len() <= 32);
        assert_eq!(tab.evaluate(NAMES_ARE_READABLE)?, true, "{name}");
        tab.look(&format!("thousand-{name}"))?;
    }
    Ok(())
}

fn expect_search_by_the_hub(tab: &mut Tab) -> Result<()> {
    tab.calls()?;
    tab.visit("Links")?;
    tab.see(".summary:has-text('10,000 Links')")?;
    assert_eq!(tab.texts("tbody tr")?.len(), 50);
    for (search, found) in
        [("web-007 -> api-010", "1 Link:"), ("tcp/8004", "3,000 Links"), ("%_", "1 Link:")]
    {
        let began = Instant::now();
        tab.fill("search", search)?;
        tab.see(&format!(".summary:has-text('{found}')"))?;
        println!("the search for {search} took {:.1?}", began.elapsed());
    }
    tab.fill("search", "' OR 1=1 --")?;
    tab.see(".empty:has-text('No Link matches')")?;
    let calls = tab.calls()?;
    let lists: Vec<_> = calls.iter().filter(|url| url.contains("/control/links")).collect();
    assert!(!lists.is_empty() && lists.iter().all(|url| url.contains("limit=50")), "{lists:?}");
    Ok(())
}

fn expect_many_closed(tab: &mut Tab) -> Result<()> {
    tab.fill("search", "-> db-020")?;
    tab.see(".summary:has-text('60 Links')")?;
    tab.click("text=Select all pages")?;
    tab.click("text=Disable 60 selected")?;
    tab.see(".preview:has-text('60 Links that close')")?;
    let began = Instant::now();
    tab.click("dialog button.primary")?;
    tab.see(".toast:has-text('60 Links disabled')")?;
    println!("60 Links of as many pairs were closed in {:.1?}", began.elapsed());
    tab.see(".empty:has-text('No Link matches')")
}
