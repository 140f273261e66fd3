//! Blocks that are erasure-coded or need a token, through `hdfs-native`. Nothing else calls that
//! crate's clients.
//!
//! Its one client talks to no NameNode but a [`Loopback`], and makes no retries. So it reads the
//! blocks that it is given, and failover and deadlines stay in one place.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, TryStreamExt};
use hdfs_native::file::FileReader;
use hdfs_native::{Client, ClientBuilder, HdfsError};
use tokio::sync::Mutex;

use super::layout::Layout;
use super::retry::Failure;
use super::rpc::{Loopback, NameNodes};
use super::settings::Settings;
use crate::ErrorKind;

const SOCKET_TIMEOUT_KEY: &str = "dfs.client.socket-timeout";

pub(super) struct Library {
    settings: HashMap<String, String>,
    name_nodes: Arc<NameNodes>,
    /// How long one node may stay silent, leaving time to try another.
    patience: Duration,
    pub socket_timeout: Duration,
    /// Made when it is first needed.
    client: Mutex<Option<Arc<(Client, Loopback)>>>,
}

impl Library {
    pub fn new(settings: &Settings, deadline: Duration, name_nodes: Arc<NameNodes>) -> Self {
        let patience = deadline / 3;
        let configured = settings.get(SOCKET_TIMEOUT_KEY).and_then(|millis| millis.parse().ok());
        let timeout_ms = configured.filter(|&millis| millis > 0).unwrap_or(u128::MAX);
        let timeout_ms = timeout_ms.min(patience.as_millis());
        let mut settings = settings.all().clone();
        settings.insert(SOCKET_TIMEOUT_KEY.into(), timeout_ms.to_string());
        settings.insert("dfs.client.failover.max.attempts".into(), "0".into());
        // It takes anything but "simple", in lower case, for Kerberos.
        let method = if name_nodes.use_kerberos() { "kerberos" } else { "simple" };
        settings.insert("hadoop.security.authentication".into(), method.into());
        let socket_timeout = Duration::from_millis(timeout_ms as u64);
        Self { settings, name_nodes, patience, socket_timeout, client: Mutex::default() }
    }

    pub async fn open(&self, user: &str, layout: &Layout) -> Result<Blocks, Failure> {
        let (client, located_blocks) = (self.client().await?, Arc::new(layout.encode()));
        let path = client.1.offer(user, &located_blocks);
        let opened = match tokio::time::timeout(self.patience, client.0.read(&path)).await {
            Ok(opened) => opened.map(Blocks).map_err(failure),
            Err(_) => Err(Failure::passing("the NameNode holds up the DataNode client")),
        };
        if opened.is_err() {
            // Its connection may hang or be gone, and it can make no other.
            self.client.lock().await.take_if(|current| Arc::ptr_eq(current, &client));
        }
        opened
    }

    async fn client(&self) -> Result<Arc<(Client, Loopback)>, Failure> {
        let mut current = self.client.lock().await;
        if let Some(client) = &*current {
            return Ok(client.clone());
        }
        let loopback = Loopback::listen(self.name_nodes.clone()).await?;
        let client = ClientBuilder::new()
            .with_url(format!("hdfs://{}", loopback.address))
            .with_user(&loopback.secret)
            // With no directory, it would read the one in the environment.
            .with_config_dir("/dev/null")
            .with_config(&self.settings)
            .build()
            .map_err(|error| Failure::new(ErrorKind::Misconfigured, error.to_string()))?;
        Ok(current.insert(Arc::new((client, loopback))).clone())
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
