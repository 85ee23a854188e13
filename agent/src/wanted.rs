//! The targets of `smm-agent request` and `smm-agent with`, as they are typed.

use std::collections::BTreeSet;

use clap::Args;
use smm_api::MAX_REASON;
use smm_client::terminal::lifetime::Lifetime;
use smm_client::terminal::{Failure, operands};
use smm_model::{Invalid, NodeId, Service};
use uuid::Uuid;

use crate::local::{Question, SEE_STATUS, Status, Wish, ask};

/// Each Link takes a request, and a connection to the agent.
const MAX_LINKS: usize = 100;

#[derive(Args)]
pub struct Wanted {
    /// The node that listens, or "hub"; db:5432 gives the port too, and db:5432,cache:6379 two targets
    target: String,
    /// The ports that it listens on: 22, 80,443, 53/udp, 30000-32767, ping, all, or a service such as ssh
    port: Option<String>,
    // The last word of a Link that is given with its source.
    #[arg(hide = true)]
    rest: Option<String>,
    /// UDP instead of TCP
    #[arg(long)]
    udp: bool,
    /// For how long at most, from the approval: 90s, 30m, 1h30m, 7d
    #[arg(long = "for", value_name = "DURATION")]
    pub lifetime: Lifetime,
    /// Why, for the approver and the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

pub struct Wishes {
    /// One for each Link, with the targets in the order typed.
    pub list: Vec<Wish>,
    /// Written as one Link. The spelling decides, so that a script can rely on the JSON's shape.
    pub is_single: bool,
}

impl Wanted {
    pub async fn wishes(&self) -> Result<Wishes, Failure> {
        let Self { target, port, rest, udp, lifetime, reason } = self;
        if reason.as_ref().is_some_and(|reason| reason.chars().count() > MAX_REASON) {
            return Err(Failure::usage(format!("a reason has at most {MAX_REASON} characters")));
        }
        let words = Vec::from_iter([target].into_iter().chain(port).chain(rest).cloned());
        let (ends, is_single) = match far_ends(&words, *udp) {
            Ok(read) => read,
            Err(invalid) => {
                let key = operands::link(&words, *udp).map_err(|_| invalid)?;
                require_own_name(key.source()).await?;
                (vec![(key.target().clone(), Service::new(key.protocol(), key.port())?)], true)
            }
        };
        let wish = |(target, service): (NodeId, Service)| Wish {
            id: Uuid::new_v4(),
            target,
            protocol: service.protocol(),
            port: service.port(),
            seconds: lifetime.seconds(),
            reason: reason.clone(),
            lease: false,
            awaited: false,
        };
        Ok(Wishes { list: ends.into_iter().map(wish).collect(), is_single })
    }
}

/// After a comma, a word with a colon begins the next target, and any other is one more port.
fn far_ends(words: &[String], udp: bool) -> Result<(Vec<(NodeId, Service)>, bool), Invalid> {
    let text = words.join(" ");
    let parts = Vec::from_iter(text.split(','));
    let targets = Vec::from_iter(parts.chunk_by(|_, next| !next.contains(':')));
    let (mut ends, mut is_single) = (Vec::new(), targets.len() == 1);
    for parts in targets {
        let words = Vec::from_iter(parts.join(",").split_whitespace().map(String::from));
        let (target, typed) = operands::target(&words)?;
        is_single &= typed.ports.is_single;
        ends.extend(typed.services(udp)?.into_iter().map(|service| (target.clone(), service)));
    }
    let mut seen = BTreeSet::new();
    ends.retain(|end| seen.insert(end.clone()));
    if ends.len() > MAX_LINKS {
        return Err(Invalid(format!(
            "these are {} Links, and one command asks for at most {MAX_LINKS}; \
             a range of over 1,024 ports is one Link, and so is `all`",
            ends.len()
        )));
    }
    Ok((ends, is_single))
}

/// A Link as smm prints it begins with its source, which can only be this node.
async fn require_own_name(source: &NodeId) -> Result<(), Failure> {
    let status = ask::<Status>(&Question::Status).await;
    match status.map_err(|error| Failure::from(error).hint(SEE_STATUS))?.node_id {
        Some(own) if own != *source => {
            Err(Failure::usage(format!("this node is {own}, and cannot ask for {source}")))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(typed: &str) -> Result<(String, bool), Invalid> {
        let (ends, is_single) =
            far_ends(&Vec::from_iter(typed.split(' ').map(String::from)), false)?;
        let shown = ends.iter().map(|(target, service)| format!("{target} {service}"));
        Ok((Vec::from_iter(shown).join(", "), is_single))
    }

    #[test]
    fn a_comma_begins_another_port_or_another_target() {
        for (typed, meant, is_single) in [
            ("db 22", "db tcp/22", true),
            ("db:30000-32767", "db tcp/30000-32767", true),
            ("db 80,443", "db tcp/80, db tcp/443", false),
            ("db:80,443,cache:dns", "db tcp/80, db tcp/443, cache udp/53", false),
            ("db:ping, cache:all", "db ping, cache all", false),
            ("db:22,DB.smm:ssh", "db tcp/22", false),
        ] {
            assert_eq!(read(typed), Ok((meant.into(), is_single)), "{typed}");
        }
    }

    #[test]
    fn one_bad_target_refuses_them_all() {
        for (typed, cause) in [
            ("db:22,cache", "invalid ports"),
            ("db,cache:22", "must follow the target"),
            ("db:22,cache:", "must follow the target"),
            ("db:22,tag:web:80", "by name"),
            ("db:1-101", "at most 100"),
        ] {
            let message = read(typed).unwrap_err().0;
            assert!(message.contains(cause), "{typed}: {message}");
        }
    }
}
