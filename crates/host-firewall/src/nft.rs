//! Reads `nft --json list table`, loosely: an expression that is not known here is a doubt.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::Value as Json;
use smm_model::mesh::INTERFACE;

use crate::ruleset::{Action, Chain, Field, Hook, Rule, Table, Test, Value, tcp_flag};

/// The elements of the table's named sets and maps.
struct Sets<'a>(BTreeMap<&'a str, &'a [Json]>);

impl Table {
    pub fn from_nft(listing: &str) -> Result<Self> {
        let listing: Json = serde_json::from_str(listing).context("nft's listing is not JSON")?;
        let all = |kind| objects(&listing, kind);
        let head = all("table").next().context("nft's listing has no table")?;
        let is_dormant = list(&head["flags"]).iter().any(|flag| flag == "dormant");
        let sets = all("set").chain(all("map"));
        let sets = Sets(sets.map(|set| (text(&set["name"]), list(&set["elem"]))).collect());
        let mut chains = BTreeMap::new();
        for chain in all("chain") {
            let read = Chain {
                hook: Hook::named(text(&chain["hook"])).filter(|_| !is_dormant),
                drops_by_default: chain["policy"] == "drop",
                is_nat: chain["type"] == "nat",
                rules: Vec::new(),
            };
            chains.insert(text(&chain["name"]).to_owned(), read);
        }
        for rule in all("rule") {
            let chain = chains.entry(text(&rule["chain"]).into()).or_default();
            chain.rules.extend(sets.rules(rule));
        }
        let on_mesh = |flowtable: &&Json| list(&flowtable["dev"]).iter().any(|d| d == INTERFACE);
        let flowtables = all("flowtable").filter(on_mesh);
        Ok(Self {
            family: text(&head["family"]).into(),
            name: text(&head["name"]).into(),
            program: None,
            chains,
            mesh_flowtables: flowtables.map(|flowtable| text(&flowtable["name"]).into()).collect(),
        })
    }
}

impl Sets<'_> {
    /// A verdict map becomes a rule for each verdict.
    fn rules(&self, rule: &Json) -> Vec<Rule> {
        let label = format!("the rule with handle {}", rule["handle"]);
        let (mut tests, mut rules) = (Vec::new(), Vec::new());
        let mut add = |tests, action| rules.push(Rule { label: label.clone(), tests, action });
        for (kind, body) in list(&rule["expr"]).iter().map(tagged) {
            match kind {
                "match" => tests.extend(self.comparison(body)),
                "limit" | "quota" | "ct count" => tests.push(Test::Always(body["inv"] != true)),
                "set" | "meter" => {
                    let limits = list(&body["stmt"]).iter().map(|inner| tagged(inner).1);
                    tests.extend(limits.map(|limit| Test::Always(limit["inv"] != true)));
                }
                "counter" | "log" | "flow" | "notrack" | "ct helper" | "dup" => {}
                "mangle" if field(&body["key"]) == Field::Mark => {
                    add(tests.clone(), Action::SetMark)
                }
                "mangle" => {}
                "vmap" => {
                    tests.extend(implied(&body["key"]));
                    let mut by_verdict: Vec<(Action, Vec<&Json>)> = Vec::new();
                    for entry in self.elements(&body["data"]) {
                        let Some(action) = action(tagged(&entry[1])) else { continue };
                        match by_verdict.iter_mut().find(|(known, _)| *known == action) {
                            Some((_, keys)) => keys.push(&entry[0]),
                            None => by_verdict.push((action, vec![&entry[0]])),
                        }
                    }
                    for (action, keys) in by_verdict {
                        add([tests.clone(), vec![among(&body["key"], keys)]].concat(), action);
                    }
                }
                "xt" if body["type"] == "match" => tests.push(Test::Unknown),
                _ => action((kind, body)).into_iter().for_each(|action| add(tests.clone(), action)),
            }
        }
        rules
    }

    fn comparison(&self, body: &Json) -> Vec<Test> {
        let (operator, right) = (text(&body["op"]), &body["right"]);
        let (left, mask) = match &body["left"]["&"] {
            Json::Null => (&body["left"], None),
            masked => (&masked[0], Some(&masked[1])),
        };
        let elements = self.elements(right);
        let test = if !matches!(operator, "==" | "!=" | "in") {
            Test::Unknown
        } else if left["payload"]["protocol"] == "tcp" && left["payload"]["field"] == "flags" {
            let equals = |set| Some(Test::Flags(mask.map_or(Some(0xff), flags)?, flags(set)?));
            match (operator, right.get("set")) {
                ("in", _) => flags(right).map(|any| Test::Flags(any, 0).negated_if(true)),
                (_, Some(_)) => elements.iter().map(equals).collect::<Option<_>>().map(Test::Any),
                _ => equals(right),
            }
            .unwrap_or(Test::Unknown)
        } else if left["ct"]["key"] == "status" {
            let is_nat = |status: &Json| status == "dnat" || status == "snat";
            if elements.iter().all(is_nat) { Test::Always(false) } else { Test::Unknown }
        } else if let (Some(exists), "oif") = (right.as_bool(), text(&left["fib"]["result"])) {
            // The reverse path of a packet that is meant to arrive exists.
            Test::Always(exists)
        } else if mask.is_some() && field(left) != Field::Mark {
            Test::Unknown
        } else {
            among(left, elements)
        };
        implied(left).into_iter().chain([test.negated_if(operator == "!=")]).collect()
    }

    fn elements<'a>(&'a self, right: &'a Json) -> &'a [Json] {
        let named = text(right).strip_prefix('@').and_then(|name| self.0.get(name).copied());
        named.unwrap_or_else(|| list(right.get("set").unwrap_or(right)))
    }
}

