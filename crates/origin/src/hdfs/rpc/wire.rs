//! Hadoop's RPC framing, version 9, with no I/O.
//!
//! ```text
//! connection = "hrpc", version, service class, auth protocol, [SASL], frame(header, context), call…
//! call       = frame(header, method, request), answered by frame(reply header, reply)
//! frame      = big-endian u32 length, then messages, each after its varint length
//! ```

use prost::Message;

use super::from_exception;
use crate::caller_context;
use crate::hdfs::retry::Failure;

pub(super) const CLIENT_PROTOCOL: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";
pub(super) const SIMPLE_PREAMBLE: &[u8] = b"hrpc\x09\x00\x00";
pub(super) const SASL_PREAMBLE: &[u8] = b"hrpc\x09\x00\xdf";
const CONTEXT_CALL_ID: i32 = -3;
const PROTOBUF_KIND: i32 = 2;
const STATUS_SUCCESS: i32 = 0;
const STATUS_FATAL: i32 = 2;

pub(super) type ClientId = [u8; 16];

/// A request that is safe to repeat.
pub(in crate::hdfs) trait Call: prost::Message {
    const PROTOCOL: &'static str = CLIENT_PROTOCOL;
    const METHOD: &'static str;
    type Reply: prost::Message + Default;
}

#[derive(Message)]
struct CallHeader {
    #[prost(int32, required, tag = "1")]
    kind: i32,
    #[prost(int32, required, tag = "2")]
    operation: i32,
    #[prost(sint32, required, tag = "3")]
    call_id: i32,
    #[prost(bytes, required, tag = "4")]
    client_id: Vec<u8>,
    #[prost(message, optional, tag = "7")]
    caller: Option<CallerContext>,
}

#[derive(Message)]
struct CallerContext {
    #[prost(string, required, tag = "1")]
    text: String,
}

#[derive(Message)]
struct Method {
    #[prost(string, required, tag = "1")]
    name: String,
    #[prost(string, required, tag = "2")]
    protocol: String,
    #[prost(uint64, required, tag = "3")]
    protocol_version: u64,
}

#[derive(Message)]
struct Context {
    #[prost(message, optional, tag = "2")]
    user: Option<User>,
    #[prost(string, required, tag = "3")]
    protocol: String,
}

#[derive(Message)]
struct User {
    #[prost(string, required, tag = "1")]
    effective: String,
}

#[derive(Message)]
struct ReplyHeader {
    #[prost(uint32, required, tag = "1")]
    call_id: u32,
    #[prost(int32, required, tag = "2")]
    status: i32,
    #[prost(string, optional, tag = "4")]
    exception: Option<String>,
    #[prost(string, optional, tag = "5")]
    message: Option<String>,
}

/// Names the user whom the calls are for, unless a token has.
pub(super) fn context(client: &ClientId, user: Option<&str>, protocol: &str) -> Vec<u8> {
    let user = user.map(|name| User { effective: name.into() });
    let context = Context { user, protocol: protocol.into() };
    frame(client, CONTEXT_CALL_ID, &context.encode_length_delimited_to_vec())
}

pub(super) fn request<C: Call>(client: &ClientId, call_id: i32, call: &C) -> Vec<u8> {
    let method =
        Method { name: C::METHOD.into(), protocol: C::PROTOCOL.into(), protocol_version: 1 };
    let body = [method.encode_length_delimited_to_vec(), call.encode_length_delimited_to_vec()];
    frame(client, call_id, &body.concat())
}

pub(super) fn frame(client: &ClientId, call_id: i32, body: &[u8]) -> Vec<u8> {
    let caller = caller_context::current().filter(|_| call_id >= 0);
    let caller = caller.map(|text| CallerContext { text: text.to_string() });
    let header = CallHeader {
        kind: PROTOBUF_KIND,
        operation: 0,
        call_id,
        client_id: client.to_vec(),
        caller,
    };
    let header = header.encode_length_delimited_to_vec();
    let length = (header.len() + body.len()) as u32;
    [&length.to_be_bytes()[..], &header, body].concat()
}

/// Decodes a frame without its length. After an outer error the connection is of no more use;
/// an inner one is the NameNode's answer to this call.
pub(super) fn reply<R: Message + Default>(
    call_id: i32,
    mut frame: &[u8],
) -> Result<Result<R, Failure>, Failure> {
    let malformed = |error| Failure::unavailable(format!("its reply is malformed: {error}"));
    let header = ReplyHeader::decode_length_delimited(&mut frame).map_err(malformed)?;
    let exception = || from_exception(header.exception(), header.message());
    match header.status {
        STATUS_FATAL => Err(exception()),
        _ if header.call_id != call_id as u32 => {
            Err(Failure::unavailable("it answered another call"))
        }
        STATUS_SUCCESS => Ok(Ok(R::decode_length_delimited(frame).map_err(malformed)?)),
        _ => Ok(Err(exception())),
    }
}
