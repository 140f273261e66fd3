//! The calling side of TLS.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::CertificateError;
use rustls::pki_types::ServerName;
use socket2::Socket;
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::credentials::trusting;
use crate::error::NotConnected::{self, Unreachable, Untrusted};

/// By itself, rustls makes a system call or more for each record of 16 KiB.
const READ_BYTES: usize = 128 << 10;

pub(crate) type TlsStream = tokio_rustls::client::TlsStream<BufReader<TcpStream>>;

/// The certificate must be for the host in `address`, and signed by an authority in `ca`.
pub(crate) async fn connect(
    socket: Socket,
    address: &str,
    ca: &Path,
) -> Result<TlsStream, NotConnected> {
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
    let name = ServerName::try_from(host.to_owned())
        .map_err(|_| Untrusted(format!("no certificate can be for the name {host:?}")))?;
    let socket = TcpStream::from_std(socket.into())?;
    let connector = TlsConnector::from(Arc::new(trusting(ca).map_err(Untrusted)?));
    let stream = connector.connect(name, BufReader::with_capacity(READ_BYTES, socket)).await;
    stream.map_err(|error| explain(&error, ca))
}

fn explain(error: &io::Error, ca: &Path) -> NotConnected {
    use CertificateError::{BadSignature, Other, UnknownIssuer};
    Untrusted(match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature)) => {
            format!("its certificate is not signed by an authority in {ca:?}")
        }
        Some(rustls::Error::InvalidCertificate(Other(cause))) => format!(
            "its certificate cannot be a server's ({cause}): it needs a subjectAltName, and \
             basicConstraints=CA:FALSE"
        ),
        Some(rustls::Error::InvalidCertificate(cause)) => {
            format!("its certificate is refused: {cause}")
        }
        Some(rustls::Error::InvalidMessage(_)) => {
            "it does not speak TLS: give it --tls-cert, or leave out --tls-ca".into()
        }
        _ => return Unreachable(format!("the TLS handshake failed: {error}")),
    })
}
