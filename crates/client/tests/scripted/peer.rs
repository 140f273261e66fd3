//! The server's end of a socket, moved by hand, so that a test can make it misbehave.

use std::time::Duration;

use bytes::BytesMut;
use ringcache_client::{Client, File, Options};
use ringcache_protocol::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

pub const VERSION: VersionId = VersionId([7; 16]);
pub const PAGE_BYTES: u64 = 1 << 20;

pub struct Listener {
    pub address: String,
    socket: UnixListener,
    _directory: tempfile::TempDir,
}

pub struct Peer {
    socket: UnixStream,
    input: BytesMut,
}

/// A client with one open file, and the other end of its connection.
pub struct Scene {
    pub listener: Listener,
    pub peer: Peer,
    pub client: Client,
    pub file: File,
    pub content: Vec<u8>,
}

impl Scene {
    pub async fn new(file_bytes: usize) -> Self {
        let mut content = vec![0; file_bytes];
        fastrand::Rng::with_seed(1).fill(&mut content);
        let listener = Listener::new();
        let mut options = Options::default();
        options.connect_timeout = Duration::from_secs(60);
        let connecting = Client::connect_with(listener.address.parse().unwrap(), options);
        let (client, mut peer) = tokio::join!(connecting, listener.greet());
        let client = client.unwrap();
        let (file, _) = tokio::join!(client.open("/f"), peer.grant_open(1, file_bytes));
        Self { listener, peer, client, file: file.unwrap(), content }
    }
}

impl Listener {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let address = format!("{}/socket", directory.path().display());
        Self { socket: UnixListener::bind(&address).unwrap(), address, _directory: directory }
    }

    pub async fn accept(&self) -> Peer {
        Peer { socket: self.socket.accept().await.unwrap().0, input: BytesMut::new() }
    }

    pub async fn greet(&self) -> Peer {
        let mut peer = self.accept().await;
        let (id, Request::Hello(_)) = peer.request().await else { panic!("no hello") };
        let welcome = Welcome {
            version: 1,
            features: 0,
            page_bytes: PAGE_BYTES as u32,
            node_id: "scripted".into(),
            server: "test".into(),
            info: Default::default(),
        };
        peer.reply(id, Reply::Welcome(welcome)).await;
        peer
    }
}

impl Peer {
    pub async fn request(&mut self) -> (RequestId, Request) {
        loop {
            let frame = Header::split_frame(&mut self.input, MAX_REQUEST_BYTES).unwrap();
            if let Some((header, body)) = frame {
                return (header.id, Request::decode(header.kind, body).unwrap());
            }
            assert_ne!(self.socket.read_buf(&mut self.input).await.unwrap(), 0, "the client left");
        }
    }

    pub async fn read_request(&mut self) -> (RequestId, Read) {
        match self.request().await {
            (id, Request::Read(read)) => (id, read),
            other => panic!("expected a read: {other:?}"),
        }
    }

    pub async fn grant_open(&mut self, handle: u64, length: usize) -> Open {
        let (id, Request::Open(open)) = self.request().await else { panic!("no open") };
        self.reply(id, opened(handle, length)).await;
        open
    }

    pub async fn reply(&mut self, id: RequestId, reply: Reply) {
        self.send(&frame(id, reply)).await;
    }

    pub async fn answer_read(&mut self, id: RequestId, read: &Read, content: &[u8]) {
        self.send(&data_frames(id, read, content).concat()).await;
        self.reply(id, Reply::Done).await;
    }

    /// A client that has seen enough may hang up at any point.
    pub async fn send(&mut self, bytes: &[u8]) {
        let _ = self.socket.write_all(bytes).await;
    }
}

pub fn opened(handle: u64, length: usize) -> Reply {
    let (handle, length) = (Handle(handle), length as u64);
    Reply::Opened(Opened {
        handle,
        version: VERSION,
        length,
        cached: true,
        hdfs: None,
        located_blocks: Default::default(),
        etag: String::new(),
    })
}

pub fn frame(id: RequestId, reply: Reply) -> Vec<u8> {
    let mut out = BytesMut::new();
    reply.encode(id, &mut out);
    out.into()
}

pub fn data_frame(id: RequestId, range: usize, offset: u64, bytes: &[u8]) -> Vec<u8> {
    let source = if offset < PAGE_BYTES { Source::Memory } else { Source::Disk };
    let head = DataHead { range: range as u32, offset, crc32: crc32fast::hash(bytes), source };
    let mut out = BytesMut::new();
    head.encode(id, bytes.len(), &mut out);
    [&out, bytes].concat()
}

/// The first page comes from memory and the rest from disk.
pub fn data_frames(id: RequestId, read: &Read, content: &[u8]) -> Vec<Vec<u8>> {
    let mut frames = Vec::new();
    for (index, range) in read.ranges.iter().enumerate() {
        let (mut start, end) = (range.offset, range.offset + range.length);
        while start < end {
            let stop = end.min((start + 1).next_multiple_of(PAGE_BYTES));
            frames.push(data_frame(id, index, start, &content[start as usize..stop as usize]));
            start = stop;
        }
    }
    frames
}
