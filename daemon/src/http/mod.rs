//! Metrics, probes and the status page. Nothing can be changed through this port.

mod lag_plot;
mod page;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use rowferry_config::{Config, Protocol, Target};
use rowferry_model::{Error, Result};
use rowferry_pipeline::{Pipeline, Process, describe_metrics, gauges};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use self::lag_plot::LagHistory;

/// After a failed accept, as when file handles run out.
pub(crate) const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Keeps clients from using up the file handles that the pipeline needs.
const MOST_CLIENTS: usize = 64;

const PLAIN_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The page has no script, and loads nothing.
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

const BUCKET_SECONDS: [f64; 12] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];

pub(crate) struct MetricsServer {
    listener: TcpListener,
    site: Arc<Site>,
}

struct Site {
    pipeline: Pipeline,
    registry: PrometheusHandle,
    /// Of the source and of the target.
    kinds: [&'static str; 2],
    lags: Mutex<LagHistory>,
}

impl MetricsServer {
    pub(crate) async fn bind(
        address: SocketAddr,
        config: &Config,
        pipeline: Pipeline,
    ) -> Result<Self> {
        let listener = TcpListener::bind(address).await.map_err(|error| {
            Error::config(format!("cannot serve metrics on {address}: {error}"))
                .with_fix("choose a free port of this machine in [metrics] listen")
        })?;
        let registry = PrometheusBuilder::new()
            .set_buckets(&BUCKET_SECONDS)
            .and_then(PrometheusBuilder::install_recorder)
            .expect("the buckets are valid and this is the only recorder");
        describe_metrics();
        let kinds = [
            if config.source.protocol == Protocol::Postgres { "postgres" } else { "mysql" },
            if matches!(config.target, Target::Hbase(_)) { "hbase" } else { "cassandra" },
        ];
        Ok(Self {
            listener,
            site: Arc::new(Site { pipeline, registry, kinds, lags: Mutex::default() }),
        })
    }

    pub(crate) async fn serve(self) -> Infallible {
        let clients = Arc::new(Semaphore::new(MOST_CLIENTS));
        let mut upkeep = tokio::time::interval(lag_plot::INTERVAL);
        loop {
            let accepted = tokio::select! {
                accepted = self.listener.accept() => accepted,
                _ = upkeep.tick() => {
                    // Samples pile up until they are folded into buckets, whether or not anyone scrapes.
                    self.site.registry.run_upkeep();
                    self.site.lags().record(self.site.pipeline.lag());
                    continue;
                }
            };
            let (Ok((client, _)), Ok(seat)) = (accepted, clients.clone().try_acquire_owned())
            else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let site = self.site.clone();
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(site.respond(&request)))
            });
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(client), service);
            tokio::spawn(async move { drop((connection.await, seat)) });
        }
    }
}

impl Site {
    fn respond<B>(&self, request: &Request<B>) -> Response<String> {
        let plain = |code, text: &str| (code, PLAIN_TEXT, format!("{text}\n"));
        let (code, kind, body) = match request.uri().path() {
            _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
                plain(StatusCode::METHOD_NOT_ALLOWED, "only GET is served")
            }
            "/" => {
                let plot = self.lags().plot();
                (
                    StatusCode::OK,
                    "text/html; charset=utf-8",
                    page::render(&self.pipeline.status(), plot),
                )
            }
            "/metrics" => (StatusCode::OK, PLAIN_TEXT, self.metrics()),
            "/healthz" if self.pipeline.is_stuck() => {
                plain(StatusCode::SERVICE_UNAVAILABLE, "stuck")
            }
            "/healthz" => plain(StatusCode::OK, "ok"),
            "/readyz" if self.pipeline.status().is_ready() => plain(StatusCode::OK, "ready"),
            "/readyz" => plain(StatusCode::SERVICE_UNAVAILABLE, "not ready: see `rowferry status`"),
            _ => plain(StatusCode::NOT_FOUND, "try /, /metrics, /healthz or /readyz"),
        };
        let mut response = Response::new(body);
        *response.status_mut() = code;
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-store"),
        ];
        response
            .headers_mut()
            .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }

    fn metrics(&self) -> String {
        let [source, target] = self.kinds;
        let process = Process { source, target, resident_bytes: resident_bytes() };
        gauges(&self.pipeline.status(), &process) + &self.registry.render()
    }

    fn lags(&self) -> MutexGuard<'_, LagHistory> {
        self.lags.lock().expect("nothing panics while it holds the history")
    }
}

fn resident_bytes() -> Option<u64> {
    let pages: u64 =
        std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}
