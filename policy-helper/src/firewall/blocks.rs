//! `smm-firewall block` and `unblock`, which need neither control nor the daemon.

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use smm_daemon::barriers;
use smm_model::barrier::{Blocked, CutScope, LONGEST_USER_NAME, MAX_BLOCKS, RootBlock};
use smm_model::copies::OrderId;
use smm_model::text::{count, nearest, printable};
use smm_model::{NodeId, Time, operands};

use super::{lease_end, sharing};
use crate::cut::{Outcome, cut};
use crate::folder;
use crate::table::{Origin, SET, Session, TABLE, Unavailable};

#[derive(Args)]
pub struct Subject {
    /// Alone, the node whose every Link is meant; else the node that connects
    #[arg(value_name = "NODE|SOURCE")]
    node: String,
    /// The node that listens, or "hub"; db:5432 gives the port too
    target: Option<String>,
    /// 22, 53/udp, ping, all, or a service such as ssh
    port: Option<String>,
    /// UDP instead of TCP
    #[arg(long)]
    udp: bool,
}

/// Lists the Links that a block would cut, or with no subject all that are open.
pub fn preview(subject: Option<Subject>) -> Result<()> {
    let scope =
        subject.map(Subject::checked).transpose()?.as_ref().map_or(CutScope::All, CutScope::from);
    require_names(&scope)?;
    let fleet = folder::fleet();
    let open = match Session::open().and_then(|mut session| session.gate(None)) {
        Err(error) if error.is::<Unavailable>() => Vec::new(),
        gate => Vec::from_iter(
            gate?.links.into_keys().filter(|key| !scope.holes(key, &fleet).is_empty()),
        ),
    };
    open.iter().for_each(|key| println!("  close {key}"));
    lease_end::preview();
    println!("This was a dry run, which would cut {}; nothing changed.", count(open.len(), "Link"));
    Ok(())
}

pub fn block(subject: Subject) -> Result<()> {
    let subject = subject.checked()?;
    let (scope, mut is_new) = (CutScope::from(&subject), false);
    require_names(&scope)?;
    let known = match &subject {
        Blocked::Link(key) => std::slice::from_ref(key),
        Blocked::Node(_) => &[],
    };
    let user = std::env::var("SUDO_USER").unwrap_or("root".into());
    let blocked_by = printable(&user).chars().take(LONGEST_USER_NAME).collect();
    let block =
        RootBlock { subject: subject.clone(), blocked_by, blocked_at: Time::now(), made_on: None };
    let (undo, mut id) = (block.undo(), OrderId::from(&block));
    let add = |blocks: &mut Vec<RootBlock>| {
        // One whose copies were lifted is given anew.
        blocks.retain(|block| block.subject != subject || !sharing::is_lifted(&block.into()));
        let standing = blocks.iter().find(|block| block.subject == subject);
        is_new = standing.inspect(|block| id = OrderId::from(*block)).is_none();
        blocks.extend(is_new.then_some(block));
        ensure!(blocks.len() <= MAX_BLOCKS, "a hub holds at most {MAX_BLOCKS} blocks");
        Ok(())
    };
    let keep = || barriers::edit_blocks(folder::root(), add).map(drop);
    let Outcome { closed, kept } = cut(&scope, known, Origin::Hand, keep);
    let was_open = match closed {
        // With no table the guard lets nothing through.
        Err(error) if error.is::<Unavailable>() => false,
        closed => closed.with_context(|| {
            format!("{subject} may still pass; `smm-firewall disable` takes the whole mesh down")
        })?,
    };
    kept.with_context(|| format!("{subject} is cut, but control will open it again"))?;
    match is_new {
        true => println!("Blocked {subject}, also across reboots, until `{undo}`."),
        false => println!("Already blocked: {subject}; nothing changed."),
    }
    lease_end::announce();
    if is_new && !was_open {
        eprintln!("warning: no such Link was open; `nft list set inet {TABLE} {SET}` lists them");
    }
    sharing::confirm(&id)
}

pub fn unblock(subject: Subject) -> Result<()> {
    let subject = subject.checked()?;
    folder::mesh()?;
    let _lock = folder::lock_gate()?;
    let was_blocked = barriers::blocks(folder::root())?.iter().any(|it| it.subject == subject);
    let mut origins = Vec::new();
    if was_blocked {
        barriers::note_lifting(folder::root(), (&subject).into())?;
        barriers::edit_blocks(folder::root(), |blocks| {
            let own = blocks.extract_if(.., |block| block.subject == subject).last();
            sharing::lift(Some(&subject), own.as_ref().map(OrderId::from)).map(|it| origins = it)
        })?;
    }
    let (others, fleet) = (barriers::blocks(folder::root())?, folder::fleet());
    let other = others.iter().find(|other| match (&subject, &other.subject) {
        (Blocked::Link(key), other) => other.covers(key, &fleet),
        (node, Blocked::Link(key)) => node.covers(key, &fleet),
        _ => false,
    });
    match (was_blocked, other) {
        (true, _) => println!("Unblocked {subject}. Control reopens the Links that are wanted."),
        (false, Some(other)) => {
            bail!("there is no such block, but {other}; `{}` lifts that", other.undo())
        }
        (false, None) if others.is_empty() => println!("Nothing is blocked; nothing changed."),
        (false, None) => {
            bail!("there is no block on {subject}; `smm-firewall status` lists the blocks")
        }
    }
    sharing::tell_of_origins(&origins);
    other.inspect(|other| eprintln!("warning: another block stands: {other}"));
    Ok(())
}

impl Subject {
    fn checked(self) -> Result<Blocked> {
        if self.target.is_none() && !self.udp && !self.node.contains([' ', '>', '→']) {
            return Ok(Blocked::Node(operands::node(&self.node)?));
        }
        Ok(Blocked::Link(operands::link(
            [&self.node].into_iter().chain(&self.target).chain(&self.port),
            self.udp,
        )?))
    }
}

/// A name that neither `nodes.tsv` nor the gate has is a slip, which must not look like success.
fn require_names(scope: &CutScope) -> Result<()> {
    let nodes = folder::nodes()?;
    let is_in_gate = |name| {
        let gate = Session::open().and_then(|mut session| session.gate(None));
        gate.is_ok_and(|gate| gate.links.keys().any(|key| key.touches(name)))
    };
    for name in scope.nodes() {
        if !name.is_hub() && !nodes.names().any(|known| known == name) && !is_in_gate(name) {
            let near = nearest(name.as_str(), nodes.names().map(NodeId::as_str));
            let guess = near.map(|near| format!("; did you mean \"{near}\"?")).unwrap_or_default();
            bail!("no node named \"{name}\", so nothing was blocked{guess}");
        }
    }
    Ok(())
}
