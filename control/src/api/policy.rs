use axum::Json;
use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use smm_api::{ApplyPlan, PageQuery, Plan, PlanApplied, Proposal, Revision};

use smm_model::access::Right;

use super::wire::{Body, Page, Path, Query};
use crate::commands::{Ask, claims, policy_file};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::identity::caller::Caller;

/// Room for the largest file, with its quotes and line ends escaped.
pub const MAX_BODY: usize = 2 * smm_policy::yaml::MAX_BYTES + (256 << 10);

/// Say what applying a policy file would change
#[utoipa::path(post, path = "/api/v1/control/policy/plan", operation_id = "planPolicy", request_body = Proposal, responses((status = 200, body = Plan)))]
pub async fn plan(
    hub: Hub,
    caller: Caller,
    Body(body): Body<Proposal, MAX_BODY>,
) -> Result<Response> {
    hub.run(move |hub| {
        let file = policy_file::read(&body.file)?;
        let (mut plan, sight) = hub.store.read(|db| {
            let policy = policy_file::follow(db, file)?;
            // A reader may plan any file.
            if !caller.rights.has(Right::Read) {
                claims::policy::check_file(db, &caller, &policy)?;
            }
            Ok((policy_file::plan(db, &policy, &body)?, db.sight(&caller.rights)?))
        })?;
        plan.unnamed_permits.retain(|it| sight.has_paths(&it.paths));
        plan.unnamed_grants
            .retain(|it| it.pattern().is_ok_and(|own| sight.has_paths(&(&own).into())));
        if plan.prune && !sight.is_whole() {
            return Err(Error::forbidden(format!(
                "pruning bears on the whole hub, and {} has a scope",
                caller.actor
            )));
        }
        Ok(Json(plan).into_response())
    })
    .await
}

/// Carry out a plan as one revision; 409 if it is no longer the same
#[utoipa::path(post, path = "/api/v1/control/policy/apply", operation_id = "applyPolicy", request_body = ApplyPlan, responses((status = 200, body = PlanApplied)))]
pub async fn apply(
    hub: Hub,
    ask: Ask,
    Body(body): Body<ApplyPlan, MAX_BODY>,
) -> Result<Json<PlanApplied>> {
    let read = hub.run(|_| {
        Ok((policy_file::read(&body.proposal.file)?, ask.once("policy.apply", (), &body)?, body))
    });
    let (file, ask, body) = read.await?;
    Ok(Json(
        ask.run(&hub, move |_, change| {
            policy_file::apply(change, &policy_file::follow(change, file)?, &body)
        })
        .await?
        .value,
    ))
}

/// List the revisions, newest first
#[utoipa::path(get, path = "/api/v1/control/policy/revisions", operation_id = "listRevisions", params(PageQuery), responses((status = 200, body = [Revision])))]
pub async fn revisions(hub: Hub, uri: Uri, Query(query): Query<PageQuery>) -> Result<Response> {
    Page::new(query.limit)?.answer_from(&uri, query.cursor, hub.read(|db| db.revisions()).await?)
}

/// Show one revision, with its file
#[utoipa::path(get, path = "/api/v1/control/policy/revisions/{id}", operation_id = "showRevision", params(("id" = u64, Path)), responses((status = 200, body = Revision)))]
pub async fn revision(hub: Hub, Path(number): Path<u64>) -> Result<Json<Revision>> {
    hub.read(move |db| db.revision(number)).await.map(Json)
}
