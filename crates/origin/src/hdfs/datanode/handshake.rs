//! SASL on a DataNode connection, where HDFS's own client would use it.
//!
//! ```text
//! 0xDEADBEEF, an empty message     →   ← a DIGEST-MD5 challenge
//! the response, an offer of AES    →   ← its proof, and AES keys if it takes the offer
//! ```

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use prost::Message;
use tokio::sync::Mutex;

use super::connection::{Connection, Protection, aes_ctr};
use super::socket::{Link, Socket, receive_message};
use crate::Error;
use crate::hdfs::retry::Failure;
use crate::hdfs::rpc::NameNodes;
use crate::hdfs::rpc::digest::{self, LEVELS, Login, PRIVACY};
use crate::hdfs::rpc::messages::{EncryptionKey, GetDataEncryptionKey, GetServerDefaults, Token};
use crate::hdfs::settings::Settings;

const MAGIC: [u8; 4] = [0xde, 0xad, 0xbe, 0xef];
const SUCCESS: i32 = 0;
const UNKNOWN_KEY: i32 = 1;
const AES_CTR: i32 = 2;
const PROTECTION_KEY: &str = "dfs.data.transfer.protection";
/// In the order of [`LEVELS`].
const LEVEL_NAMES: [&str; 3] = ["privacy", "integrity", "authentication"];
/// Only root can listen below it, which is how a DataNode without SASL proves itself.
const FIRST_UNPRIVILEGED_PORT: u32 = 1024;
/// As HDFS's own client keeps the NameNode's defaults. A key lasts ten hours.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(3600);

#[derive(Message)]
struct Step {
    #[prost(int32, required, tag = "1")]
    status: i32,
    #[prost(bytes, optional, tag = "2")]
    payload: Option<Vec<u8>>,
    #[prost(string, optional, tag = "3")]
    message: Option<String>,
    #[prost(message, repeated, tag = "4")]
    ciphers: Vec<CipherOption>,
}

/// In and out are the DataNode's.
#[derive(Message)]
struct CipherOption {
    #[prost(int32, required, tag = "1")]
    suite: i32,
    #[prost(bytes, optional, tag = "2")]
    in_key: Option<Vec<u8>>,
    #[prost(bytes, optional, tag = "3")]
    in_iv: Option<Vec<u8>>,
    #[prost(bytes, optional, tag = "4")]
    out_key: Option<Vec<u8>>,
    #[prost(bytes, optional, tag = "5")]
    out_iv: Option<Vec<u8>>,
}

/// Who to prove to be, and the levels that will do, the preferred first.
pub(super) struct Terms<'a>(Login, &'a [&'static str]);

pub(super) struct Security {
    name_nodes: Arc<NameNodes>,
    levels: Vec<&'static str>,
    /// For each block pool: when its NameNode was asked, and its key if it encrypts all transfers.
    keys: Mutex<HashMap<String, (Instant, Option<EncryptionKey>)>>,
}

impl Security {
    pub fn new(settings: &Settings, name_nodes: Arc<NameNodes>) -> Result<Self, Error> {
        let names = settings.list(PROTECTION_KEY).filter(|_| name_nodes.use_kerberos());
        let levels = names.map(|name| {
            let known = LEVEL_NAMES.iter().position(|known| name.eq_ignore_ascii_case(known));
            known.map(|at| LEVELS[at]).ok_or_else(|| {
                Error::misconfigured(format!(
                    "{PROTECTION_KEY} is {name:?}, but must be authentication, integrity or privacy"
                ))
            })
        });
        Ok(Self { levels: levels.collect::<Result<_, _>>()?, name_nodes, keys: Mutex::default() })
    }

    /// `None` if the DataNode expects no handshake.
    pub async fn terms(
        &self,
        user: &str,
        port: u32,
        pool: &str,
        token: &Token,
    ) -> Result<Option<Terms<'_>>, Failure> {
        // Without block tokens a cluster has no keys either.
        if token.identifier.is_empty() {
            return Ok(None);
        }
        let mut keys = self.keys.lock().await;
        if keys.get(pool).is_none_or(|(asked, _)| asked.elapsed() > ASK_AGAIN_AFTER) {
            keys.insert(pool.into(), (Instant::now(), self.ask_for_key(user).await?));
        }
        let uses_sasl = port >= FIRST_UNPRIVILEGED_PORT && !self.levels.is_empty();
        Ok(match &keys[pool].1 {
            Some(key) => Some(Terms(key.into(), &[PRIVACY])),
            None => uses_sasl.then(|| Terms(token.into(), &self.levels)),
        })
    }

    async fn ask_for_key(&self, user: &str) -> Result<Option<EncryptionKey>, Failure> {
        let defaults = self.name_nodes.call(user, &GetServerDefaults {}).await?.defaults;
        if !defaults.encrypt_data_transfer() {
            return Ok(None);
        }
        Ok(self.name_nodes.call(user, &GetDataEncryptionKey {}).await?.key)
    }

    pub async fn shake_hands(
        &self,
        mut socket: Socket,
        terms: Option<Terms<'_>>,
    ) -> io::Result<Connection> {
        let Some(Terms(login, levels)) = terms else {
            return Ok(Connection { socket, protection: Protection::None });
        };
        let challenge = self.exchange(&mut socket, &MAGIC, Vec::new(), Vec::new()).await?;
        let (response, pending) = digest::respond(&login, "hdfs/0", levels, challenge.payload())?;
        let offer = CipherOption { suite: AES_CTR, ..Default::default() };
        let offer = Vec::from_iter((pending.level == PRIVACY).then_some(offer));
        let proof = self.exchange(&mut socket, &[], response, offer).await?;
        let protection = match (pending.finish(proof.payload())?, proof.ciphers.first()) {
            (None, _) => Protection::None,
            (Some(mut layer), Some(keys)) => Protection::Aes {
                sending: aes_ctr(&layer.unwrap(keys.in_key())?, keys.in_iv())?,
                receiving: aes_ctr(&layer.unwrap(keys.out_key())?, keys.out_iv())?,
            },
            (Some(layer), None) => {
                Protection::Wrapped { layer: Box::new(layer), unwrapped: Default::default() }
            }
        };
        Ok(Connection { socket, protection })
    }

    async fn exchange(
        &self,
        socket: &mut Socket,
        preamble: &[u8],
        payload: Vec<u8>,
        ciphers: Vec<CipherOption>,
    ) -> io::Result<Step> {
        let step = Step { status: SUCCESS, payload: Some(payload), message: None, ciphers };
        socket.send(&[preamble, &step.encode_length_delimited_to_vec()].concat()).await?;
        let reply: Step = receive_message(socket).await?;
        if reply.status == UNKNOWN_KEY {
            self.keys.lock().await.clear();
        }
        match reply.status {
            SUCCESS => Ok(reply),
            _ => Err(io::Error::other(format!("it refuses the handshake: {:?}", reply.message()))),
        }
    }
}
