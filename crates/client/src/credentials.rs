//! What a client proves itself with, and what it trusts. Only paths are kept: the files are read
//! for each new connection, so they can be replaced at any time.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytes;
use nix::unistd::{User, geteuid};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

/// A token from `ringcache token` is this, its user's name, a dot and the secret.
#[doc(hidden)]
pub const TOKEN_PREFIX: &str = "ringcache.";
/// The account that the packages run a server as.
const SERVICE_USER: &str = "ringcache";
const MAX_SECRET_BYTES: usize = 1024;
const MAX_FILE_BYTES: u64 = 16 << 20;

/// Start from the default, which has none, and set fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Credentials {
    /// Holds the token to show to servers and tailers.
    pub token_file: Option<PathBuf>,
    /// Holds the CA certificates to trust, in PEM. With it, every TCP connection uses TLS.
    pub tls_ca: Option<PathBuf>,
    /// Holds `NAME:PASSWORD`, for ZooKeeper's digest scheme.
    pub zookeeper_secret_file: Option<PathBuf>,
    /// A name or user id. Without TLS, a port of this host is shown the token only if this user,
    /// the current one, `ringcache` or root holds it.
    pub server_user: Option<String>,
}

impl Credentials {
    /// The user whom the token was made for, if it says.
    pub fn user(&self) -> Option<String> {
        let token = self.token().ok()??;
        Some(token.strip_prefix(TOKEN_PREFIX)?.rsplit_once('.')?.0.into())
    }

    /// Fails, and says why, if any of the files cannot be used.
    pub fn check(&self) -> Result<(), String> {
        self.token()?;
        self.zookeeper_secret()?;
        self.tls_ca.as_deref().map(trusting).transpose().map(drop)
    }

    pub(crate) fn token(&self) -> Result<Option<String>, String> {
        self.token_file.as_deref().map(|path| only_line(path, "the token")).transpose()
    }

    pub(crate) fn trusts(&self, uid: u32) -> bool {
        let uid_of = |name: &str| {
            name.parse().ok().or_else(|| Some(User::from_name(name).ok()??.uid.as_raw()))
        };
        let mut names = self.server_user.as_deref().into_iter().chain([SERVICE_USER]);
        [0, geteuid().as_raw()].contains(&uid) || names.any(|name| uid_of(name) == Some(uid))
    }

    pub(crate) fn zookeeper_secret(&self) -> Result<Option<String>, String> {
        let Some(path) = &self.zookeeper_secret_file else { return Ok(None) };
        let secret = only_line(path, "NAME:PASSWORD")?;
        // ZooKeeper shows whatever precedes the colon in a node's ACL.
        match secret.split_once(':') {
            Some((name, password)) if !name.is_empty() && !password.is_empty() => Ok(Some(secret)),
            _ => Err(format!("{path:?} must hold NAME:PASSWORD, with a colon between them")),
        }
    }
}

fn only_line(path: &Path, wanted: &str) -> Result<String, String> {
    let text = read_secret_file(path)?;
    let lines = text.split(['\n', '\r']).map(str::trim);
    let mut lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    match (lines.next(), lines.next()) {
        (Some(line), None) if line.len() <= MAX_SECRET_BYTES => Ok(line.into()),
        _ => {
            Err(format!("{path:?} must hold {wanted}: one line of up to {MAX_SECRET_BYTES} bytes"))
        }
    }
}

/// The text of a file of secrets. An error never quotes it.
#[doc(hidden)]
pub fn read_secret_file(path: &Path) -> Result<String, String> {
    let read = |file: File| io::read_to_string(DecodeReaderBytes::new(file).take(MAX_FILE_BYTES));
    match File::open(path).and_then(read) {
        Ok(text) if text.len() as u64 == MAX_FILE_BYTES => Err(format!("{path:?} is over 16 MiB")),
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').into()),
        // Someone may have given the token in the place of its file.
        Err(_)
            if path.to_string_lossy().starts_with(TOKEN_PREFIX) && path.as_os_str().len() > 64 =>
        {
            Err("a token was given where its file was expected: save it, and name the file".into())
        }
        Err(error) => Err(format!("cannot read {path:?}: {error}")),
    }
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
