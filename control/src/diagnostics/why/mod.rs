//! `smm why`: walks one path, and stops at the first thing in the way.

mod rules;
mod walk;
mod wire;

use smm_api::Why;
use smm_model::LinkKey;
use smm_model::check::Verdict;

use self::walk::{Halt, Walk};
use crate::error::Result;
use crate::hub::Hub;

pub async fn why(hub: &Hub, key: LinkKey) -> Result<Why> {
    let (path, mut walk) = (key.clone(), Walk::default());
    let stored = hub
        .run(move |hub| hub.store.read(|db| Ok((rules::check(&mut walk, hub, db, &path), walk))));
    let (ends, mut walk) = stored.await?;
    let cause = match async { wire::check(&mut walk, hub, &key, &ends?).await }.await {
        Ok(()) => None,
        Err(Halt::Blocked(cause)) => Some(cause),
        Err(Halt::Failed(error)) => return Err(error),
    };
    let Walk { steps, link, grounds } = walk;
    let (detail, fix) = match steps.last() {
        Some(fault) if cause.is_some() => (fault.detail.clone(), fault.fix.clone()),
        _ if steps.iter().any(|step| step.verdict == Verdict::Warning) => {
            ("nothing that could be checked is in the way".into(), None)
        }
        _ => ("nothing is in the way".into(), None),
    };
    Ok(Why {
        allowed: cause.is_none(),
        cause,
        detail,
        fix,
        steps,
        link: link.map(Into::into),
        grounds,
    })
}
