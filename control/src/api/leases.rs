//! The route by which agents get leases for direct Links.

use std::convert::Infallible;
use std::time::Duration;

use axum::Extension;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use smm_api::{Lease, LeaseAsk};

use super::wire::Body;
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::identity::remembered::Known;
use crate::leases::Given;

/// Room for news of a path to and from each node of the largest mesh.
const LONGEST_ASK: usize = 1 << 20;
/// For a node that has no part in any direct Link, and is about to stop asking.
const IDLE_PAUSE: Duration = Duration::from_secs(1);

/// Get a lease for direct Links, and wait until it is time to ask again
#[utoipa::path(post, path = "/api/v1/agent/lease", request_body = LeaseAsk, responses((status = 200, body = Lease, content_type = "application/x-ndjson")))]
pub async fn ask(
    hub: Hub,
    Extension(known): Extension<Known>,
    Body(ask): Body<LeaseAsk, LONGEST_ASK>,
) -> Result<Response> {
    let address = known.address.ok_or_else(|| Error::forbidden("this identity has no node"))?;
    let (installed, is_cloned) = (
        ask.installed,
        hub.clones.addresses(&known.caller.own_node()?, known.caller.proof.enrolment()).is_some(),
    );
    hub.leases.with(|ledger| ledger.hear(address, ask, !is_cloned));
    hub.leases.wait_while(|ledger| ledger.is_warming_up(address)).await;
    let given = hub.leases.with(|ledger| ledger.give(address, installed));
    let Given { lease, news } =
        given.ok_or_else(|| Error::unconfirmed("control has yet to check the Links"))?;
    let line = format!("{}\n", serde_json::to_string(&lease)?);
    // New terms are confirmed by the next question, so that is due at once.
    let (wait, has_terms) = (lease.renewal(), lease.terms.is_some());
    let pause = async move {
        if let Some(mut news) = news.filter(|_| !has_terms) {
            let _ = tokio::time::timeout(wait, news.changed()).await;
        } else if !has_terms {
            tokio::time::sleep(IDLE_PAUSE).await;
        }
        None
    };
    let lines = stream::iter([Ok::<_, Infallible>(line)])
        .chain(stream::once(pause).filter_map(std::future::ready));
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], axum::body::Body::from_stream(lines))
        .into_response())
}
