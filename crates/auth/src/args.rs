use std::net::SocketAddr;
use std::path::PathBuf;

use ringcache_client::Credentials;

use crate::credential_store::CredentialStore;
use crate::reloaded::read_all;
use crate::tls;

/// What a process that listens demands of its callers.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct AccessArgs {
    /// Make callers prove who they are, by the tokens and keys in this file. `ringcache token`
    /// adds to it [default: this host's users are known by their ids]
    #[arg(long, value_name = "FILE")]
    pub credentials: Option<PathBuf>,
    /// Speak TLS on every TCP port, with this PEM certificate chain
    #[arg(long, value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// Append a JSON line for each open, denial and admin request
    #[arg(long, value_name = "FILE")]
    pub audit_log: Option<PathBuf>,
    /// With Kerberos and no --credentials, let root and this process's user act for anyone over TCP
    #[arg(long)]
    pub allow_unauthenticated: bool,
    /// With Kerberos and --credentials, let this host's users read as themselves with no token
    #[arg(long)]
    pub local_logins: bool,
}

/// What a process shows to the servers and tailers that it calls.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct CredentialArgs {
    /// A file with the token to show to servers and tailers
    #[arg(long, value_name = "FILE", env = "RINGCACHE_TOKEN_FILE")]
    pub token_file: Option<PathBuf>,
    /// Call servers and tailers over TLS, and trust the CA certificates in this PEM file
    #[arg(long, value_name = "FILE", env = "RINGCACHE_TLS_CA")]
    pub tls_ca: Option<PathBuf>,
    /// Show the token to a port of this host that this user holds [default: only to root,
    /// ringcache and the current user]
    #[arg(long, value_name = "NAME|UID", env = "RINGCACHE_SERVER_USER")]
    pub server_user: Option<String>,
    #[command(flatten)]
    pub zookeeper: ZookeeperArgs,
}

#[derive(clap::Args, Clone, Debug, Default)]
pub struct ZookeeperArgs {
    /// A file with NAME:PASSWORD. Only its holders can change what is written to ZooKeeper
    #[arg(long, value_name = "FILE", env = "RINGCACHE_ZK_SECRET_FILE")]
    pub zk_secret_file: Option<PathBuf>,
}

impl AccessArgs {
    /// Whether to listen here is safe with no further consent.
    pub fn protects(&self, address: SocketAddr) -> bool {
        let is_local = address.ip().to_canonical().is_loopback();
        if !is_local && self.credentials.is_some() && self.tls_cert.is_none() {
            tracing::warn!("{address} has no TLS, so tokens and data cross the network unhidden");
        }
        is_local || self.credentials.is_some()
    }

    /// For a tailer, whose admins see every user's paths.
    pub fn may_front_kerberos(&self, uri: &str) -> Result<(), String> {
        if self.credentials.is_some() || self.allow_unauthenticated {
            return Ok(());
        }
        Err(format!(
            "{uri} uses Kerberos, but here no caller would show a ticket or a token. Give \
             --credentials FILE (see `ringcache token`), or --allow-unauthenticated to go by the \
             user ids of this host"
        ))
    }

    /// What each configured file holds, or what is wrong with it.
    pub fn check(&self) -> Vec<Result<String, String>> {
        let credentials = self.credentials.clone().map(|path| {
            let credentials =
                CredentialStore::parse(&path, &read_all(std::array::from_ref(&path))?[0])?;
            Ok(format!("{path:?} has {}", credentials.summary()))
        });
        let certificate = self.tls_files().transpose().map(|files| {
            let files = files?;
            tls::configure(&files, &read_all(&files)?)?;
            Ok(format!("the certificate {:?} matches its key", files[0]))
        });
        credentials.into_iter().chain(certificate).collect()
    }

    pub(crate) fn tls_files(&self) -> Result<Option<[PathBuf; 2]>, String> {
        match (&self.tls_cert, &self.tls_key) {
            (Some(certificate), Some(key)) => Ok(Some([certificate.clone(), key.clone()])),
            (None, None) => Ok(None),
            _ => Err("give both --tls-cert and --tls-key; they may name the same file".into()),
        }
    }
}

impl CredentialArgs {
    pub fn credentials(&self) -> Credentials {
        let mut credentials = self.zookeeper.credentials();
        (credentials.token_file, credentials.tls_ca) =
            (self.token_file.clone(), self.tls_ca.clone());
        credentials.server_user = self.server_user.clone();
        credentials
    }
}

impl ZookeeperArgs {
    pub fn credentials(&self) -> Credentials {
        let mut credentials = Credentials::default();
        credentials.zookeeper_secret_file = self.zk_secret_file.clone();
        credentials
    }
}
