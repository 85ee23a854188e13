//! Reads `iptables-save`. nft's own listing of these tables hides what their matches hold.

use crate::ruleset::{Action, Chain, Field, Hook, Rule, Table, Test, Value, tcp_flag};

/// Options that only adjust another, or describe.
const INERT: &str = "-m --comment --limit-burst --name --mask --rsource --rdest --seconds \
    --hitcount --reap --rttl --set --dir --connlimit-mask --connlimit-saddr --connlimit-daddr \
    --hashlimit-burst --hashlimit-mode --hashlimit-name --hashlimit-srcmask --hashlimit-dstmask \
    --hashlimit-htable-expire --hashlimit-htable-size --hashlimit-htable-max --validmark --loose";
/// Targets after which the next rule is tried.
const PASSING: &str = "LOG NFLOG ULOG TRACE AUDIT TCPMSS TOS DSCP TTL HL ECN CLASSIFY CHECKSUM \
    CT SET TEE SECMARK CONNSECMARK IDLETIMER RATEEST TCPOPTSTRIP";

impl Table {
    /// `program` is the one that edits these tables, such as `iptables` or `ip6tables-legacy`.
    pub fn from_iptables(program: &str, saved: &str) -> Vec<Self> {
        let family = if program.starts_with("ip6") { "ip6" } else { "ip" };
        let mut tables: Vec<Self> = Vec::new();
        for line in saved.lines().map(str::trim) {
            if let Some(name) = line.strip_prefix('*') {
                tables.push(Self {
                    family: family.into(),
                    name: name.into(),
                    program: Some(program.into()),
                    chains: Default::default(),
                    mesh_flowtables: Vec::new(),
                });
            }
            let Some(table) = tables.last_mut() else { continue };
            let words: Vec<&str> = line.split_whitespace().take(2).collect();
            match words[..] {
                ["-A", chain] => {
                    let rule = rule(table, line);
                    table.chains.entry(chain.into()).or_default().rules.extend(rule);
                }
                [name, policy] if name.starts_with(':') => {
                    let chain = Chain {
                        hook: Hook::named(&name[1..]).filter(|_| policy != "-"),
                        drops_by_default: policy == "DROP",
                        is_nat: table.name == "nat",
                        rules: Vec::new(),
                    };
                    table.chains.insert(name[1..].into(), chain);
                }
                _ => {}
            }
        }
        tables
    }
}

/// `None` for a rule that decides nothing.
fn rule(table: &Table, line: &str) -> Option<Rule> {
    let label = format!("rule `{line}`");
    let Some(words) = shlex::split(line) else {
        return Some(Rule { label, tests: vec![Test::Unknown], action: Action::Unknown });
    };
    let mut words = words.iter().map(String::as_str).skip(2).peekable();
    let (mut tests, mut module) = (Vec::new(), "");
    loop {
        let negated = words.next_if_eq(&"!").is_some();
        let option = words.next()?;
        // A comment may look like an option.
        let mut operands = Vec::from_iter(words.next_if(|_| option == "--comment"));
        operands.extend(std::iter::from_fn(|| words.next_if(|w| !w.starts_with('-') && *w != "!")));
        let action = match (option, operands.first().copied().unwrap_or_default()) {
            ("-g", chain) => Action::Goto(chain.into()),
            ("-j", chain) if table.chains.contains_key(chain) => Action::Jump(chain.into()),
            ("-j", "ACCEPT" | "MASQUERADE" | "SNAT") => Action::Accept,
            ("-j", "DROP" | "REJECT") => Action::Drop,
            ("-j", "RETURN") => Action::Return,
            ("-j", "DNAT" | "REDIRECT" | "NETMAP" | "TPROXY") => Action::Redirect,
            ("-j", "MARK" | "CONNMARK") => Action::SetMark,
            ("-j", target) if has(PASSING, target) => return None,
            ("-j", _) => Action::Unknown,
            ("-m", name) => {
                module = name;
                let is_bare =
                    words.peek().is_none_or(|next| !next.starts_with("--") && *next != "!");
                let is_silent = has("tcp udp icmp icmp6 rpfilter", name);
                tests.extend((is_bare && !is_silent).then_some(Test::Unknown));
                continue;
            }
            _ if has(INERT, option) => continue,
            _ => {
                tests.push(test(module, option, &operands).negated_if(negated));
                continue;
            }
        };
        return Some(Rule { label, tests, action });
    }
}

fn test(module: &str, option: &str, operands: &[&str]) -> Test {
    let first = operands.first().copied().unwrap_or_default();
    let of = |field| Test::one_of(field, first.split(',').map(|v| Value::parse(field, v, '+')));
    let flags = |list: &str| list.split(',').try_fold(0, |all, name| Some(all | tcp_flag(name)?));
    match (option, operands) {
        ("-i", _) => of(Field::In),
        ("-o", _) => of(Field::Out),
        ("-s" | "--src-range", _) => of(Field::Source),
        ("-d" | "--dst-range", _) => of(Field::Destination),
        ("-p", _) => of(Field::Protocol),
        ("--sport" | "--sports", _) => of(Field::SourcePort),
        ("--dport" | "--dports", _) => of(Field::DestinationPort),
        ("--ports", _) => Test::Any(vec![of(Field::SourcePort), of(Field::DestinationPort)]),
        ("--state" | "--ctstate", _) => of(Field::State),
        ("--ctdir", _) => of(Field::Direction),
        ("--src-type", _) => of(Field::SourceType),
        ("--dst-type", _) => of(Field::DestinationType),
        ("--pkt-type", _) => of(Field::PacketType),
        ("--mark", _) => {
            let value = first.split('/').next().unwrap_or_default();
            Test::one_of(Field::Mark, [Value::parse(Field::Mark, value, '+')])
        }
        ("--tcp-flags", [mask, set]) => {
            flags(mask).zip(flags(set)).map_or(Test::Unknown, |(mask, set)| Test::Flags(mask, set))
        }
        ("--match-set", [_, "src"]) => Test::one_of(Field::Source, [Value::Unknown]),
        ("--limit" | "--hashlimit-upto" | "--connlimit-upto", _) | ("--pol", ["none"]) => {
            Test::Always(true)
        }
        // One connection is over no limit, and its sender is on no list of recent ones.
        ("--update" | "--rcheck" | "--hashlimit-above" | "--connlimit-above", _)
        | ("-f" | "--physdev-is-bridged" | "--rt-type", _)
        | ("--pol", ["ipsec"]) => Test::Always(false),
        ("--invert", _) if module == "rpfilter" => Test::Always(false),
        _ => Test::Unknown,
    }
}

fn has(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}
