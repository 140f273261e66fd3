use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::sasl::{Kerberos, Protection};
use super::{Call, wire};
use crate::hdfs::retry::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Fits the locations of some 80,000 blocks.
const MAX_REPLY_BYTES: u32 = 64 << 20;
/// In place of a user: the Kerberos principal, acting for nobody else.
pub(super) const ITSELF: &str = "";

/// One user's connection to one NameNode. It carries one call at a time, so a call that is
/// abandoned takes only its own connection with it.
pub(super) struct Connection {
    socket: Socket,
    protection: Option<Protection>,
    client: wire::ClientId,
    next_call_id: i32,
}

impl Connection {
    pub async fn open(
        address: &str,
        user: &str,
        kerberos: Option<&Kerberos>,
    ) -> Result<Self, Failure> {
        let mut socket = Socket::connect(address).await?;
        let client = fastrand::u128(..).to_le_bytes();
        let (user, protection) = match kerberos {
            None => {
                socket.send(wire::SIMPLE_PREAMBLE).await?;
                (user.into(), None)
            }
            Some(kerberos) => {
                let user = kerberos.login.acting_for(Some(user).filter(|&it| it != ITSELF)).await?;
                socket.send(wire::SASL_PREAMBLE).await?;
                (user, kerberos.authenticate(&mut socket, &client).await?)
            }
        };
        let mut connection = Self { socket, protection, client, next_call_id: 0 };
        connection.send(wire::context(&client, &user)).await?;
        Ok(connection)
    }

    /// The outer error is the connection's, the inner one the call's.
    pub async fn call<C: Call>(&mut self, call: &C) -> Result<Result<C::Reply, Failure>, Failure> {
        let call_id = self.next_call_id;
        // Negative ids are reserved.
        self.next_call_id = call_id.checked_add(1).unwrap_or(0);
        crate::count_call(C::METHOD);
        self.send(wire::request(&self.client, call_id, call)).await?;
        let mut frame = self.socket.receive().await?;
        if let Some(protection) = &mut self.protection {
            frame = protection.unwrap(&frame)?;
        }
        wire::reply(call_id, &frame)
    }

    async fn send(&mut self, mut frame: Vec<u8>) -> Result<(), Failure> {
        if let Some(protection) = &mut self.protection {
            frame = protection.wrap(&self.client, &frame)?;
        }
        self.socket.send(&frame).await
    }
}

pub(super) struct Socket(BufReader<TcpStream>);

impl Socket {
    async fn connect(address: &str) -> Result<Self, Failure> {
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
