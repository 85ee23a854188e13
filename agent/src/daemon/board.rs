use std::rc::Rc;

use smm_daemon::service::FailureLog;

use super::session::Session;

/// What the agent is doing, for those who ask.
#[derive(Default)]
pub struct Board {
    pub session: Option<Rc<Session>>,
    pub state: FailureLog,
    pub tunnel: FailureLog,
    pub names: FailureLog,
}
