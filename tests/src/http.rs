//! Plain requests to a port on loopback.

use std::io::{Read, Write};
use std::net::TcpStream;

/// The whole response, or `None` if nothing answers.
pub fn request(port: u16, method: &str, path: &str) -> Option<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    stream.write_all(format!("{method} {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).ok().map(|_| response)
}

pub fn get(port: u16, path: &str) -> Option<String> {
    request(port, "GET", path)
}

/// The value of a series, such as `name{label="value"}`, in a scrape.
pub fn find_sample(metrics: &str, series: &str) -> Option<f64> {
    metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

pub fn metric(port: u16, series: &str) -> Option<f64> {
    find_sample(&get(port, "/metrics")?, series)
}
