//! An agent's routes. None names a node: the certificate does.

use std::cell::Cell;
use std::time::{Duration, UNIX_EPOCH};

use axum::{Extension, Json};
use serde_json::{Value, json};
use smm_api::{
    ActiveHub, Findings, Heartbeat, HeartbeatQuery, HeartbeatTaken, MAX_WAIT_SECONDS, View,
    ViewQuery,
};
use smm_model::Time;
use smm_model::mesh::files;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::connection::Connection;
use super::wire::{Body, Query};
use crate::commands::{Ask, Patience, nodes, presence};
use crate::error::{Error, Kind, Result};
use crate::hub::Hub;
use crate::identity::caller::{Caller, Proof};
use crate::identity::clones::Sender;
use crate::identity::standing::Standing;
use crate::views::{self, Extras};

/// When the hub's interface was made. Agents wait for that or `mesh.json` to change, as for their Links.
#[derive(Clone)]
pub struct TunnelCreated(watch::Receiver<Option<Time>>);

impl TunnelCreated {
    pub fn watch(hub: &Hub) -> anyhow::Result<Self> {
        let folder = hub.folder.0.clone();
        let written = move |name| {
            let modified = folder.join(name).metadata().ok()?.modified().ok()?;
            Some(Time::from_millis(0) + modified.duration_since(UNIX_EPOCH).ok()?)
        };
        let (news, created) = watch::channel(written(files::TUNNEL_CREATED));
        let described = Cell::new(written(files::MESH));
        hub.folder.watch(move || {
            let (now, mesh) = (written(files::TUNNEL_CREATED), written(files::MESH));
            // Agents are to hear of a new endpoint or port while the old one still works.
            let has_moved = described.replace(mesh) != mesh;
            news.send_if_modified(|known| std::mem::replace(known, now) != now || has_moved);
            !news.is_closed()
        })?;
        Ok(Self(created))
    }
}

/// Show the node its address and Links, waiting for a change if asked
#[utoipa::path(get, path = "/api/v1/agent/view", params(ViewQuery), responses((status = 200, body = View)))]
pub async fn view(
    hub: Hub,
    caller: Caller,
    Extension(TunnelCreated(mut tunnel)): Extension<TunnelCreated>,
    Query(query): Query<ViewQuery>,
) -> Result<Json<View>> {
    let node = caller.own_node()?;
    let (mut news, mut hubs) = (hub.store.news_of(&node), hub.failover.active_hub());
    let wait = query.wait.unwrap_or(0).min(MAX_WAIT_SECONDS);
    let end = Instant::now() + Duration::from_secs(wait);
    let end = if wait == MAX_WAIT_SECONDS { hub.gathering.start_of_tick(end) } else { end };
    loop {
        let ActiveHub { is_here, roster } = hubs.borrow_and_update().clone();
        if !is_here {
            return Err(Error::new(Kind::NotActive, "this hub is no longer the active one"));
        }
        let tunnel_created_at = *tunnel.borrow_and_update();
        let (proof, node, mesh) = (caller.proof.clone(), node.clone(), hub.mesh());
        let (inquiries, task) = (hub.inquiries.for_node(&node), hub.orders.offer_for(&node));
        let direct = hub.leases.with(|ledger| ledger.has_node(&node));
        let extras = Extras {
            inquiries,
            task,
            direct,
            tunnel_created_at,
            roster,
            reads_wide: query.wide == Some(true),
        };
        let view = hub
            .read(move |db| {
                proof.check(db).and_then(|_| views::agent_view(db, &mesh, &node, extras))
            })
            .await?;
        if query.version.as_ref() != Some(&view.version) || end <= Instant::now() {
            return Ok(Json(view));
        }
        drop(view);
        tokio::select! {
            _ = timeout_at(end, news.changed()) => {}
            Ok(()) = tunnel.changed() => {}
            Ok(()) = hubs.changed() => {}
        }
    }
}

/// Report that the node is alive, with its samples
#[utoipa::path(post, path = "/api/v1/agent/heartbeat", params(HeartbeatQuery), request_body = Heartbeat, responses((status = 200, body = HeartbeatTaken)))]
pub async fn heartbeat(
    hub: Hub,
    caller: Caller,
    connection: Connection,
    Query(query): Query<HeartbeatQuery>,
    Body(body): Body<Heartbeat>,
) -> Result<Json<HeartbeatTaken>> {
    let node = caller.own_node()?;
    let Proof::Certificate(certificate) = caller.proof else {
        return Err(Error::forbidden("an agent reports with its certificate"));
    };
    // At this refusal an agent of any release renews, and then reports again.
    if certificate.signed_by.standing() == Standing::Outgoing {
        hub.silence.heard(&node);
        let detail = "this certificate is from a CA that is being replaced, and must be renewed";
        return Err(Error::new(Kind::CertificateExpired, detail));
    }
    let (enrolment, address) = (certificate.enrolment, connection.origin);
    let sender =
        query.run.zip(query.number).map(|(run, number)| Sender { enrolment, run, number, address });
    let cloned = hub.run(move |hub| {
        presence::heard(hub, &node, body)?;
        presence::identify(hub, &node, &certificate, address, sender)
    });
    let cloned = cloned.await?;
    let tunnel_age_ms = hub.folder.tunnel_age().and_then(|age| age.as_millis().try_into().ok());
    Ok(Json(HeartbeatTaken { server_time: Time::now(), tunnel_age_ms, cloned }))
}

/// Give up the node's keys; it is reserved again, or removed if it is ephemeral
#[utoipa::path(post, path = "/api/v1/agent/leave", responses((status = 200, body = Object)))]
pub async fn leave(hub: Hub, caller: Caller, ask: Ask) -> Result<Json<Value>> {
    let (node, ask) = (caller.own_node()?, ask.waiting(Patience::UntilTried));
    ask.run(&hub, move |_, change| nodes::leave(change, &node)).await.map(|_| Json(json!({})))
}

/// Answer an inquiry from the node's view
#[utoipa::path(post, path = "/api/v1/agent/findings", request_body = Findings, responses((status = 200, body = Object)))]
pub async fn findings(hub: Hub, caller: Caller, Body(body): Body<Findings>) -> Result<Json<Value>> {
    hub.inquiries.answer(&caller.own_node()?, body);
    Ok(Json(json!({})))
}
