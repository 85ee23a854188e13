//! The figures of `GET /metrics`. A scrape reads memory, the databases and the mesh folder, and
//! never calls the helper.

pub mod counters;

mod gauges;

use prometheus_client::encoding::prometheus_text::encode;
use prometheus_client::registry::Registry;

use crate::error::{Error, Result};
use crate::hub::Hub;

pub async fn scrape(hub: &Hub) -> Result<String> {
    let status = hub.status().await?;
    hub.run(move |hub| {
        let mut registry = Registry::with_prefix("smm");
        counters::register(&mut registry);
        registry.register_collector(Box::new(gauges::Snapshot::take(hub, status)?));
        let mut text = String::new();
        encode(&mut text, &registry).map_err(Error::internal).map(|()| text)
    })
    .await
}
