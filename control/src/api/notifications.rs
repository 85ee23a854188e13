//! The targets of notifications. They concern the whole hub, so only an admin with no scope changes them.

use axum::Json;
use axum::http::Uri;
use axum::response::Response;
use serde_json::json;
use smm_api::{
    AddNotificationTarget, Mutation, NotificationTarget, NotificationTargetAdded,
    NotificationTargetRemoved, PageQuery,
};
use smm_model::NodeId;
use uuid::Uuid;

use super::wire::{Body, Page, Path, Query};
use crate::commands::{Ask, claims, notifications};
use crate::diagnostics::notifications::{all, show};
use crate::error::{Error, Kind, Result};
use crate::hub::Hub;
use crate::notify::webhook::{self, Webhook};
use crate::notify::{delivery, retry};
use crate::store::{Db, TargetRow};

/// List the targets of notifications by name, with their failures
#[utoipa::path(get, path = "/api/v1/control/notifications", operation_id = "listNotificationTargets", params(PageQuery), responses((status = 200, body = [NotificationTarget])))]
pub async fn list(hub: Hub, uri: Uri, Query(query): Query<PageQuery>) -> Result<Response> {
    Page::new(query.limit)?.answer_from(&uri, query.cursor, hub.read(all).await?)
}

/// Have a webhook told of chosen events
#[utoipa::path(post, path = "/api/v1/control/notifications", operation_id = "addNotificationTarget", request_body = AddNotificationTarget, responses((status = 200, body = NotificationTargetAdded)))]
pub async fn add(
    hub: Hub,
    ask: Ask,
    Body(body): Body<AddNotificationTarget>,
) -> Result<Json<NotificationTargetAdded>> {
    let ask = ask.once("notify.add", (), &body)?;
    let added = ask.run(&hub, move |_, change| {
        change.claim(|_, _| claims::whole_hub())?;
        notifications::add(change, &body)
    });
    let id = added.await?.value;
    let answer = hub.read(move |db| {
        let target = current(db, id)?;
        let secret = webhook::spell_secret(&target.secret);
        Ok(NotificationTargetAdded { target: show(db, target)?, secret, changed: true })
    });
    answer.await.map(Json)
}

/// Send a target a test message now; 503 if it does not get through
#[utoipa::path(post, path = "/api/v1/control/notifications/{id}/test", operation_id = "testNotificationTarget", params(("id" = String, Path)), request_body = Mutation, responses((status = 200, body = NotificationTarget)))]
pub async fn test(
    hub: Hub,
    ask: Ask,
    Path(name): Path<NodeId>,
    Body(body): Body<Mutation>,
) -> Result<Json<NotificationTarget>> {
    let (actor, ask) = (ask.by.actor.clone(), ask.once("notify.test", &name, &body)?);
    let allowed = ask.run(&hub, move |_, change| {
        change.claim(|_, _| claims::whole_hub())?;
        let target = notifications::require(change, &name)?;
        change.did("notify.test", &name, json!({})).map(|()| target.id)
    });
    let id = allowed.await?.value;
    let target = hub.read(move |db| current(db, id)).await?;
    let message = delivery::sender(&hub).test(&target, &actor, body.idempotency_key);
    let outcome = Webhook::default().post(&target, &message).await;
    let noted = hub.run(move |hub| {
        hub.store.write(|db| db.update_progress(id, |it| retry::record(it, &outcome, db.now)))?;
        // What waits for a receiver that is back goes out at once.
        hub.store.wake_streams();
        outcome.map_err(|failure| {
            let detail = format!("the test did not reach {}: {}", target.name, failure.cause);
            Error::new(Kind::NotDelivered, detail)
                .hint("check the receiver; to change the URL, remove the target and add it again")
        })?;
        hub.store.read(|db| show(db, current(db, id)?))
    });
    noted.await.map(Json)
}

/// Stop notifying a target
#[utoipa::path(post, path = "/api/v1/control/notifications/{id}/remove", operation_id = "removeNotificationTarget", params(("id" = String, Path)), request_body = Mutation, responses((status = 200, body = NotificationTargetRemoved)))]
pub async fn remove(
    hub: Hub,
    ask: Ask,
    Path(name): Path<NodeId>,
    Body(body): Body<Mutation>,
) -> Result<Json<NotificationTargetRemoved>> {
    let removed = ask.once("notify.remove", &name, &body)?.run(&hub, move |_, change| {
        change.claim(|_, _| claims::whole_hub())?;
        let unsent = notifications::remove(change, &notifications::require(change, &name)?)?;
        Ok(NotificationTargetRemoved { name, unsent, changed: true })
    });
    Ok(Json(removed.await?.value))
}

fn current(db: &Db<'_>, id: Uuid) -> Result<TargetRow> {
    let gone = || Error::new(Kind::UnknownTarget, "this target has been removed since");
    db.notification_target(id)?.ok_or_else(gone)
}
