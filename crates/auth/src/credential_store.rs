//! What the credentials file says. Of a token it holds only a hash.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use hex::FromHex;

use crate::entry::{Entry, Kind, SyntaxError, entries};

/// Stands for every user, in `acts_for` and as a grant's `user`.
pub(crate) const EVERYONE: &str = "*";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct TokenHash(pub [u8; 32]);

impl TokenHash {
    /// Tokens are long and random, so a plain hash cannot be reversed, and the time that a lookup
    /// of it takes gives nothing away.
    pub fn of(token: &[u8]) -> Self {
        let digest = ring::digest::digest(&ring::digest::SHA256, token);
        Self(digest.as_ref().try_into().expect("a SHA-256 of 32 bytes"))
    }

    /// Enough to find the token's entry by.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..4])
    }
}

#[derive(Default, PartialEq, Eq)]
pub(crate) struct Role {
    pub user: String,
    pub admin: bool,
    pub acts_for: Vec<String>,
}

/// Not `Debug`, so that the secret cannot slip into a log.
#[derive(Clone)]
#[non_exhaustive]
pub struct S3Key {
    pub user: String,
    pub secret: String,
}

#[derive(Default)]
pub(crate) struct CredentialStore {
    pub tokens: HashMap<TokenHash, Arc<Role>>,
    /// By the name of a user of this host.
    pub locals: HashMap<String, Arc<Role>>,
    pub s3_keys: HashMap<String, S3Key>,
    pub grants: HashMap<String, Vec<String>>,
}

impl CredentialStore {
    pub fn parse(path: &Path, text: &str) -> Result<Self, String> {
        let mut credentials = Self::default();
        let added = entries(text).and_then(|all| all.iter().try_for_each(|it| credentials.add(it)));
        added.map(|()| credentials).map_err(|error| {
            let before = text.bytes().take(error.span().start);
            let line = before.filter(|byte| *byte == b'\n').count() + 1;
            format!("{path:?}, line {line}: {}", error.get_ref())
        })
    }

    pub fn summary(&self) -> String {
        let (tokens, keys, grantees) = (self.tokens.len(), self.s3_keys.len(), self.grants.len());
        format!("{tokens} tokens, {keys} S3 keys and grants to {grantees} users")
    }

    fn add(&mut self, entry: &Entry<'_>) -> Result<(), SyntaxError> {
        let user = entry.text("user")?;
        if user == EVERYONE && !matches!(entry.kind, Kind::Grant) {
            return Err(entry.error_at("user", "must be one user's name; see acts_for"));
        }
        let role = |user| {
            let (admin, acts_for) = (entry.flag("admin")?, entry.list("acts_for")?);
            Ok::<_, SyntaxError>(Arc::new(Role { user, admin, acts_for }))
        };
        let (key, is_repeated) = match entry.kind {
            Kind::Token => {
                let hash = <[u8; 32]>::from_hex(entry.text("sha256")?).map_err(|_| {
                    entry.error_at("sha256", "must be the token's hash: 64 hexadecimal digits")
                })?;
                ("sha256", self.tokens.insert(TokenHash(hash), role(user)?).is_some())
            }
            Kind::Local => ("user", self.locals.insert(user.clone(), role(user)?).is_some()),
            Kind::S3Key => {
                let key = S3Key { user, secret: entry.text("secret")? };
                ("id", self.s3_keys.insert(entry.text("id")?, key).is_some())
            }
            Kind::Grant => {
                let prefixes = entry.list("read")?;
                let is_sound = |prefix: &String| {
                    (prefix.starts_with('/') || prefix.contains(":/"))
                        && !prefix.split('/').any(|name| matches!(name, ".." | "*" | "**"))
                };
                if !prefixes.iter().all(is_sound) {
                    let form = "takes absolute paths and URIs, with no .. and no wildcard";
                    return Err(entry.error_at("read", form));
                }
                self.grants.entry(user).or_default().extend(prefixes);
                return Ok(());
            }
        };
        if is_repeated { Err(entry.error_at(key, "repeats an earlier entry's")) } else { Ok(()) }
    }
}
