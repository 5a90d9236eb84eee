//! `/metrics`, `/healthz` and `/readyz`. Nothing can be changed through this port.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use rowferry_model::{Error, Result};
use rowferry_pipeline::{Pipeline, describe_metrics, publish_status};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

/// After a failed accept, as when file handles run out.
pub(crate) const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Keeps clients from using up the file handles that the pipeline needs.
const MOST_CLIENTS: usize = 64;

/// Samples pile up until they are folded into buckets, whether or not anyone scrapes.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);

const BUCKET_SECONDS: [f64; 12] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];

pub(crate) struct MetricsServer {
    listener: TcpListener,
    registry: PrometheusHandle,
}

impl MetricsServer {
    pub(crate) async fn bind(address: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind(address).await.map_err(|error| {
            Error::config(format!("cannot serve metrics on {address}: {error}"))
                .with_fix("choose a free port of this machine in [metrics] listen")
        })?;
        let registry = PrometheusBuilder::new()
            .set_buckets(&BUCKET_SECONDS)
            .and_then(PrometheusBuilder::install_recorder)
            .expect("the buckets are valid and this is the only recorder");
        describe_metrics();
        Ok(Self { listener, registry })
    }

    pub(crate) async fn serve(self, pipeline: Pipeline) -> Infallible {
        let clients = Arc::new(Semaphore::new(MOST_CLIENTS));
        let mut upkeep = tokio::time::interval(UPKEEP_INTERVAL);
        loop {
            let accepted = tokio::select! {
                accepted = self.listener.accept() => accepted,
                _ = upkeep.tick() => {
                    self.registry.run_upkeep();
                    continue;
                }
            };
            let (Ok((client, _)), Ok(seat)) = (accepted, clients.clone().try_acquire_owned())
            else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let (pipeline, registry) = (pipeline.clone(), self.registry.clone());
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(respond(&request, &pipeline, &registry)))
            });
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(client), service);
            tokio::spawn(async move { drop((connection.await, seat)) });
        }
    }
}

fn respond(
    request: &Request<Incoming>,
    pipeline: &Pipeline,
    registry: &PrometheusHandle,
) -> Response<String> {
    let (code, body) = match request.uri().path() {
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
            (StatusCode::METHOD_NOT_ALLOWED, "only GET is served\n".into())
        }
        "/metrics" => {
            publish_status(&pipeline.status());
            (StatusCode::OK, registry.render())
        }
        "/healthz" => (StatusCode::OK, "ok\n".into()),
        "/readyz" if pipeline.status().is_ready() => (StatusCode::OK, "ready\n".into()),
        "/readyz" => (StatusCode::SERVICE_UNAVAILABLE, "not ready: see `rowferry status`\n".into()),
        _ => (StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = code;
    let plain_text = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, plain_text);
    response
}
