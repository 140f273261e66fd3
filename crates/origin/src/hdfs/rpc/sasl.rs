//! Kerberos on a NameNode connection: Hadoop's SASL exchange with the GSSAPI mechanism (RFC 4752).
//!
//! ```text
//! NEGOTIATE             →   ← NEGOTIATE: its methods, and its own principal
//! INITIATE: our ticket  →   ← CHALLENGE: its proof
//! RESPONSE              →   ← CHALLENGE: the protection levels that it offers, signed
//! RESPONSE: our choice  →   ← SUCCESS
//! ```
//!
//! A DataNode takes a block token instead, with DIGEST-MD5: its challenge comes with NEGOTIATE, and
//! its proof with SUCCESS.
//!
//! At the levels above `authentication`, each later frame travels inside a WRAP message.

use std::sync::Arc;

use prost::Message;

use super::digest::{self, Layer};
use super::messages::Token;
use super::principal::Principal;
use super::socket::Socket;
use super::wire::{self, ClientId};
use crate::hdfs::retry::Failure;
use crate::hdfs::settings::Settings;
use crate::kerberos::{Context, Login, Refusal};
use crate::{Credentials, Error, ErrorKind};

const CALL_ID: i32 = -33;
const SUCCESS: i32 = 0;
const NEGOTIATE: i32 = 1;
const INITIATE: i32 = 2;
const CHALLENGE: i32 = 3;
const RESPONSE: i32 = 4;
const WRAP: i32 = 5;

const AUTHENTICATION: u8 = 1;
const PRIVACY: u8 = 4;
/// Each level's bit and its name in Hadoop's settings, the weakest first.
const LEVELS: [(u8, &str); 3] =
    [(AUTHENTICATION, "authentication"), (2, "integrity"), (PRIVACY, "privacy")];
const PROTECTION_KEY: &str = "hadoop.rpc.protection";

#[derive(Message)]
pub(super) struct Sasl {
    #[prost(int32, required, tag = "2")]
    state: i32,
    #[prost(bytes, optional, tag = "3")]
    token: Option<Vec<u8>>,
    #[prost(message, repeated, tag = "4")]
    methods: Vec<Method>,
}

#[derive(Message)]
struct Method {
    #[prost(string, required, tag = "1")]
    name: String,
    #[prost(string, required, tag = "2")]
    mechanism: String,
    #[prost(string, optional, tag = "3")]
    service: Option<String>,
    #[prost(string, optional, tag = "4")]
    host: Option<String>,
    #[prost(bytes, optional, tag = "5")]
    challenge: Option<Vec<u8>>,
}

/// How to authenticate to one cluster.
pub(crate) struct Kerberos {
    pub login: Arc<Login>,
    weakest_level: (u8, &'static str),
    name_node_principal: Principal,
}

impl Kerberos {
    /// `None` for a cluster that takes names on trust.
    pub(in crate::hdfs) fn of(
        settings: &Settings,
        credentials: &Credentials,
    ) -> Result<Option<Self>, Error> {
        let key = "hadoop.security.authentication";
        let unknown = |key, value: &str, known| {
            Error::misconfigured(format!("{key} is {value:?}, but must be {known}"))
        };
        match settings.get(key).unwrap_or("simple") {
            method if method.eq_ignore_ascii_case("simple") => return Ok(None),
            method if method.eq_ignore_ascii_case("kerberos") => {}
            method => return Err(unknown(key, method, "simple or kerberos")),
        }
        let levels = settings.list(PROTECTION_KEY).map(|name| {
            let level = LEVELS.into_iter().find(|(_, known)| name.eq_ignore_ascii_case(known));
            level.ok_or_else(|| {
                unknown(PROTECTION_KEY, name, "authentication, integrity or privacy")
            })
        });
        Ok(Some(Self {
            login: Arc::new(Login::new(credentials)),
            weakest_level: levels
                .collect::<Result<Vec<_>, _>>()?
                .into_iter()
                .min()
                .unwrap_or(LEVELS[0]),
            name_node_principal: Principal::of(settings)?,
        }))
    }