fn action((kind, body): (&str, &Json)) -> Option<Action> {
    Some(match kind {
        "continue" => return None,
        "accept" | "masquerade" | "snat" => Action::Accept,
        "drop" | "reject" => Action::Drop,
        "return" => Action::Return,
        "jump" => Action::Jump(text(&body["target"]).into()),
        "goto" => Action::Goto(text(&body["target"]).into()),
        "dnat" | "redirect" | "tproxy" => Action::Redirect,
        _ => Action::Unknown,
    })
}

fn among<'a>(left: &Json, elements: impl IntoIterator<Item = &'a Json>) -> Test {
    let fields: Vec<Field> = parts(left).iter().map(field).collect();
    let row = |element: &Json| {
        let parts = parts(element["elem"].get("val").unwrap_or(element));
        fields.iter().zip(parts).map(|(field, part)| value(*field, part)).collect()
    };
    let rows = elements.into_iter().map(row).collect();
    Test::Among(fields, rows)
}

/// `tcp dport != 22` matches only TCP, and `ip saddr` only IPv4.
fn implied(left: &Json) -> Vec<Test> {
    let test = |part: &Json| match text(&part["payload"]["protocol"]) {
        "" | "th" | "ether" | "vlan" => None,
        "ip" => Some(Test::is(Field::Family, "ipv4")),
        "ip6" => Some(Test::is(Field::Family, "ipv6")),
        protocol => Some(Test::is(Field::Protocol, protocol)),
    };
    parts(left).iter().filter_map(test).collect()
}

fn field(expression: &Json) -> Field {
    let (kind, body) = tagged(expression);
    let name = text(body.get("key").or(body.get("field")).unwrap_or(&body["result"]));
    let is_ip = matches!(text(&body["protocol"]), "ip" | "ip6");
    match (kind, name) {
        ("meta", "iif" | "iifname") => Field::In,
        ("meta", "oif" | "oifname") => Field::Out,
        ("meta", "nfproto") => Field::Family,
        ("meta", "l4proto") | ("payload", "protocol" | "nexthdr") => Field::Protocol,
        ("meta", "pkttype") => Field::PacketType,
        ("meta" | "ct", "mark") => Field::Mark,
        ("payload", "saddr") if is_ip => Field::Source,
        ("payload", "daddr") if is_ip => Field::Destination,
        ("payload", "sport") => Field::SourcePort,
        ("payload", "dport") => Field::DestinationPort,
        ("ct", "state") => Field::State,
        ("ct", "direction") => Field::Direction,
        ("fib", "type") if list(&body["flags"]).contains(&"daddr".into()) => Field::DestinationType,
        ("fib", "type") => Field::SourceType,
        _ => Field::Unknown,
    }
}

fn value(field: Field, json: &Json) -> Value {
    let plain = |json: &Json| json.as_str().map_or_else(|| json.to_string(), String::from);
    let written = match tagged(json) {
        ("prefix", prefix) => format!("{}/{}", plain(&prefix["addr"]), prefix["len"]),
        ("range", range) => format!("{}-{}", plain(&range[0]), plain(&range[1])),
        _ if json.is_string() || json.is_number() => plain(json),
        _ => return Value::Unknown,
    };
    Value::parse(field, &written, '*')
}

fn flags(json: &Json) -> Option<u8> {
    match json.get("|").unwrap_or(json) {
        Json::String(name) => tcp_flag(name),
        Json::Array(names) => names.iter().try_fold(0, |all, name| Some(all | flags(name)?)),
        number => number.as_u64()?.try_into().ok(),
    }
}

pub fn objects<'a>(listing: &'a Json, kind: &'a str) -> impl Iterator<Item = &'a Json> {
    list(&listing["nftables"]).iter().filter_map(move |object| object.get(kind))
}

pub fn text(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}

/// nft writes a list of one as its item.
fn list(json: &Json) -> &[Json] {
    match json {
        Json::Null => &[],
        Json::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn parts(json: &Json) -> &[Json] {
    list(json.get("concat").unwrap_or(json))
}

fn tagged(json: &Json) -> (&str, &Json) {
    let first = json.as_object().and_then(|object| object.iter().next());
    first.map_or(("", &Json::Null), |(kind, body)| (kind, body))
}
