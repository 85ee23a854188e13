//! The web console: static pages that call the API with a session in place of a certificate.

mod assets;
mod sessions;
mod settings;
mod web;

pub use sessions::{Session, Sessions, watch};
pub use settings::ConsoleSettings;
pub use web::router;

use std::sync::Mutex;

use axum::http::StatusCode;
use smm_api::ConsoleLink;
use smm_model::Time;

use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::identity::Caller;
use crate::store::lock;

#[derive(Default)]
pub struct Console {
    pub sessions: Sessions,
    /// Why it is not listening.
    pub trouble: Mutex<Option<String>>,
}

/// Refused unless control holds the port, since whoever does would be handed the token.
pub fn link(hub: &Hub, caller: &Caller) -> Result<ConsoleLink> {
    let Some(settings) = &hub.settings.console else {
        return Err(Error::conflict("console-off", "the console is switched off")
            .hint("set Control__Console=true in /etc/smm/control.env, and restart smm-control"));
    };
    if let Some(cause) = &*lock(&hub.console.trouble) {
        let detail = format!("the console is not being served: {cause}");
        return Err(Error::new(StatusCode::SERVICE_UNAVAILABLE, "console-unavailable", detail)
            .hint("see the Control__Console settings in /etc/smm/control.env"));
    }
    let (token, expires_at) = hub.console.sessions.invite(caller, Time::now())?;
    let url = format!("{}/#token={token}", settings.origin(hub.mesh().endpoint.host()));
    Ok(ConsoleLink { url, expires_at, tunnel: settings.tunnel() })
}
