use std::collections::BTreeSet;
use std::fmt;
use std::num::NonZeroU32;

use smm_model::helper::Path;
use smm_model::{LinkKey, Protocol};

use super::{CHAIN, DRAINING, Flow, REFUSING, RangeSlot, Rule, SET, STAMP, Slot, TABLE, WIDE};

/// One change to the table, which is atomic if netlink can carry it whole. Test mode prints its text.
///
/// An element is added before it is deleted, because deleting one that has just expired would
/// fail the whole transaction. No packet sees the state in between. A range is not: what is
/// left of it must not be put back if somebody else has removed it.
#[derive(Clone, Debug, Default)]
pub struct Transaction {
    pub delete_elements: BTreeSet<Slot>,
    pub delete_rules: Vec<OldRule>,
    pub add_rules: Vec<(LinkKey, Path)>,
    pub add_elements: Vec<NewElement>,
    pub delete_ranges: Vec<RangeSlot>,
    pub add_ranges: Vec<(LinkKey, RangeSlot, Option<NonZeroU32>)>,
    pub add_refusing: Vec<Slot>,
    pub delete_refusing: Vec<Slot>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OldRule {
    pub handle: u64,
    /// What leaves the set `admitted` with it.
    pub flow: Option<Flow>,
}

#[derive(Clone, Debug)]
pub struct NewElement {
    pub key: LinkKey,
    pub path: Path,
    pub timeout: Option<NonZeroU32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Stamped as smm's own, so that `smm-firewall` does not take it for drift.
    Control,
    /// Not stamped, so that control hears of it and judges it against the policy.
    Hand,
}

impl OldRule {
    pub fn of(key: &LinkKey, rule: &Rule) -> Self {
        Self { handle: rule.handle, flow: rule.flow(key) }
    }
}

impl Transaction {
    pub fn is_empty(&self) -> bool {
        self.delete_elements.is_empty()
            && self.delete_rules.is_empty()
            && self.add_rules.is_empty()
            && self.add_elements.is_empty()
            && self.delete_ranges.is_empty()
            && self.add_ranges.is_empty()
            && self.add_refusing.is_empty()
            && self.delete_refusing.is_empty()
    }

    pub fn by(mut self, origin: Origin) -> Self {
        self.delete_elements.extend((origin == Origin::Control).then_some(STAMP));
        self
    }
}

/// nft's text syntax, a command a line. It leaves out the set `admitted`, which only repeats the rules.
impl fmt::Display for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_elements(f, "add", REFUSING, self.add_refusing.iter().chain(&self.delete_refusing))?;
        write_elements(f, "delete", REFUSING, &self.delete_refusing)?;
        write_elements(f, "add", SET, &self.delete_elements)?;
        write_elements(f, "delete", SET, &self.delete_elements)?;
        for OldRule { handle, .. } in &self.delete_rules {
            writeln!(f, "delete rule inet {TABLE} {CHAIN} handle {handle}")?;
        }
        for (key, Path { from, to }) in &self.add_rules {
            write!(f, "add rule inet {TABLE} {CHAIN} ip saddr {from} ip daddr {to} ")?;
            match key.protocol() {
                Protocol::Ping => write!(f, "icmp type echo-request ")?,
                Protocol::All => {}
                protocol => write!(f, "{protocol} dport {} ", key.port())?,
            }
            writeln!(f, "counter accept comment \"{}\"", key.comment())?;
        }
        for set in [WIDE, DRAINING] {
            write_elements(
                f,
                "delete",
                set,
                self.delete_ranges.iter().filter(|slot| slot.set() == set),
            )?;
            let new = self.add_ranges.iter().filter(|(_, slot, _)| slot.set() == set);
            write_elements(
                f,
                "add",
                set,
                new.map(|(key, slot, timeout)| labelled(slot, key, *timeout)),
            )?;
        }
        let new = self.add_elements.iter();
        write_elements(
            f,
            "add",
            SET,
            new.map(|it| labelled(Slot::of(&it.key, it.path), &it.key, it.timeout)),
        )
    }
}

fn labelled(slot: impl fmt::Display, key: &LinkKey, timeout: Option<NonZeroU32>) -> String {
    let timeout = timeout.map(|seconds| format!(" timeout {seconds}s")).unwrap_or_default();
    format!("{slot}{timeout} comment \"{}\"", key.comment())
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Flow(Flow { path: Path { from, to }, protocol, port }) = self else {
            return f.write_str("*");
        };
        match protocol {
            6 => write!(f, "{from} . {to} . tcp . {port}"),
            17 => write!(f, "{from} . {to} . udp . {port}"),
            _ => write!(f, "{from} . {to} . {protocol} . {port}"),
        }
    }
}

/// One command for them all, which nft sends to the kernel as one message.
fn write_elements(
    f: &mut fmt::Formatter<'_>,
    verb: &str,
    set: &str,
    elements: impl IntoIterator<Item: ToString>,
) -> fmt::Result {
    let elements: Vec<String> = elements.into_iter().map(|element| element.to_string()).collect();
    if elements.is_empty() {
        return Ok(());
    }
    writeln!(f, "{verb} element inet {TABLE} {set} {{ {} }}", elements.join(", "))
}
