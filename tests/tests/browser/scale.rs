//! A hundred nodes, and ten thousand Links.

use anyhow::Result;
use serde_json::json;
use smm_lab::Lab;
use smm_lab::api::{Api, keyed};
use smm_model::PublicKey;

use crate::tab::Tab;

const GROUPS: [(&str, usize); 6] =
    [("api", 20), ("build", 10), ("cache", 8), ("db", 6), ("web", 30), ("worker-eu", 25)];

/// Whether each name's middle is covered by that name, at a size that can be read.
const NAMES_ARE_READABLE: &str = "[...document.querySelectorAll('.dot text')].every((text) => {
    text.scrollIntoView({block: 'center', inline: 'center'});
    const box = text.getBoundingClientRect();
    const top = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    const size = parseFloat(getComputedStyle(text).fontSize) * Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b);
    return top === text && size >= 11;
})";

#[test]
fn a_large_mesh_stays_readable_and_is_paged_by_the_hub() -> Result<()> {
    let lab = Lab::named(&[])?;
    let (hub, api) = (&lab.hub, Api::local(&lab.hub));
    let name = |group: &str, index: usize| format!("{group}-{:02}", index + 1);
    let all = GROUPS.into_iter().flat_map(|(group, size)| (0..size).map(move |at| name(group, at)));
    for (number, node) in (1..).zip(all.chain(["monitor".into()])) {
        let key = (number % 30 != 0).then(|| PublicKey::from_bytes([number; 32]));
        let body = keyed(json!({"nodeId": node, "publicKey": key}));
        api.post("/api/v1/control/agents", &body)?.expect(200)?;
    }
    for (from, to, port) in [(4, 0, 8080), (0, 3, 5432), (5, 2, 6379), (1, 4, 22)] {
        let ((from, sources), (to, targets)) = (GROUPS[from], GROUPS[to]);
        for at in 0..sources {
            hub.smm(&format!("link add {} {} {port}", name(from, at), name(to, at % targets)))?;
        }
    }
    hub.smm("link add monitor hub 9100 --reason 100%_needle")?;
    for at in 0..10 {
        hub.smm(&format!("link add monitor {} 20000-20999", name("api", at)))?;
    }

    let mut tab = Tab::signed_in(hub)?;
    tab.look_at_every_page("hundred")?;
    assert_eq!(tab.texts(".dot")?.len(), 101);
    assert_eq!(tab.ask(json!(["evaluate", NAMES_ARE_READABLE]))?, true);
    tab.ask(json!(["choose", "#chosen", "api-03"]))?;
    tab.see(".neighbours:has-text('monitor → api-03 tcp/20000 +999')")?;
    tab.look("hundred-chosen")?;

    tab.visit("Links")?;
    tab.see(".summary:has-text('50 Links shown')")?;
    tab.click("text=Next")?;
    tab.see("tbody tr:first-child:has-text('api-10 tcp/20949')")?;
    tab.ask(json!(["press", "/"]))?;
    tab.ask(json!(["type", "API-03 tcp/20500"]))?;
    tab.see("main:has-text('1 Link shown') tr:has-text('monitor → api-03 tcp/20500')")?;
    tab.fill("search", "%_")?;
    tab.see("main:has-text('1 Link shown') tr:has-text('needle')")?;
    tab.fill("search", "' OR 1=1 --")?;
    tab.see(".empty:has-text('No Link matches')")?;
    let calls = tab.calls()?;
    let lists: Vec<_> = calls.iter().filter(|url| url.contains("/control/links")).collect();
    assert!(!lists.is_empty() && lists.iter().all(|url| url.contains("limit=50")), "{lists:?}");
    tab.close()
}
