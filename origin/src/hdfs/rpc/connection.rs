use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Call, wire};
use crate::hdfs::retry::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Fits the locations of some 80,000 blocks.
const MAX_REPLY_BYTES: u32 = 64 << 20;

/// One user's connection to one NameNode. It carries one call at a time, so a call that is
/// abandoned takes only its own connection with it.
pub(super) struct Connection {
    stream: BufReader<TcpStream>,
    client: wire::ClientId,
    next_call_id: i32,
}

impl Connection {
    pub async fn open(address: &str, user: &str) -> Result<Self, Failure> {
        let connected = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await;
        let mut stream = connected.unwrap_or_else(|late| Err(late.into())).map_err(|error| {
            Failure::unavailable(format!(
                "cannot connect: {error}; check that HDFS is running, and for a nameservice, \
                 HADOOP_CONF_DIR"
            ))
        })?;
        stream.set_nodelay(true).map_err(broken)?;
        let client = fastrand::u128(..).to_le_bytes();
        stream.write_all(&wire::greeting(&client, user)).await.map_err(broken)?;
        Ok(Self { stream: BufReader::new(stream), client, next_call_id: 0 })
    }

    /// The outer error is the connection's, the inner one the call's.
    pub async fn call<C: Call>(&mut self, call: &C) -> Result<Result<C::Reply, Failure>, Failure> {
        let call_id = self.next_call_id;
        // Negative ids are reserved.
        self.next_call_id = call_id.checked_add(1).unwrap_or(0);
        crate::count_call(C::METHOD);
        self.stream.write_all(&wire::request(&self.client, call_id, call)).await.map_err(broken)?;
        let length = self.stream.read_u32().await.map_err(broken)?;
        if length > MAX_REPLY_BYTES {
            return Err(Failure::unavailable(format!(
                "its reply of {length} bytes is over the limit of {MAX_REPLY_BYTES}; \
                 check that this is the NameNode's RPC port, not its web port"
            )));
        }
        let mut frame = vec![0; length as usize];
        self.stream.read_exact(&mut frame).await.map_err(broken)?;
        wire::reply(call_id, &frame)
    }
}

fn broken(error: io::Error) -> Failure {
    Failure::unavailable(format!("the connection broke: {error}"))
}
