//! The plain listener, for a Prometheus that has no certificate.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use axum::Router;
use tokio::net::TcpListener;

use super::connection_limits::ConnectionLimit;
use super::http::{ACCEPT_PAUSE, serve};
use crate::api::Connection;
use crate::identity::caller::Proof;

/// Each may hold one answer in memory.
const CONNECTIONS: usize = 8;

pub async fn bind(address: SocketAddr) -> Result<TcpListener> {
    let bound = TcpListener::bind(address).await;
    bound.with_context(|| format!("cannot listen on {address}, which is Control__MetricsListen"))
}

pub async fn server(listener: TcpListener, router: Router) {
    let limit = ConnectionLimit::new(CONNECTIONS, CONNECTIONS);
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let connection = Connection { proof: Proof::None, origin: Some(peer.ip()), urgent: false };
        let (mut slot, serving) =
            (limit.take(peer.ip()), serve(stream, router.clone(), connection));
        tokio::spawn(async move { slot.during(serving).await });
    }
}
