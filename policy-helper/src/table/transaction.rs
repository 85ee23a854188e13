use std::collections::BTreeSet;
use std::fmt;
use std::num::NonZeroU32;

use anyhow::{Context, Result};
use nftables::expr::{Elem, Expression, NamedExpression, Payload, PayloadField};
use nftables::schema::{Element, NfCmd, NfListObject, NfObject, Nftables, Rule};
use nftables::stmt::{Counter, Match, Operator, Statement};
use nftables::types::NfFamily;
use smm_model::LinkKey;
use smm_model::helper::Path;

use super::{CHAIN, Flow, SET, STAMP, Slot, TABLE};

/// One atomic change to the table. It is data: nft gets it as JSON, and test mode prints it.
///
/// An element is added before it is deleted, because deleting one that has just expired would
/// fail the whole transaction. No packet sees the state in between.
#[derive(Clone, Debug, Default)]
pub struct Transaction {
    pub delete_elements: BTreeSet<Slot>,
    pub delete_rules: Vec<u64>,
    pub add_rules: Vec<(LinkKey, Path)>,
    pub add_elements: Vec<NewElement>,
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

impl Transaction {
    pub fn is_empty(&self) -> bool {
        self.delete_elements.is_empty()
            && self.delete_rules.is_empty()
            && self.add_rules.is_empty()
            && self.add_elements.is_empty()
    }

    pub fn by(mut self, origin: Origin) -> Self {
        self.delete_elements.extend((origin == Origin::Control).then_some(STAMP));
        self
    }

    pub fn to_json(&self) -> Result<Vec<u8>> {
        let mut commands = Vec::new();
        if !self.delete_elements.is_empty() {
            let slots = elements(self.delete_elements.iter().map(|slot| slot_value(*slot)));
            commands.extend([NfCmd::Add(slots.clone()), NfCmd::Delete(slots)]);
        }
        for handle in &self.delete_rules {
            let handle = u32::try_from(*handle).context("a rule's handle is too large")?;
            let rule = Rule { handle: Some(handle), ..empty_rule() };
            commands.push(NfCmd::Delete(NfListObject::Rule(rule)));
        }
        commands.extend(self.add_rules.iter().map(|(key, path)| NfCmd::Add(rule(key, *path))));
        if !self.add_elements.is_empty() {
            commands.push(NfCmd::Add(elements(self.add_elements.iter().map(element))));
        }
        let objects = commands.into_iter().map(NfObject::CmdObject).collect();
        Ok(serde_json::to_vec(&Nftables { objects })?)
    }
}

/// nft's text syntax, a command a line.
impl fmt::Display for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for slot in &self.delete_elements {
            writeln!(f, "add element inet {TABLE} {SET} {{ {slot} }}")?;
            writeln!(f, "delete element inet {TABLE} {SET} {{ {slot} }}")?;
        }
        for handle in &self.delete_rules {
            writeln!(f, "delete rule inet {TABLE} {CHAIN} handle {handle}")?;
        }
        for (key, Path { from, to }) in &self.add_rules {
            let (protocol, port, comment) = (key.protocol(), key.port(), key.comment());
            write!(f, "add rule inet {TABLE} {CHAIN} ip saddr {from} ip daddr {to} ")?;
            writeln!(f, "{protocol} dport {port} counter accept comment \"{comment}\"")?;
        }
        for NewElement { key, path, timeout } in &self.add_elements {
            let timeout = timeout.map_or(String::new(), |seconds| format!(" timeout {seconds}s"));
            let (slot, comment) = (Slot::of(key, *path), key.comment());
            writeln!(
                f,
                "add element inet {TABLE} {SET} {{ {slot}{timeout} comment \"{comment}\" }}"
            )?;
        }
        Ok(())
    }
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

fn empty_rule() -> Rule<'static> {
    Rule { family: NfFamily::INet, table: TABLE.into(), chain: CHAIN.into(), ..Rule::default() }
}

fn rule(key: &LinkKey, path: Path) -> NfListObject<'static> {
    let equals = |protocol: &'static str, field: &'static str, right: Expression<'static>| {
        let field = PayloadField { protocol: protocol.into(), field: field.into() };
        let left = Expression::Named(NamedExpression::Payload(Payload::PayloadField(field)));
        Statement::Match(Match { left, right, op: Operator::EQ })
    };
    let statements = vec![
        equals("ip", "saddr", text(path.from)),
        equals("ip", "daddr", text(path.to)),
        equals(key.protocol().as_str(), "dport", Expression::Number(key.port().get().into())),
        Statement::Counter(Counter::Anonymous(None)),
        Statement::Accept(None),
    ];
    let comment = Some(key.comment().into());
    NfListObject::Rule(Rule { expr: statements.into(), comment, ..empty_rule() })
}

fn elements(values: impl Iterator<Item = Expression<'static>>) -> NfListObject<'static> {
    let (table, name) = (TABLE.into(), SET.into());
    NfListObject::Element(Element { family: NfFamily::INet, table, name, elem: values.collect() })
}

fn element(new: &NewElement) -> Expression<'static> {
    Expression::Named(NamedExpression::Elem(Elem {
        val: Box::new(slot_value(Slot::of(&new.key, new.path))),
        timeout: new.timeout.map(NonZeroU32::get),
        expires: None,
        comment: Some(new.key.comment().into()),
        counter: None,
    }))
}

fn slot_value(slot: Slot) -> Expression<'static> {
    let Slot::Flow(Flow { path, protocol, port }) = slot else { return text(slot) };
    let (protocol, port) = (Expression::Number(protocol.into()), Expression::Number(port.into()));
    Expression::Named(NamedExpression::Concat(vec![text(path.from), text(path.to), protocol, port]))
}

fn text(value: impl ToString) -> Expression<'static> {
    Expression::String(value.to_string().into())
}
