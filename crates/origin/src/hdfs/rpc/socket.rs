//! Frames over TCP.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::hdfs::retry::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Fits the locations of some 80,000 blocks.
const MAX_REPLY_BYTES: u32 = 64 << 20;

pub(super) struct Socket(BufReader<TcpStream>);

impl Socket {
    pub async fn connect(address: &str) -> Result<Self, Failure> {
        let connected = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await;
        let stream = connected.unwrap_or_else(|late| Err(late.into())).map_err(|error| {
            Failure::unavailable(format!(
                "cannot connect: {error}; check that HDFS is running, and for a nameservice, \
                 HADOOP_CONF_DIR"
            ))
        })?;
        stream.set_nodelay(true).map_err(broken)?;
        Ok(Self(BufReader::new(stream)))
    }

    pub async fn send(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.0.write_all(bytes).await.map_err(broken)
    }

    /// The next frame, without its length.
    pub async fn receive(&mut self) -> Result<Vec<u8>, Failure> {
        let length = self.0.read_u32().await.map_err(broken)?;
        if length > MAX_REPLY_BYTES {
            return Err(Failure::unavailable(format!(
                "its reply of {length} bytes is over the limit of {MAX_REPLY_BYTES}; \
                 check that this is the NameNode's RPC port, not its web port"
            )));
        }
        let mut frame = vec![0; length as usize];
        self.0.read_exact(&mut frame).await.map_err(broken)?;
        Ok(frame)
    }
}

fn broken(error: io::Error) -> Failure {
    Failure::unavailable(format!("the connection broke: {error}"))
}
