//! The listening side of TLS. A caller that speaks in the clear is told so in its own protocol.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use ringcache_protocol::{Code, Failure, Reply, RequestId};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{CipherSuite, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

/// The first byte of every TLS connection.
const HANDSHAKE: u8 = 0x16;
pub(crate) const HTTP_REFUSAL: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\r\nthis port speaks TLS: use https://\n";
/// Closing with input unread resets the connection, which can destroy the refusal.
const LINGER: Duration = Duration::from_millis(200);

/// A connection, encrypted or not. What is written must be flushed.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// What a caller in the clear is told on a port of the binary protocol.
pub(crate) fn rpc_refusal() -> BytesMut {
    let advice = "this port speaks TLS: give --tls-ca, or fs.ringcache.tls.ca.file";
    let mut refusal = BytesMut::new();
    // As the answer to the Hello, which is request 1 of the Rust client and of the jar.
    Reply::Failure(Failure::new(Code::Unauthenticated, advice)).encode(RequestId(1), &mut refusal);
    refusal
}

pub(crate) async fn accept(
    config: Arc<ServerConfig>,
    mut socket: TcpStream,
    refusal: &[u8],
) -> io::Result<Box<dyn Stream>> {
    let mut first = [0];
    if socket.peek(&mut first).await? == 0 || first[0] == HANDSHAKE {
        // Boxed, or every connection's task would keep room for a handshake.
        return Ok(Box::new(Box::pin(TlsAcceptor::from(config).accept(socket)).await?));
    }
    socket.write_all(refusal).await?;
    socket.shutdown().await?;
    let mut nowhere = tokio::io::sink();
    let _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut socket, &mut nowhere)).await;
    Err(io::Error::other("the caller does not speak TLS"))
}

/// The PEM parser's errors quote lines, which may be a key's, so they are not passed on.
pub(crate) fn configure(
    [chain_path, key_path]: &[PathBuf; 2],
    texts: &[String],
) -> Result<ServerConfig, String> {
    let chain = CertificateDer::pem_slice_iter(texts[0].as_bytes()).collect::<Result<Vec<_>, _>>();
    let chain = (chain.ok().filter(|chain| !chain.is_empty()))
        .ok_or(format!("--tls-cert {chain_path:?} holds no certificate in PEM form"))?;
    let key = PrivateKeyDer::from_pem_slice(texts[1].as_bytes()).map_err(|_| {
        format!("--tls-key {key_path:?} holds no private key in PEM form without a passphrase")
    })?;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds quickly")]
    let mut provider = rustls::crypto::ring::default_provider();
    // The cheapest for each byte, where the processor has AES instructions.
    provider.cipher_suites.sort_by_key(|it| it.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
    let builder = ServerConfig::builder_with_provider(Arc::new(provider));
    let config = (builder.with_safe_default_protocol_versions())
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let mut config = config.map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => {
            format!("{key_path:?} is not the key of the first certificate in {chain_path:?}")
        }
        _ => format!("cannot use the certificate {chain_path:?} and its key {key_path:?}: {error}"),
    })?;
    config.ignore_client_order = true;
    Ok(config)
}
