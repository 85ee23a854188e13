use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use smm_api::{
    ApplyPlan, DisableLinks, LinksReleased, PageQuery, Plan, PlanApplied, Proposal, Revision,
};

use super::wire::{Body, Page, Path, Query};
use crate::error::Result;
use crate::hub::Hub;
use crate::identity::Caller;
use crate::orders::operator;
use crate::policy::{self, holds};

/// Room for the largest file, with its quotes and line ends escaped.
pub const MAX_BODY: usize = 2 * smm_policy::yaml::MAX_BYTES + (256 << 10);

/// Say what applying a policy file would change
#[utoipa::path(post, path = "/api/v1/control/policy/plan", operation_id = "planPolicy", request_body = Proposal, responses((status = 200, body = Plan)))]
pub async fn plan(
    Extension(hub): Extension<Hub>,
    Body(body): Body<Proposal, MAX_BODY>,
) -> Result<Response> {
    hub.run(move |hub| {
        let file = policy::read(&body.file)?;
        Ok(Json(hub.store.read(|db| policy::plan(db, &file, body.adopt))?).into_response())
    })
    .await
}

/// Carry out a plan as one revision; 409 if it is no longer the same
#[utoipa::path(post, path = "/api/v1/control/policy/apply", operation_id = "applyPolicy", request_body = ApplyPlan, responses((status = 200, body = PlanApplied)))]
pub async fn apply(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<ApplyPlan, MAX_BODY>,
) -> Result<Json<PlanApplied>> {
    let (file, body) = hub.run(|_| Ok((policy::read(&body.proposal.file)?, body))).await?;
    let may_be_order =
        body.rollout.is_some() || file.links.values().any(|link| link.check.is_some());
    let (file, body, is_order) = hub
        .read(move |db| {
            // A plan that is refused here is refused below, unless this is a replay.
            let is_order = may_be_order
                && policy::confirm(db, &file, &body)
                    .is_ok_and(|plan| plan.needs_order(body.rollout.as_ref()));
            Ok((file, body, is_order))
        })
        .await?;
    if is_order {
        return hub.run(move |hub| operator::apply(hub, &caller, &file, &body)).await.map(Json);
    }
    let applied = hub.change_links_with(move |db| {
        caller.once(
            db,
            body.idempotency_key,
            &("policy.apply", &body),
            body.reason.as_deref(),
            |by| policy::apply(db, by, &file, &body),
        )
    });
    Ok(Json(applied.await?.0))
}

/// List the revisions, newest first
#[utoipa::path(get, path = "/api/v1/control/policy/revisions", operation_id = "listRevisions", params(PageQuery), responses((status = 200, body = [Revision])))]
pub async fn revisions(
    Extension(hub): Extension<Hub>,
    uri: Uri,
    Query(query): Query<PageQuery>,
) -> Result<Response> {
    Page::new(query.limit)?.answer_from(&uri, query.cursor, hub.read(|db| db.revisions()).await?)
}

/// Show one revision, with its file
#[utoipa::path(get, path = "/api/v1/control/policy/revisions/{id}", operation_id = "showRevision", params(("id" = u64, Path)), responses((status = 200, body = Revision)))]
pub async fn revision(
    Extension(hub): Extension<Hub>,
    Path(number): Path<u64>,
) -> Result<Json<Revision>> {
    hub.read(move |db| db.revision(number)).await.map(Json)
}

/// End the hold that a disable put on the file's Links, and open those that it still wants
#[utoipa::path(post, path = "/api/v1/control/links/release", operation_id = "releaseLinks", request_body = DisableLinks, responses((status = 200, body = LinksReleased)))]
pub async fn release(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<DisableLinks>,
) -> Result<Json<LinksReleased>> {
    let released = hub.change_links_with(move |db| {
        caller.once(
            db,
            body.idempotency_key,
            &("link.release", &body),
            body.reason.as_deref(),
            |by| holds::release(db, by, &body.select),
        )
    });
    released.await.map(|(released, opened)| Json(LinksReleased { released, opened }))
}
