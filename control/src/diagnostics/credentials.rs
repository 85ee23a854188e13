//! Logins and keys that are about to end, and keys and trusts that are suspended.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use smm_api::{KeyKind, KeyStatus};
use smm_model::check::Check;
use smm_model::{NodeId, Time};
use strum::VariantArray;

use crate::error::Result;
use crate::hub::Hub;
use crate::identity::expiry::{CredentialKind, Expiry, expiries};
use crate::store::KeyRow;

#[derive(Debug)]
pub struct Credentials {
    expiries: Vec<Expiry>,
    suspended: Vec<KeyRow>,
}

impl Credentials {
    pub fn read(hub: &Hub) -> Result<Self> {
        hub.store.read(|db| {
            let mut suspended = db.keys()?;
            suspended.retain(|key| key.status(db.now) == KeyStatus::Suspended);
            Ok(Self { expiries: expiries(db, hub.settings.certificate_life)?, suspended })
        })
    }

    pub fn warnings(&self) -> Vec<Check> {
        let ending = self.expiries.iter().filter(|it| it.is_soon).map(|it| {
            Check::warning(
                "credentials",
                format!("the {} ends at {:.0}", it.title(), it.ends_at),
                &it.fix,
            )
        });
        let suspended = self.suspended.iter().map(|KeyRow { id, suspended_with, .. }| {
            let nodes = Vec::from_iter(suspended_with.iter().map(NodeId::as_str)).join(", ");
            let detail =
                format!("the {id} enrols nothing: the quarantine of {nodes} has suspended it");
            let fix =
                format!("smm {} resume {}  # or revoke it, if it may be stolen", id.kind, id.name);
            Check::warning("credentials", detail, fix)
        });
        ending.chain(suspended).collect()
    }
}

impl Collector for Credentials {
    fn encode(&self, mut out: DescriptorEncoder<'_>) -> fmt::Result {
        let help = "Logins and keys that are about to end.";
        let mut family =
            out.encode_descriptor("credentials_expiring", help, None, MetricType::Gauge)?;
        for kind in CredentialKind::VARIANTS {
            let count = self.expiries.iter().filter(|it| it.is_soon && it.kind == *kind).count();
            family.encode_family(&[("kind", kind.to_string())])?.encode_gauge(&(count as f64))?;
        }
        let (name, help) = ("credential_end_timestamp_seconds", "When a login or a key ends.");
        let mut family = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for Expiry { kind, name, device, ends_at, .. } in &self.expiries {
            let mut labels = vec![("kind", kind.to_string()), ("name", name.to_string())];
            labels.extend(device.as_ref().map(|device| ("device", device.to_string())));
            let at = ends_at.since(Time::from_millis(0)).as_secs_f64();
            family.encode_family(&labels)?.encode_gauge(&at)?;
        }
        let help = "Keys and trusts that a quarantine has suspended.";
        let mut family = out.encode_descriptor("keys_suspended", help, None, MetricType::Gauge)?;
        [KeyKind::Key, KeyKind::Trust].into_iter().try_for_each(|kind| {
            let count = self.suspended.iter().filter(|key| key.id.kind == kind).count();
            family.encode_family(&[("kind", kind.to_string())])?.encode_gauge(&(count as f64))
        })
    }
}
