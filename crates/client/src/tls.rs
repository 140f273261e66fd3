//! The calling side of TLS.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CertificateError, ClientConfig, RootCertStore};
use socket2::Socket;
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::connection::NotConnected::{self, Unreachable, Untrusted};
use crate::read_secret_file;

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

pub(crate) fn trusting(ca: &Path) -> Result<ClientConfig, String> {
    let (text, mut roots) = (read_secret_file(ca)?, RootCertStore::empty());
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(text.as_bytes()).flatten());
    if roots.is_empty() {
        return Err(format!("{ca:?} holds no certificate in PEM form"));
    }
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds quickly")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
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
