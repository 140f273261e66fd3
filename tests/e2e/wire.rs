//! A client that sends what only the jar does: one request at a time, as the test writes it.

use std::io::{Read as _, Write};
use std::net::TcpStream;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use ringcache_protocol::{
    ByteRange, DataHead, Failure, HEADER_BYTES, Header, Hello, MAX_REPLY_BYTES, Open, Opened, Read,
    Reply, Request, RequestId, Target,
};
use ringcache_testkit::Server;

pub struct Wire {
    socket: TcpStream,
    pub features: u64,
}

pub fn target(path: &str) -> Target {
    Target { user: "ann".into(), path: path.into() }
}

impl Wire {
    /// It shows no token.
    pub fn connect(server: &Server, features: u64) -> Result<Self, Failure> {
        let socket = TcpStream::connect(&server.address).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let mut wire = Self { socket, features };
        let welcome = wire.ask(Request::Hello(Hello { features, ..Hello::new("test") }))?;
        let Reply::Welcome(welcome) = welcome else { panic!("{welcome:?}") };
        Ok(Self { features: welcome.features, ..wire })
    }

    pub fn ask(&mut self, request: Request) -> Result<Reply, Failure> {
        self.exchange(request, |_, _| panic!("data that nobody asked for"))
    }

    pub fn open(&mut self, open: Open) -> Result<Opened, Failure> {
        match self.ask(Request::Open(open))? {
            Reply::Opened(opened) => Ok(opened),
            other => panic!("{other:?}"),
        }
    }

    pub fn read(&mut self, file: &Opened, offset: u64, length: u64) -> Vec<u8> {
        let mut bytes = vec![0; length as usize];
        let read = Read { handle: file.handle, ranges: vec![ByteRange { offset, length }] };
        let place = |at: u64, data: Bytes| {
            bytes[(at - offset) as usize..][..data.len()].copy_from_slice(&data);
        };
        self.exchange(Request::Read(read), place).unwrap();
        bytes
    }

    fn exchange(
        &mut self,
        request: Request,
        mut place: impl FnMut(u64, Bytes),
    ) -> Result<Reply, Failure> {
        let mut frame = BytesMut::new();
        request.encode(RequestId(1), &mut frame);
        self.socket.write_all(&frame).unwrap();
        loop {
            let mut header = [0; HEADER_BYTES];
            self.socket.read_exact(&mut header).unwrap();
            let header = Header::decode(&header, MAX_REPLY_BYTES).unwrap();
            let mut body = vec![0; header.body_bytes as usize];
            self.socket.read_exact(&mut body).unwrap();
            let mut body = Bytes::from(body);
            if header.kind != DataHead::KIND {
                return match Reply::decode(header.kind, body).unwrap() {
                    Reply::Failure(failure) => Err(failure),
                    reply => Ok(reply),
                };
            }
            place(DataHead::decode(&mut body).unwrap().offset, body);
        }
    }
}
