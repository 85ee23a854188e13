//! `ping`, `all` and wide ranges.

use serde_json::json;

use crate::hub::{Hub, link, link_with_hole, ok, parsed, with};

#[test]
fn a_hole_is_shown_wherever_its_link_is() {
    let (link, id) = (link_with_hole(3306), link(1)["id"].as_str().unwrap().to_owned());
    for (command, answer) in [
        ("link list".into(), json!([link])),
        (format!("link show {id}"), link.clone()),
        ("link add a b all".into(), json!({"links": [link], "changedIds": []})),
    ] {
        let (_, stdout, _) = Hub::answering([ok(answer)]).smm(&command);
        assert!(stdout.contains("all (except tcp/3306)"), "{command}: {stdout}");
    }
}

#[test]
fn a_disable_of_one_port_says_that_the_rest_is_still_open() {
    let link = link_with_hole(3306);
    let answer = json!({"links": [link], "changedIds": [link["id"]], "changed": true});
    let (_, stdout, stderr) = Hub::answering([ok(answer)]).smm("link disable a b 3306");
    let said =
        "a -> b tcp/3306 is disabled\na -> b all (except tcp/3306) is still open, with no end\n";
    assert_eq!((stdout.as_str(), stderr.as_str()), (said, ""));
}

#[test]
fn a_port_finds_the_wide_links_that_carry_it() {
    let links = [
        link_with_hole(3306),
        with(link(1), json!({"port": "3000-9000"})),
        with(link(1), json!({"protocol": "ping", "port": null})),
        with(link(1), json!({"protocol": "all", "port": null})),
    ];
    for (port, kept) in
        [("3306/tcp", &[1, 3][..]), ("22", &[0, 3]), ("ping", &[0, 2, 3]), ("all", &[0, 3])]
    {
        let (_, stdout, _) =
            Hub::answering([ok(json!(links))]).smm(&format!("link list --port {port} --json"));
        assert_eq!(
            parsed(&stdout),
            json!(Vec::from_iter(kept.iter().map(|at| &links[*at]))),
            "{port}"
        );
    }
}
