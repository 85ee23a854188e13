//! Finds out who calls, before the body is read.

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;

use super::connection::Connection;
use crate::commands::{Ask, presence};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::identity::access::Access;

/// Handlers take the [`Hub`], the caller and its [`Ask`] from here.
pub async fn guard(
    State((hub, access)): State<(Hub, Access)>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let connection = request.extensions().get::<Connection>().cloned();
    let Connection { proof, origin, urgent } =
        connection.ok_or_else(|| Error::internal("the connection is unknown"))?;
    let hub = if urgent { hub } else { hub.in_background() };
    if access != Access::Public {
        let caller =
            hub.run(move |hub| proof.check_in(&hub.store, access == Access::Renewal)).await?;
        presence::note_use(&hub, &caller, origin);
        access.admit(&caller)?;
        request.extensions_mut().insert(Ask::by_caller(&caller, origin, access));
        request.extensions_mut().insert(caller);
    }
    request.extensions_mut().insert(hub);
    Ok(next.run(request).await)
}
