//! Drives the S3 server that `scripts/minio start` runs. Its bucket takes unsigned requests.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use crate::Serve;

/// A fresh prefix in MinIO's bucket. Paths are under it, as those of an origin at [`Minio::uri`].
pub struct Minio {
    environment: Vec<(String, String)>,
    prefix: String,
}

impl Minio {
    pub fn shared() -> Self {
        let state = std::env::var_os("RINGCACHE_MINIO_DIR").unwrap_or("target/minio".into());
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(state).join("env");
        let text = std::fs::read_to_string(&file).unwrap_or_else(|error| {
            panic!(
                "no MinIO is running ({file:?}: {error}): run the tests with scripts/test, or \
                 first run `scripts/minio start` with the same RINGCACHE_MINIO_DIR"
            )
        });
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        Self {
            environment: pairs.map(|(name, value)| (name.into(), value.into())).collect(),
            prefix: format!("{}-{:08x}", std::process::id(), fastrand::u32(..)),
        }
    }

    pub fn uri(&self) -> String {
        format!("s3://tests/{}", self.prefix)
    }

    /// `127.0.0.1:PORT`
    pub fn address(&self) -> &str {
        let mut values = self.environment.iter().map(|(_, value)| value);
        values.find_map(|value| value.strip_prefix("http://")).expect("an endpoint")
    }

    /// Gives a server MinIO's address and keys.
    pub fn reach(&self, serve: Serve) -> Serve {
        self.environment.iter().fold(serve, |serve, (name, value)| serve.env(name, value))
    }

    pub fn put(&self, path: &str, bytes: &[u8]) {
        self.request("PUT", &self.target(path), bytes);
    }

    pub fn get(&self, path: &str) -> Vec<u8> {
        self.request("GET", &self.target(path), &[])
    }

    pub fn delete(&self, path: &str) {
        self.request("DELETE", &self.target(path), &[]);
    }

    /// The first thousand objects.
    pub fn paths(&self) -> Vec<String> {
        let reply = self.request("GET", &format!("?list-type=2&prefix={}/", self.prefix), &[]);
        let reply = String::from_utf8(reply).expect("XML");
        let keys = reply.split("<Key>").skip(1).filter_map(|rest| rest.split('<').next());
        keys.map(|key| key[self.prefix.len()..].into()).collect()
    }

    fn target(&self, path: &str) -> String {
        let escape = |byte| if byte == b'/' { "/".into() } else { format!("%{byte:02X}") };
        format!("/{}{}", self.prefix, path.bytes().map(escape).collect::<String>())
    }

    fn request(&self, method: &str, target: &str, body: &[u8]) -> Vec<u8> {
        let (address, length) = (self.address(), body.len());
        let mut socket = TcpStream::connect(address).expect("MinIO's port");
        let head = format!(
            "{method} /tests{target} HTTP/1.0\r\nHost: {address}\r\nContent-Length: {length}\r\n\r\n"
        );
        socket.write_all(&[head.as_bytes(), body].concat()).expect("a request");
        let mut reply = Vec::new();
        socket.read_to_end(&mut reply).expect("a reply");
        assert!(reply.starts_with(b"HTTP/1.0 2"), "{}", String::from_utf8_lossy(&reply));
        let head_end = reply.windows(4).position(|it| it == b"\r\n\r\n").expect("a reply's head");
        reply.split_off(head_end + 4)
    }
}
