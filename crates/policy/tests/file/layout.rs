//! No slip of layout widens access.

use std::collections::BTreeSet;

use smm_model::LinkKey;
use smm_policy::Policy;

const WITH_DASHES: &str = "\
groups:
  web:
    - web-1
    - web-2
  data:
    - db
links:
  - from: bastion
    to:
      - web
      - data
    ports:
      - 22
      - 443
      - 8000-8002
  - from: web
    to: dns
    reason: >
      names, for
      the shop
    protocol: udp
    ports:
    - 53
    - 853
  - reason: time
    protocol: udp
    from: db
    to: dns
    port: 123
layers:
  app:
    links:
      - {from: proxy, to: [web-1, web-2], ports: [80, 90], reason: shop, protocol: udp}
  debug:
    needs: app
    links:
      - from: laptop
        to: db
        ports: [5432, 6000]
        reason: |
          not for long
profile: everything
profiles:
  everything:
    - app
    - debug
enable: [app]
";

const ENDING_IN_A_LAYER: &str = "\
enable: base
layers:
  base:
    links:
    - from: a
      to: b
      ports:
        - 1
        - 9
  debug:
    after: base
    links:
    - from: laptop
      to: b
      ports: 22
";

fn links(text: &str) -> Result<BTreeSet<LinkKey>, String> {
    Policy::read(text).map(|it| it.links.into_keys().collect()).map_err(|it| it.to_string())
}

/// The text with one line moved sideways or joined to the next, or a comma or dash lost or added.
fn slips(text: &str) -> Vec<String> {
    let mut slips = Vec::new();
    let mut put = |from: usize, to: usize, new: &str| {
        slips.push([&text[..from], new, &text[to..]].concat());
    };
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        let words = start + line.len() - line.trim_start_matches(' ').len();
        (0..=12).for_each(|indent| put(start, words, &" ".repeat(indent)));
        put(start, words, "\t");
        // What is typed on a line of prose is prose.
        if text[..start].lines().next_back().is_some_and(|above| above.contains([':', '-'])) {
            put(start - 1, words, " ");
        }
        put(words, words, "- ");
        put(words.saturating_sub(2).max(start), words, "- ");
        start += line.len();
    }
    for (at, _) in text.match_indices(", ").chain(text.match_indices("- ")) {
        put(at, at + 1, "");
        put(at, at + 1, " ");
        put(at, at + 1, "\n         ");
    }
    slips
}

#[test]
fn a_file_with_slips_is_refused_or_no_wider() {
    let mut random = fastrand::Rng::with_seed(1);
    for file in [WITH_DASHES, ENDING_IN_A_LAYER, include_str!("../../../../examples/policy.yaml")] {
        let meant = links(file).unwrap();
        let single = slips(file);
        let mut second = |_| {
            let first = random.choice(&single).unwrap();
            random.choice(slips(first)).unwrap()
        };
        let double = Vec::from_iter((0..500).map(&mut second));
        let mut refused = 0;
        for text in single.iter().chain(&double) {
            match links(text) {
                Ok(read) => assert!(read.is_subset(&meant), "this is wider:\n{text}"),
                Err(_) => refused += 1,
            }
        }
        assert!((1..single.len() + double.len()).contains(&refused));
    }
}

#[test]
fn a_slip_is_named_with_its_line() {
    let entry = "links:\n- from: a\n  to: b\n";
    for (text, said) in [
        (format!("{entry}  ports:\n  - 22\n   - 443"), "line 5, column 5: \"22 - 443\" reads as"),
        (format!("{entry}  ports:\n  - 22 - 443"), "reads as one value"),
        (format!("{entry}  ports: [22\n    - 443]"), "reads as one value"),
        (format!("{entry}  port: 53\n  reason: >\n    x\n    protocol: udp"), "line 7, column 5"),
        (format!("{entry}  port: 53\n  reason: |\n    protocol: udp\n"), "line 6, column 5"),
        (WITH_DASHES.replace("\nenable", "\n  enable"), "indented under `profiles`"),
        (ENDING_IN_A_LAYER.replace("base\n    links", "base\nlinks"), "as if in the layer debug"),
    ] {
        let fault = links(&text).unwrap_err();
        assert!(fault.contains(said), "{fault}");
    }
}

#[test]
fn values_that_are_spread_out_on_purpose_still_read() {
    for (rest, count) in [
        ("ports: 22,\n    8000-8001", 3),
        ("ports: [8000 - 8001]", 2),
        ("ports: 8000 - 8001", 2),
        ("ports:\n  - '8000 - 8001'", 2),
        ("port: 1\n  reason: for now\n    - or longer", 1),
        (
            "port: 1\n  reason: |\n    Note: two things\n    - a health check: daily\n  protocol: udp",
            1,
        ),
        ("port: 1\n  reason: |\n  protocol: udp", 1),
        ("port: 1\n  check: >\n    port", 1),
    ] {
        let read = links(&format!("links:\n- from: a\n  to: b\n  {rest}\n"));
        assert_eq!(read.map(|links| links.len()), Ok(count), "{rest}");
    }
}
