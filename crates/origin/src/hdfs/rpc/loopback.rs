//! What `hdfs-native` takes for its NameNode.
//!
//! That crate reads only blocks that it has looked up by a path, and a stream must read the blocks of
//! its open whatever has become of the path. So its client asks this process, which answers from
//! memory. The port is open until that one client has connected, with a secret for its user name.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use prost::Message;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::messages::{GetBlockLocations, GetDataEncryptionKey, GetServerDefaults, OpaqueReply};
use super::secret::secret;
use super::socket::Socket;
use super::{Call, NameNodes, sasl, wire};
use crate::hdfs::retry::Failure;

const CONNECT_WITHIN: Duration = Duration::from_secs(30);
const MAX_HANDSHAKES: usize = 8;
const MAX_HANDSHAKE_FRAME_BYTES: u32 = 1 << 10;

pub(crate) struct Loopback {
    pub address: SocketAddr,
    /// The user name that the client must give.
    pub secret: String,
    answers: Arc<Answers>,
    offers: AtomicU64,
}

struct Answers {
    name_nodes: Arc<NameNodes>,
    /// Encoded `LocatedBlocks`, by their made-up paths.
    files: Mutex<HashMap<String, Weak<Vec<u8>>>>,
    /// The last to read. What is passed on to the real NameNode is the same for every user.
    user: Mutex<String>,
}

impl Loopback {
    pub async fn listen(name_nodes: Arc<NameNodes>) -> Result<Self, Failure> {
        let refused = |error| Failure::unavailable(format!("cannot listen on loopback: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(refused)?;
        let (address, secret) = (listener.local_addr().map_err(refused)?, secret()?);
        let answers =
            Arc::new(Answers { name_nodes, files: Mutex::default(), user: Mutex::default() });
        tokio::spawn(answers.clone().serve(listener, secret.clone()));
        Ok(Self { address, secret, answers, offers: AtomicU64::new(0) })
    }

    /// A path that has these blocks, for one lookup and while the caller holds them.
    pub fn offer(&self, user: &str, located_blocks: &Arc<Vec<u8>>) -> String {
        let path = format!("/{}", self.offers.fetch_add(1, Relaxed));
        user.clone_into(&mut self.answers.user.lock());
        let mut files = self.answers.files.lock();
        files.retain(|_, blocks| blocks.strong_count() > 0);
        files.insert(path.clone(), Arc::downgrade(located_blocks));
        path
    }
}

impl Answers {
    async fn serve(self: Arc<Self>, listener: TcpListener, secret: String) -> Option<()> {
        let mut socket = timeout(CONNECT_WITHIN, accept(listener, &secret)).await.ok()??;
        loop {
            let frame = socket.receive().await.ok()?;
            let (call_id, method, request) = wire::call_in(&frame)?;
            socket.send(&wire::answer(call_id, self.answer(&method, request).await)).await.ok()?;
        }
    }

    async fn answer(&self, method: &str, request: &[u8]) -> Result<OpaqueReply, Failure> {
        let user = self.user.lock().clone();
        match method {
            GetBlockLocations::METHOD => {
                let path =
                    GetBlockLocations::decode_length_delimited(request).unwrap_or_default().path;
                let blocks = self.files.lock().remove(&path).and_then(|it| it.upgrade());
                Ok(OpaqueReply { message: blocks.map(|it| it.to_vec()) })
            }
            GetServerDefaults::METHOD => self.name_nodes.call(&user, &GetServerDefaults {}).await,
            GetDataEncryptionKey::METHOD => {
                self.name_nodes.call(&user, &GetDataEncryptionKey {}).await
            }
            _ => Err(Failure::unavailable(format!("{method} is not passed on"))),
        }
    }
}

async fn accept(listener: TcpListener, secret: &str) -> Option<Socket> {
    let mut handshakes = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if handshakes.len() < MAX_HANDSHAKES => {
                handshakes.push(handshake(accepted.ok()?.0, secret));
            }
            Some(outcome) = handshakes.next() => if outcome.is_some() {
                return outcome;
            },
        }
    }
}

async fn handshake(mut stream: TcpStream, secret: &str) -> Option<Socket> {
    let mut preamble = [0; wire::SASL_PREAMBLE.len()];
    stream.read_exact(&mut preamble).await.ok()?;
    let mut socket = Socket::new(stream).ok()?;
    // The client uses SASL with DataNodes only if it is set to use it here too.
    if preamble == wire::SASL_PREAMBLE {
        socket.receive_up_to(MAX_HANDSHAKE_FRAME_BYTES).await.ok()?;
        socket.send(&sasl::waiver()).await.ok()?;
    }
    let context = socket.receive_up_to(MAX_HANDSHAKE_FRAME_BYTES).await.ok()?;
    (wire::user_in(&context)? == secret).then_some(socket)
}
