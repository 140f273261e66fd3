use bytes::{Bytes, BytesMut};
use ringcache_protocol::sharing::Placed;
use ringcache_protocol::{
    ByteRange, Code, DataHead, Handle, Header, Hello, MAX_REPLY_BYTES, Open, Read, Reply, Request,
    RequestId, Target,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::Bench;

/// A client that does only what the test says, so that it can misbehave.
pub struct Wire {
    pub socket: TcpStream,
    input: BytesMut,
    /// In the order of arrival.
    pub data: Vec<u8>,
    /// Where each frame's bytes lie in their file.
    pub ranges: Vec<std::ops::Range<u64>>,
}

impl Wire {
    pub async fn silent(bench: &Bench) -> Self {
        let socket = TcpStream::connect(bench.node.address).await.unwrap();
        Self { socket, input: BytesMut::new(), data: Vec::new(), ranges: Vec::new() }
    }

    pub async fn greeted(bench: &Bench) -> Self {
        let mut wire = Self::silent(bench).await;
        assert!(matches!(wire.ask(Request::Hello(Hello::new("test"))).await, Reply::Welcome(_)));
        wire
    }

    pub async fn send(&mut self, request: Request) {
        let mut frame = BytesMut::new();
        request.encode(RequestId(1), &mut frame);
        self.socket.write_all(&frame).await.unwrap();
    }

    /// The next frame that is not data. `None` once the server has closed.
    pub async fn reply(&mut self) -> Option<Reply> {
        self.next_frame().await.map(|(kind, body)| Reply::decode(kind, body).unwrap())
    }

    /// `None` at the Done of a read.
    pub async fn next_placed(&mut self) -> Option<Placed> {
        match self.next_frame().await.unwrap() {
            (Placed::KIND, mut body) => Some(Placed::decode(&mut body).unwrap()),
            (kind, body) => {
                assert_eq!(Reply::decode(kind, body), Ok(Reply::Done));
                None
            }
        }
    }

    async fn next_frame(&mut self) -> Option<(u16, Bytes)> {
        loop {
            match Header::split_frame(&mut self.input, MAX_REPLY_BYTES).unwrap() {
                Some((header, mut body)) if header.kind == DataHead::KIND => {
                    let offset = DataHead::decode(&mut body).unwrap().offset;
                    self.ranges.push(offset..offset + body.len() as u64);
                    self.data.extend_from_slice(&body);
                }
                Some((header, body)) => return Some((header.kind, body)),
                None => _ = self.socket.read_buf(&mut self.input).await.ok().filter(|&n| n > 0)?,
            }
        }
    }

    pub async fn ask(&mut self, request: Request) -> Reply {
        self.send(request).await;
        self.reply().await.unwrap()
    }

    pub async fn open(&mut self, length: u64) -> Handle {
        match self.ask(open(length)).await {
            Reply::Opened(opened) => opened.handle,
            other => panic!("{other:?}"),
        }
    }
}

pub fn open(length: u64) -> Request {
    let target = Target { user: "ana".into(), path: format!("/{length}") };
    Request::Open(Open::new(target, 0))
}

pub fn read(handle: Handle, offset: u64, length: u64) -> Request {
    Request::Read(Read { handle, ranges: vec![ByteRange { offset, length }] })
}

pub fn code(reply: impl Into<Option<Reply>>) -> Code {
    match reply.into() {
        Some(Reply::Failure(failure)) => failure.code,
        other => panic!("{other:?} is no failure"),
    }
}
