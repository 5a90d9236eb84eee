//! A loopback proxy whose connections can go silent, as behind a failed switch.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::process::free_port;

pub struct Proxy {
    pub port: u16,
    /// Rises each time the log's connections are to go silent.
    silencings: Arc<AtomicUsize>,
}

impl Proxy {
    pub fn to(server_port: u16) -> Self {
        let (port, silencings) = (free_port(), Arc::<AtomicUsize>::default());
        let (listener, shared) =
            (TcpListener::bind(("127.0.0.1", port)).expect("the port is free"), silencings.clone());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) {
                    relay(client, server, shared.clone());
                }
            }
        });
        Self { port, silencings }
    }

    /// Connections that follow the log now carry nothing more, yet stay open. All others go on.
    /// They are told by their first statements, so they must not use TLS.
    pub fn silence_log(&self) {
        self.silencings.fetch_add(1, Relaxed);
    }
}

fn relay(client: TcpStream, server: TcpStream, silencings: Arc<AtomicUsize>) {
    // The count of silencings when this connection began to follow the log.
    let follows_since = Arc::new(AtomicUsize::new(usize::MAX));
    for (from, to) in [(&client, &server), (&server, &client)] {
        let [mut from, mut to] = [from, to].map(|stream| stream.try_clone().expect("it is open"));
        let (follows_since, silencings) = (follows_since.clone(), silencings.clone());
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            let is_silent = || silencings.load(Relaxed) > follows_since.load(Relaxed);
            while let Ok(count @ 1..) = from.read(&mut buffer) {
                let text = String::from_utf8_lossy(&buffer[..count.min(200)]);
                if text.contains("START_REPLICATION") || text.contains("heartbeat_period") {
                    follows_since.store(silencings.load(Relaxed), Relaxed);
                }
                if !is_silent() && to.write_all(&buffer[..count]).is_err() {
                    break;
                }
            }
            if is_silent() {
                // Closing it would be a sign of life.
                return std::mem::forget(to);
            }
            let _ = to.shutdown(Shutdown::Both);
        });
    }
}