    /// Follows the preamble. Gives what protects the frames from here on, if anything does.
    pub(super) async fn authenticate(
        &self,
        socket: &mut Socket,
        client: &ClientId,
    ) -> Result<Option<Protection>, Failure> {
        let mut exchange = async |state, token, methods| {
            exchange(socket, client, Sasl { state, token, methods }).await
        };
        let methods = exchange(NEGOTIATE, None, Vec::new()).await?.methods;
        let method = methods.into_iter().find(|method| method.name == "KERBEROS");
        let method = method.ok_or_else(|| {
            misconfigured("it does not use Kerberos, although HADOOP_CONF_DIR says so".into())
        })?;
        self.name_node_principal.check(method.service(), method.host()).map_err(misconfigured)?;
        let (mut context, ticket) = self.login.approach(method.service(), method.host()).await?;
        let proof = exchange(INITIATE, Some(ticket), vec![method]).await?.expect(CHALLENGE)?;
        let token = context.finish(&proof)?;
        let offer = exchange(RESPONSE, Some(token), Vec::new()).await?.expect(CHALLENGE)?;
        let level = self.choose(context.unwrap(&offer)?.first().copied().unwrap_or(0))?;
        // Then comes the longest message that we take.
        let most = if level == AUTHENTICATION { 0 } else { 0xff };
        let choice = context.wrap(&[level, most, most, most], false)?;
        exchange(RESPONSE, Some(choice), Vec::new()).await?.expect(SUCCESS)?;
        Ok((level != AUTHENTICATION)
            .then_some(Protection::Kerberos { context, encrypt: level == PRIVACY }))
    }

    /// The strongest.
    fn choose(&self, offered: u8) -> Result<u8, Failure> {
        let (weakest, wanted) = self.weakest_level;
        match LEVELS.into_iter().rfind(|(level, _)| offered & level != 0) {
            Some((level, _)) if level >= weakest => Ok(level),
            best => Err(misconfigured(format!(
                "it offers {}, but {PROTECTION_KEY} asks for {wanted}",
                best.map_or("no protection level", |(_, name)| name)
            ))),
        }
    }
}

/// As [`Kerberos::authenticate`], to a DataNode.
pub(super) async fn present_token(
    token: &Token,
    socket: &mut Socket,
    client: &ClientId,
) -> Result<Option<Protection>, Failure> {
    let offer = exchange(socket, client, Sasl { state: NEGOTIATE, ..Default::default() }).await?;
    let method = offer.methods.into_iter().find(|method| method.name == "TOKEN");
    let mut method = method.ok_or_else(|| Failure::unavailable("it takes no block token"))?;
    let (challenge, uri) =
        (method.challenge.take(), format!("{}/{}", method.service(), method.host()));
    let (response, pending) =
        digest::respond(&token.into(), &uri, &digest::LEVELS, &challenge.unwrap_or_default())?;
    let initiate = Sasl { state: INITIATE, token: Some(response), methods: vec![method] };
    let proof = exchange(socket, client, initiate).await?.expect(SUCCESS)?;
    Ok(pending.finish(&proof)?.map(|layer| Protection::Digest(Box::new(layer))))
}

async fn exchange(socket: &mut Socket, client: &ClientId, message: Sasl) -> Result<Sasl, Failure> {
    socket.send(&frame(client, message)).await?;
    wire::reply::<Sasl>(CALL_ID, &socket.receive().await?)?
}

/// Signs, or signs and encrypts, a connection's frames.
pub(super) enum Protection {
    Kerberos { context: Context, encrypt: bool },
    Digest(Box<Layer>),
}

impl Protection {
    pub fn wrap(&mut self, client: &ClientId, frames: &[u8]) -> Result<Vec<u8>, Failure> {
        let token = Some(match self {
            Self::Kerberos { context, encrypt } => context.wrap(frames, *encrypt)?,
            Self::Digest(layer) => layer.wrap(frames),
        });
        Ok(frame(client, Sasl { state: WRAP, token, methods: Vec::new() }))
    }

    /// Both frames are without their length. A NameNode wraps each reply whole.
    pub fn unwrap(&mut self, outer: &[u8]) -> Result<Vec<u8>, Failure> {
        let token = wire::reply::<Sasl>(CALL_ID, outer)??.expect(WRAP)?;
        let frame = match self {
            Self::Kerberos { context, .. } => context.unwrap(&token)?,
            Self::Digest(layer) => layer.unwrap(&token)?,
        };
        match frame.split_first_chunk() {
            Some((length, inner)) if u32::from_be_bytes(*length) as usize == inner.len() => {
                Ok(inner.to_vec())
            }
            _ => Err(Failure::unavailable("its wrapped reply is not one whole frame")),
        }
    }
}

impl Sasl {
    fn expect(self, state: i32) -> Result<Vec<u8>, Failure> {
        let out_of_turn = || Failure::unavailable(format!("it sent SASL state {}", self.state));
        if self.state == state { Ok(self.token.unwrap_or_default()) } else { Err(out_of_turn()) }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::unavailable(format!("Kerberos refuses its message: {}", refusal.text))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(error.kind, error.message)
    }
}

fn frame(client: &ClientId, message: Sasl) -> Vec<u8> {
    wire::frame(client, CALL_ID, &message.encode_length_delimited_to_vec())
}

fn misconfigured(cause: String) -> Failure {
    Failure::new(ErrorKind::Misconfigured, format!("the NameNode is refused: {cause}"))
}
