//! Reads requests and writes answers, so that every refusal is a problem and every list pages alike.

use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::Uri;
use axum::http::header::{CONTENT_LENGTH, LINK};
use axum::http::request::Parts;
use axum::response::{AppendHeaders, IntoResponse, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use smm_api::MAX_PAGE;
use smm_model::text::without_bom;

use crate::error::{Error, Kind, Result};

pub const MAX_BODY: usize = 256 * 1024;
/// Up to this, a body costs no more than its connection does.
pub const SMALL_BODY: usize = 16 * 1024;
/// A parser's complaint may quote the body.
const MAX_COMPLAINT: usize = 1000;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// A JSON body, whatever its `Content-Type` says.
pub struct Body<T, const LIMIT: usize = MAX_BODY>(pub T);
pub struct Query<T>(pub T);
pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send + 'static, S: Sync, const LIMIT: usize> FromRequest<S>
    for Body<T, LIMIT>
{
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let bytes = read_body(request, LIMIT).await?;
        if bytes.len() <= SMALL_BODY {
            return parse(&bytes).map(Self);
        }
        // A disable may be waiting for this thread.
        tokio::task::spawn_blocking(move || parse(&bytes)).await.map_err(Error::internal)?.map(Self)
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|refusal| Error::invalid(refusal.body_text()))
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|refusal| Error::invalid(refusal.body_text()))
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let text = std::str::from_utf8(body).map_err(|_| Error::invalid("the body is not UTF-8"))?;
    let mut json = serde_json::Deserializer::from_str(without_bom(text));
    let value = serde_path_to_error::deserialize(&mut json)
        .map_err(|cause| Error::invalid(format!("{:.MAX_COMPLAINT$}", cause.to_string())))?;
    json.end().map(|()| value).map_err(Error::invalid)
}

async fn read_body(request: Request, limit: usize) -> Result<axum::body::Bytes> {
    let too_large = || {
        let detail = format!("the body broke off, or is over {} KiB", limit / 1024);
        Error::new(Kind::BodyTooLarge, detail)
    };
    let declared =
        request.headers().get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
    if declared.is_some_and(|length: u64| length > limit as u64) {
        return Err(too_large());
    }
    let bytes =
        tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(request.into_body(), limit)).await;
    let too_slow = format!("the body did not arrive in {} s", BODY_TIMEOUT.as_secs());
    bytes.map_err(|_| Error::new(Kind::BodyTooSlow, too_slow))?.map_err(|_| too_large())
}

/// One page of a list. Fetch [`Self::probe`] rows: the extra one shows whether another page follows.
#[derive(Clone, Copy)]
pub struct Page(u32);

impl Page {
    pub fn new(limit: Option<u32>) -> Result<Self> {
        match limit.unwrap_or(MAX_PAGE) {
            limit @ 1..=MAX_PAGE => Ok(Self(limit)),
            limit => {
                Err(Error::invalid(format!("limit must be from 1 to {MAX_PAGE}, not {limit}")))
            }
        }
    }

    pub fn probe(self) -> u32 {
        self.0 + 1
    }

    /// For a list that is whole in memory: the cursor is a count of rows.
    pub fn answer_from<T: Serialize>(
        self,
        uri: &Uri,
        cursor: Option<u64>,
        rows: impl IntoIterator<Item = T>,
    ) -> Result<Response> {
        self.answer(uri, (1..).zip(rows).skip_while(|(number, _)| Some(*number) <= cursor))
    }

    /// Each row comes with the cursor that follows it.
    pub fn answer<C: ToString, T: Serialize>(
        self,
        uri: &Uri,
        rows: impl IntoIterator<Item = (C, T)>,
    ) -> Result<Response> {
        let mut rows = rows.into_iter();
        let (cursors, page): (Vec<C>, Vec<T>) = rows.by_ref().take(self.0 as usize).unzip();
        let next = rows
            .next()
            .and(cursors.last())
            .map(|cursor| next_page(uri, cursor.to_string()))
            .transpose()?;
        Ok((AppendHeaders(next.map(|next| (LINK, next))), Json(page)).into_response())
    }
}

pub fn with_total(total: Option<u64>, page: Response) -> Response {
    (AppendHeaders(total.map(|total| ("x-total-count", total))), page).into_response()
}

fn next_page(uri: &Uri, cursor: String) -> Result<String> {
    let mut query: Vec<(String, String)> =
        serde_urlencoded::from_str(uri.query().unwrap_or_default()).map_err(Error::invalid)?;
    query.retain(|(name, _)| name != "cursor");
    query.push(("cursor".into(), cursor));
    let query = serde_urlencoded::to_string(query).map_err(Error::internal)?;
    Ok(format!("<{}?{query}>; rel=\"next\"", uri.path()))
}
