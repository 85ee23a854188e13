//! Every refusal is an RFC 9457 problem.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use smm_api::Problem;

use crate::error::{Error, Kind};

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, mut links) = (status(self.kind), self.links.into_iter());
        let problem = Problem {
            kind: format!("urn:smm:{}", self.kind),
            title: status.canonical_reason().unwrap_or_default().into(),
            status: status.as_u16(),
            detail: self.detail,
            hint: self.hint,
            policy: links.next(),
            policies: links.collect(),
        };
        (status, [(CONTENT_TYPE, "application/problem+json")], Json(problem)).into_response()
    }
}

#[rustfmt::skip]
pub fn status(kind: Kind) -> StatusCode {
    use Kind::*;
    match kind {
        InvalidRequest | ClockSkew => StatusCode::BAD_REQUEST,
        NoIdentity | NoSession | InvalidLink | IdentityRevoked | IdentitySuspended | CertificateExpired
        | CertificateLapsed | InvalidCode | CodeUsed | CodeExpired | KeySpent | KeyExpired | KeyRevoked
        | KeySuspended | InvalidToken | TokenUsed => StatusCode::UNAUTHORIZED,
        Forbidden | OwnRequest | WrongHost | WrongOrigin => StatusCode::FORBIDDEN,
        UnknownNode | UnknownLink | UnknownPermit | UnknownDevice | UnknownRequest | UnknownGrant
        | UnknownRevision | UnknownOrder | UnknownActor | UnknownAction | UnknownSubject
        | UnknownRoute | UnknownKey | UnknownTag => StatusCode::NOT_FOUND,
        SsoRefused | SsoUnconfirmed => StatusCode::UNAUTHORIZED,
        SsoOff | UnknownGroup => StatusCode::NOT_FOUND,
        WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
        BodyTooSlow => StatusCode::REQUEST_TIMEOUT,
        LinkActive | LinkNotActive | LinkSuperseded | LinkInFile | OnlyReverseOpen | TooManyLinks
        | PlanStale | OrderUnderWay | OrderSuperseded | TooManyOrders | NoAgent | ClaimLost | NodeHasKey
        | KeyInUse | NodeBeingRemoved | NodeQuarantined | BlockedByRoot | NetworkFull | DeviceExists
        | FixedLifetime | RequestNotPending | TooManyGrants | ConsoleOff | NameTaken
        | IdempotencyKeyReused | NameInUse | ResourceRefused | WiderPermit | NeverRule => StatusCode::CONFLICT,
        UnknownTarget => StatusCode::NOT_FOUND,
        TooManyTargets | RotationIncomplete => StatusCode::CONFLICT,
        CertificateRetired => StatusCode::UNAUTHORIZED,
        NotDelivered | NoActiveHub => StatusCode::SERVICE_UNAVAILABLE,
        NotActive => StatusCode::MISDIRECTED_REQUEST,
        UnknownHub => StatusCode::NOT_FOUND,
        NeedsPostgres | TooManyHubs | HubNotReady | HubIsActive => StatusCode::CONFLICT,
        EventsGone => StatusCode::GONE,
        BodyTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        InvalidFile | PolicyTestsFailed => StatusCode::UNPROCESSABLE_ENTITY,
        TooManyAttempts | TooManyRequests => StatusCode::TOO_MANY_REQUESTS,
        StoreFailed | Internal | Previewed => StatusCode::INTERNAL_SERVER_ERROR,
        Unconfirmed | Unrecorded | KernelUnread | ConsoleUnavailable
        | IssuerUnreachable => StatusCode::SERVICE_UNAVAILABLE,
    }
}
