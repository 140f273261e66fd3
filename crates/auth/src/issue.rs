//! Making tokens and keys. Entries are appended, so the file keeps its comments, owner and mode.

use std::io::Write;
use std::path::PathBuf;

use ring::rand::{SystemRandom, generate};
use ringcache_client::{TOKEN_PREFIX, read_secret_file};
use toml::Value;

use crate::audit::append_to;
use crate::credential_store::{CredentialStore, EVERYONE, TokenHash};

const MAX_USER_BYTES: usize = 256;

#[derive(clap::Args, Clone, Debug)]
#[non_exhaustive]
pub struct TokenArgs {
    /// Whose it is: the name that the origin knows
    #[arg(value_parser = one_user)]
    pub user: String,
    /// The servers' credentials file. It is made if it is missing
    #[arg(long, value_name = "FILE")]
    pub credentials: PathBuf,
    /// Let it purge, drain, watch, and see rules and table names
    #[arg(long)]
    pub admin: bool,
    /// Let it read as these users too, as a query engine does; '*' is anyone
    #[arg(long, value_name = "USER[,USER…]", value_delimiter = ',')]
    pub acts_for: Vec<String>,
    /// Let the user read this prefix of a directory or object-store origin. May be repeated
    #[arg(long, value_name = "PATH")]
    pub read: Vec<String>,
    /// Make an S3 access key instead
    #[arg(long, conflicts_with_all = ["admin", "acts_for"])]
    pub s3: bool,
}

impl TokenArgs {
    /// Adds the entry, and returns what its holder needs. A file with a mistake is left as it is.
    pub fn issue(&self) -> Result<String, String> {
        let (path, user) = (&self.credentials, Value::from(&*self.user));
        let (mut entries, secret) = if self.s3 {
            let (id, secret) = (format!("RC{}", random::<9>()?.to_uppercase()), random::<20>()?);
            (
                format!("[[s3_key]]\nuser = {user}\nid = \"{id}\"\nsecret = \"{secret}\"\n"),
                format!("AWS_ACCESS_KEY_ID={id}\nAWS_SECRET_ACCESS_KEY={secret}"),
            )
        } else {
            let token = format!("{TOKEN_PREFIX}{}.{}", self.user, random::<32>()?);
            let hash = hex::encode(TokenHash::of(token.as_bytes()).0);
            (format!("[[token]]\nuser = {user}\nsha256 = \"{hash}\"\n"), token)
        };
        if self.admin {
            entries += "admin = true\n";
        }
        if !self.acts_for.is_empty() {
            entries += &format!("acts_for = {}\n", Value::from(self.acts_for.clone()));
        }
        if !self.read.is_empty() {
            let read = Value::from(self.read.clone());
            entries += &format!("\n[[grant]]\nuser = {user}\nread = {read}\n");
        }

        let _lock = crate::file::lock(path)?;
        let before = if path.exists() { read_secret_file(path)? } else { String::new() };
        let entries = if before.is_empty() { entries } else { format!("\n{entries}") };
        CredentialStore::parse(path, &format!("{before}{entries}"))
            .map_err(|cause| format!("nothing was added: {cause}"))?;
        if std::fs::read(path).is_ok_and(|bytes| str::from_utf8(&bytes).is_err()) {
            return Err(format!("nothing was added: save {path:?} as UTF-8 first"));
        }
        let written = append_to(path).and_then(|mut file| {
            file.write_all(entries.as_bytes())?;
            file.sync_all()
        });
        written.map(|()| secret).map_err(|error| format!("cannot write {path:?}: {error}"))
    }
}

fn random<const BYTES: usize>() -> Result<String, String> {
    let bytes = generate::<[u8; BYTES]>(&SystemRandom::new());
    bytes.map(|bytes| hex::encode(bytes.expose())).map_err(|_| "no random bytes to be had".into())
}

fn one_user(name: &str) -> Result<String, String> {
    let is_plain = !name.contains(|it: char| it.is_whitespace() || it.is_control());
    if is_plain && name != EVERYONE && (1..=MAX_USER_BYTES).contains(&name.len()) {
        return Ok(name.into());
    }
    Err(format!("give one user's name, of up to {MAX_USER_BYTES} bytes and with no spaces"))
}
