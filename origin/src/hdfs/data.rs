//! Blocks that are erasure-coded or need a token, through `hdfs-native`. Nothing else calls that
//! crate's clients.
//!
//! Each of its clients is pointed at the one NameNode that is known to be active, and makes no
//! retries. So it never asks an observer, and failover and deadlines stay in one place.

use std::collections::{HashMap, VecDeque};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, TryStreamExt};
use hdfs_native::file::FileReader;
use hdfs_native::{Client, ClientBuilder, HdfsError};
use parking_lot::Mutex;

use super::retry::Failure;
use super::rpc::from_exception;
use super::settings::Settings;
use crate::kerberos::Login;
use crate::{ErrorKind, count_call};

/// Each holds one NameNode connection.
const MAX_CLIENTS: usize = 64;
const SOCKET_TIMEOUT_KEY: &str = "dfs.client.socket-timeout";

pub(super) struct Clients {
    settings: HashMap<String, String>,
    login: Option<Arc<Login>>,
    /// How long one node may stay silent, leaving time to try another.
    patience: Duration,
    pub socket_timeout: Duration,
    /// By NameNode and user, the most recently used last.
    recent: Mutex<VecDeque<((String, String), Client)>>,
}

impl Clients {
    pub fn new(settings: &Settings, deadline: Duration, login: Option<Arc<Login>>) -> Self {
        let patience = deadline / 3;
        let configured = settings.get(SOCKET_TIMEOUT_KEY).and_then(|millis| millis.parse().ok());
        let timeout_ms = configured.filter(|&millis| millis > 0).unwrap_or(u128::MAX);
        let timeout_ms = timeout_ms.min(patience.as_millis());
        let mut settings = settings.all().clone();
        settings.insert(SOCKET_TIMEOUT_KEY.into(), timeout_ms.to_string());
        settings.insert("dfs.client.failover.max.attempts".into(), "0".into());
        // It takes anything but "simple", in lower case, for Kerberos.
        let method = if login.is_some() { "kerberos" } else { "simple" };
        settings.insert("hadoop.security.authentication".into(), method.into());
        let socket_timeout = Duration::from_millis(timeout_ms as u64);
        Self { settings, login, patience, socket_timeout, recent: Mutex::default() }
    }

    /// Takes the file's block locations and tokens as they are now.
    pub async fn open(&self, name_node: &str, user: &str, path: &str) -> Result<Blocks, Failure> {
        let key = (name_node.to_owned(), user.to_owned());
        let builder = match &self.login {
            Some(login) => login.client_for(user).await?,
            None => ClientBuilder::new().with_user(user),
        };
        let client = self.client(&key, builder)?;
        count_call("getBlockLocations");
        let opened = match tokio::time::timeout(self.patience, client.read(path)).await {
            Ok(opened) => opened.map(Blocks).map_err(failure),
            Err(_) => Err(Failure::passing(format!("NameNode {name_node}: no reply"))),
        };
        if opened.as_ref().is_err_and(|failure| failure.kind == ErrorKind::Unavailable) {
            // It would keep using a connection that hangs.
            self.recent.lock().retain(|(other, _)| *other != key);
        }
        opened
    }

    fn client(&self, key: &(String, String), builder: ClientBuilder) -> Result<Client, Failure> {
        let mut recent = self.recent.lock();
        let index = recent.iter().position(|(other, _)| other == key);
        let client = match index.and_then(|index| recent.remove(index)) {
            Some((_, client)) => client,
            None => self.build(&key.0, builder)?,
        };
        if recent.len() == MAX_CLIENTS {
            recent.pop_front();
        }
        recent.push_back((key.clone(), client.clone()));
        Ok(client)
    }

    fn build(&self, name_node: &str, builder: ClientBuilder) -> Result<Client, Failure> {
        // A client asks for these once, unseen, before its first DataNode connection.
        count_call("getServerDefaults");
        builder
            .with_url(format!("hdfs://{name_node}"))
            // With no directory, it would read the one in the environment.
            .with_config_dir("/dev/null")
            .with_config(&self.settings)
            .build()
            .map_err(|error| Failure::new(ErrorKind::Misconfigured, error.to_string()))
    }
}

/// A file's blocks as they were located once. A DataNode that fails is never tried again.
pub(super) struct Blocks(FileReader);

impl Blocks {
    pub fn length(&self) -> u64 {
        self.0.file_length() as u64
    }

    /// Gives `sink` exactly `length` bytes, in order and with the position of each piece in the
    /// range, or fails.
    pub async fn read(
        &self,
        offset: u64,
        length: usize,
        mut sink: impl FnMut(usize, Bytes),
    ) -> Result<(), Failure> {
        let read = async {
            // Read to its end, the stream leaves its DataNode connection for the next read.
            let mut pieces = std::pin::pin!(self.0.read_range_stream(offset as usize, length));
            let mut position = 0;
            while let Some(piece) = pieces.try_next().await.map_err(failure)? {
                let start = position;
                position += piece.len();
                if position <= length {
                    sink(start, piece);
                }
            }
            if position != length {
                return Err(Failure::unavailable(format!("got {position} of {length} bytes")));
            }
            Ok(())
        };
        // It indexes by numbers that DataNodes send.
        let outcome = AssertUnwindSafe(read).catch_unwind().await;
        outcome.unwrap_or_else(|_| Err(Failure::unavailable("a DataNode's reply is malformed")))
    }
}

fn failure(error: HdfsError) -> Failure {
    match error {
        HdfsError::RPCError(class, text) | HdfsError::FatalRPCError(class, text) => {
            from_exception(&class, &text)
        }
        HdfsError::GSSAPIError(_, _, text) => Failure::unavailable(format!("Kerberos: {text}")),
        HdfsError::FileNotFound(_) => Failure::new(ErrorKind::NotFound, error.to_string()),
        HdfsError::UnsupportedFeature(_) => Failure::new(ErrorKind::Unsupported, error.to_string()),
        HdfsError::UnsupportedErasureCodingPolicy(codec) => {
            Failure::unavailable(format!("a block is missing and cannot be rebuilt ({codec})"))
        }
        // Its own message goes on to dump every field of every replica.
        HdfsError::DataTransferError(cause) if cause.starts_with("All DataNodes failed") => {
            Failure::no_data_node()
        }
        other => Failure::passing(other.to_string()),
    }
}
