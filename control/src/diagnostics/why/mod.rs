//! `smm why`: walks one path, and stops at the first thing in the way.

mod choice;
mod rules;
mod walk;
mod wire;

use smm_api::Why;
use smm_model::access::Pattern;
use smm_model::check::Verdict;

use self::walk::{Halt, Walk};
use super::paths::with_path;
use crate::error::Result;
use crate::hub::Hub;

pub async fn why(hub: &Hub, asked: Pattern) -> Result<Why> {
    let mut walk = Walk::default();
    let stored = hub.run(move |hub| {
        hub.store.read(|db| {
            let route = choice::path(&mut walk, hub, db, &asked)
                .and_then(|path| rules::check(&mut walk, hub, db, &path));
            Ok((route, walk))
        })
    });
    let (route, mut walk) = stored.await?;
    let cause = match async { wire::check(&mut walk, hub, &route?).await }.await {
        Ok(()) => None,
        Err(Halt::Blocked(cause)) => Some(cause),
        Err(Halt::Failed(error)) => return Err(error),
    };
    let Walk { steps, path, link, grounds } = walk;
    let (detail, fix) = match steps.last() {
        Some(fault) if cause.is_some() => (fault.detail.clone(), fault.fix.clone()),
        _ if steps.iter().any(|step| step.verdict == Verdict::Warning) => {
            ("nothing that could be checked is in the way".into(), None)
        }
        _ => ("nothing is in the way".into(), None),
    };
    Ok(Why {
        allowed: cause.is_none(),
        path,
        cause,
        detail,
        fix,
        steps,
        link: link.map(|row| with_path(hub, row)),
        grounds,
    })
}
