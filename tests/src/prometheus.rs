//! A real Prometheus.

use std::path::PathBuf;

use serde_json::Value;

use crate::process::{Server, free_port, scratch_folder};
use crate::{http, installed};

pub struct Prometheus {
    port: u16,
    _server: Server,
}

/// `prometheus` or `promtool`.
pub fn program(name: &str) -> PathBuf {
    installed("ROWFERRY_PROMETHEUS_HOME").join("usr/bin").join(name)
}

impl Prometheus {
    /// `config` is the text of its file.
    pub fn start(config: &str) -> Self {
        let (folder, port) = (scratch_folder("prometheus"), free_port());
        std::fs::write(folder.path().join("prometheus.yml"), config).expect("the folder is ours");
        let path = folder.path().display();
        let command = vec![
            program("prometheus").display().to_string(),
            format!("--config.file={path}/prometheus.yml"),
            format!("--storage.tsdb.path={path}/data"),
            format!("--web.listen-address=127.0.0.1:{port}"),
        ];
        let server = Server::start(folder, command);
        server.await_ready(|| {
            http::get(port, "/-/ready").filter(|answer| answer.starts_with("HTTP/1.0 200"))
        });
        Self { port, _server: server }
    }

    /// The `data` of a call such as `rules`, which must succeed.
    #[track_caller]
    pub fn api(&self, call: &str) -> Value {
        let response = http::get(self.port, &format!("/api/v1/{call}")).expect("it is running");
        let body =
            response.split_once("\r\n\r\n").and_then(|(_, body)| serde_json::from_str(body).ok());
        let mut answer: Value = body.unwrap_or_default();
        assert_eq!(answer["status"], "success", "{call}: {response}");
        answer["data"].take()
    }

    /// Each series, with its `metric` and `value`.
    #[track_caller]
    pub fn query(&self, expression: &str) -> Vec<Value> {
        let encoded =
            String::from_iter(url::form_urlencoded::byte_serialize(expression.as_bytes()));
        self.api(&format!("query?query={encoded}"))["result"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    }
}
