//! Which hub a command speaks to, and as whom.

use std::path::Path;

use nix::unistd::{User, geteuid};
use smm_client::Client;
use smm_client::terminal::Failure;
use smm_model::mesh::CONTROL_SOCKET;

use crate::identity::{Profile, Session};

pub struct Connection {
    pub client: Client,
    /// `None` over a socket.
    pub login: Option<(Profile, Session)>,
}

impl Connection {
    /// By the socket that is named, or else the stored login, or else the usual socket.
    pub fn choose(socket: Option<&Path>) -> Result<Self, Failure> {
        let login = if socket.is_none() { Profile::chosen()? } else { None };
        let client = match &login {
            Some((_, session)) => {
                session.credentials.operator_client()?.acting_as(session.device_id.to_string())
            }
            None => Client::unix(socket.unwrap_or(Path::new(CONTROL_SOCKET)))?.acting_as(user()),
        };
        Ok(Self { client, login })
    }
}

fn user() -> String {
    let id = geteuid();
    User::from_uid(id).ok().flatten().map_or(format!("uid {id}"), |user| user.name)
}
