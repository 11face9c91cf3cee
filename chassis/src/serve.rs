//! Puts a service on a port.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, ensure};
use tonic::{
    service::Routes,
    transport::{Server, server::TcpIncoming},
};

use crate::{
    Shutdown,
    peer::{CONNECTION_WINDOW, KEEPALIVE},
};

pub struct Listener {
    incoming: TcpIncoming,
    pub address: SocketAddr,
}

/// The standard health service, the only one that answers without credentials.
pub fn health() -> Routes {
    Routes::new(tonic_health::server::health_reporter().1)
}

impl Listener {
    /// Traffic is not encrypted, so an address off loopback needs `no_tls`.
    pub async fn bind(address: &str, no_tls: bool) -> anyhow::Result<Listener> {
        let listener = tokio::net::TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("can't listen on {address}"))?;
        let address = listener.local_addr()?;
        ensure!(
            address.ip().is_loopback() || no_tls,
            "{address} is not a loopback address, and tokens would cross the network unencrypted; \
             pass --no-tls if a proxy or a private network protects them"
        );
        Ok(Listener { incoming: TcpIncoming::from(listener).with_nodelay(Some(true)), address })
    }

    /// Serves until shutdown, and briefly after, for the calls in progress.
    pub async fn serve(self, routes: Routes, shutdown: &Shutdown) {
        let serving = Server::builder()
            .http2_keepalive_interval(Some(KEEPALIVE))
            .http2_keepalive_timeout(Some(KEEPALIVE))
            // Every runner behind a gateway is a stream on one connection.
            .max_concurrent_streams(100_000)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .serve_with_incoming_shutdown(routes.prepare(), self.incoming, shutdown.requested());
        let impatience = async {
            shutdown.requested().await;
            tokio::time::sleep(Duration::from_millis(500)).await;
        };
        tokio::select! {
            served = serving => served.unwrap_or_else(|error| tracing::error!("serving failed: {error}")),
            () = impatience => {}
        }
    }
}
