//! When the daemon has direct traffic counted. It does so only on a node that has to do with direct Links.

use std::rc::Rc;

use super::session::Session;
use crate::direct_reports;

/// It looks at once, for what an earlier run has left uncounted.
pub fn report(session: Rc<Session>) -> impl Future<Output = ()> {
    session.direct_reports.look(session.place().own);
    async move { direct_reports::converse(&session.direct_reports, session.client.subscribe()).await }
}

/// Any mending may remove a Link, and its counter with it.
pub fn count_before_mending(session: &Session) {
    if session.direct_reports.is_active() {
        count(session);
    }
}

pub fn count(session: &Session) {
    let is_wanted = session.lease.terms.borrow().as_ref().is_some_and(|it| it.content.is_wanted);
    if is_wanted || session.direct_reports.is_active() {
        session.direct_reports.look(session.place().own);
    }
}
