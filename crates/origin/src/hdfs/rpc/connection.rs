use std::time::Instant;

use super::messages::Token;
use super::sasl::{Kerberos, Protection, present_token};
use super::socket::Socket;
use super::{Call, wire};
use crate::hdfs::retry::Failure;

/// In place of a user: the Kerberos principal, acting for nobody else.
pub(super) const ITSELF: &str = "";

/// Makes one call on a connection of its own. An empty token is a cluster's that needs none.
pub(crate) async fn call_data_node<C: Call>(
    address: &str,
    user: &str,
    token: &Token,
    call: &C,
) -> Result<C::Reply, Failure> {
    let mut connection = Connection::new(address).await?;
    let Connection { socket, client, protection, .. } = &mut connection;
    let user = token.identifier.is_empty().then_some(user);
    if user.is_some() {
        socket.send(wire::SIMPLE_PREAMBLE).await?;
    } else {
        socket.send(wire::SASL_PREAMBLE).await?;
        *protection = present_token(token, socket, client).await?;
    }
    connection.send(wire::context(&connection.client, user, C::PROTOCOL)).await?;
    connection.call(call).await?
}

/// One user's connection to one server. It carries one call at a time, so a call that is
/// abandoned takes only its own connection with it.
pub(super) struct Connection {
    socket: Socket,
    protection: Option<Protection>,
    client: wire::ClientId,
    next_call_id: i32,
    /// The server has been running since then, at least.
    pub up_since: Instant,
}

impl Connection {
    pub async fn open(
        address: &str,
        user: &str,
        kerberos: Option<&Kerberos>,
    ) -> Result<Self, Failure> {
        let mut connection = Self::new(address).await?;
        let Self { socket, client, protection, .. } = &mut connection;
        let user = match kerberos {
            None => {
                socket.send(wire::SIMPLE_PREAMBLE).await?;
                user.into()
            }
            Some(kerberos) => {
                let user = kerberos.login.acting_for(Some(user).filter(|&it| it != ITSELF)).await?;
                socket.send(wire::SASL_PREAMBLE).await?;
                *protection = kerberos.authenticate(socket, client).await?;
                user
            }
        };
        connection
            .send(wire::context(&connection.client, Some(&user), wire::CLIENT_PROTOCOL))
            .await?;
        Ok(connection)
    }

    async fn new(address: &str) -> Result<Self, Failure> {
        let (socket, client) = (Socket::connect(address).await?, fastrand::u128(..).to_le_bytes());
        Ok(Self { socket, protection: None, client, next_call_id: 0, up_since: Instant::now() })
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
