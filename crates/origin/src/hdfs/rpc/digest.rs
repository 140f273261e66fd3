//! The client's side of SASL's DIGEST-MD5 (RFC 2831), with which Hadoop proves a token. No I/O.

use base64::prelude::{BASE64_STANDARD, Engine};
use cbc::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use des::TdesEde2;
use hmac::{Hmac, KeyInit, Mac};
use md5::{Digest, Md5};

use super::messages::{EncryptionKey, Token};
use crate::hdfs::retry::Failure;

/// The strongest first.
pub const LEVELS: [&str; 3] = [PRIVACY, "auth-int", AUTHENTICATION];
pub const PRIVACY: &str = "auth-conf";
const AUTHENTICATION: &str = "auth";
const CIPHER: &str = "3des";
const BLOCK_BYTES: usize = 8;
const MAC_BYTES: usize = 10;
/// A message type and a sequence number end each message.
const TRAILER_BYTES: usize = 6;

pub(crate) struct Login {
    user: String,
    password: String,
}

impl From<&Token> for Login {
    fn from(token: &Token) -> Self {
        let [user, password] =
            [&token.identifier, &token.password].map(|it| BASE64_STANDARD.encode(it));
        Self { user, password }
    }
}

impl From<&EncryptionKey> for Login {
    fn from(key: &EncryptionKey) -> Self {
        let [nonce, password] = [&key.nonce, &key.secret].map(|it| BASE64_STANDARD.encode(it));
        Self { user: format!("{} {} {nonce}", key.id.cast_signed(), key.pool), password }
    }
}

/// An exchange that awaits the server's proof.
pub(crate) struct Pending {
    secret: [u8; 16],
    pub level: &'static str,
    proof: String,
}

/// Answers the server's challenge, at the first of `levels` that it offers.
pub(crate) fn respond(
    Login { user, password }: &Login,
    uri: &str,
    levels: &[&'static str],
    challenge: &[u8],
) -> Result<(Vec<u8>, Pending), Failure> {
    let challenge = String::from_utf8_lossy(challenge);
    let offers = |name, wanted| {
        directive(&challenge, name)
            .is_some_and(|list| list.split(',').any(|it| it.trim() == wanted))
    };
    let is_usable = |&level: &&'static str| {
        offers("qop", level) && (level != PRIVACY || offers("cipher", CIPHER))
    };
    let (Some(level), Some(nonce)) =
        (levels.iter().copied().find(is_usable), directive(&challenge, "nonce"))
    else {
        let offered = directive(&challenge, "qop").unwrap_or_default();
        let cause =
            format!("it offers the protection {offered:?}, and the settings ask for {levels:?}");
        return Err(Failure::unavailable(cause));
    };
    let realm = directive(&challenge, "realm").unwrap_or_default();
    let own_nonce = super::secret::secret()?;

    let login = md5(&[format!("{user}:{realm}:{password}").as_bytes()]);
    let secret = md5(&[&login, format!(":{nonce}:{own_nonce}").as_bytes()]);
    let sign = |verb: &str| {
        let body = if level == AUTHENTICATION { "" } else { ":00000000000000000000000000000000" };
        let request = hex::encode(md5(&[format!("{verb}:{uri}{body}").as_bytes()]));
        let signed =
            format!("{}:{nonce}:00000001:{own_nonce}:{level}:{request}", hex::encode(secret));
        hex::encode(md5(&[signed.as_bytes()]))
    };
    let mut response = format!(
        "charset=utf-8,username=\"{user}\",realm=\"{realm}\",nonce=\"{nonce}\",nc=00000001,\
         cnonce=\"{own_nonce}\",digest-uri=\"{uri}\",qop={level},response={}",
        sign("AUTHENTICATE")
    );
    if level == PRIVACY {
        response += &format!(",cipher=\"{CIPHER}\"");
    }
    Ok((response.into(), Pending { secret, level, proof: sign("") }))
}

impl Pending {
    /// Gives what protects the messages from here on, if anything does.
    pub fn finish(self, proof: &[u8]) -> Result<Option<Layer>, Failure> {
        if directive(&String::from_utf8_lossy(proof), "rspauth") != Some(&self.proof) {
            return Err(Failure::unavailable("it does not know the block token's secret"));
        }
        let key = |source: &str, way: &str, purpose: &str| {
            let label = format!("Digest {source} to {way} {purpose} key magic constant");
            md5(&[&self.secret, label.as_bytes()])
        };
        let ways = ["client-to-server", "server-to-client"];
        let [own_key, peer_key] = ways.map(|way| key("session key", way, "signing"));
        let [own, peer] = ways.map(|way| key("H(A1)", way, "sealing"));
        let ciphers = (self.level == PRIVACY).then(|| (cipher(own), cipher(peer)));
        let layer = Layer { own_key, peer_key, ciphers, sent: 0, received: 0 };
        Ok((self.level != AUTHENTICATION).then_some(layer))
    }
}

pub(crate) struct Layer {
    own_key: [u8; 16],
    peer_key: [u8; 16],
    /// Each chain runs on from one message to the next.
    ciphers: Option<(cbc::Encryptor<TdesEde2>, cbc::Decryptor<TdesEde2>)>,
    sent: u32,
    received: u32,
}

impl Layer {
    pub fn wrap(&mut self, message: &[u8]) -> Vec<u8> {
        let signature = mac(&self.own_key, self.sent, message).finalize().into_bytes();
        let mut wrapped = message.to_vec();
        if self.ciphers.is_some() {
            let padding = BLOCK_BYTES - (message.len() + MAC_BYTES) % BLOCK_BYTES;
            wrapped.resize(message.len() + padding, padding as u8);
        }
        wrapped.extend(&signature[..MAC_BYTES]);
        if let Some((encryptor, _)) = &mut self.ciphers {
            let blocks = wrapped.as_chunks_mut::<BLOCK_BYTES>().0.iter_mut();
            blocks.for_each(|block| encryptor.encrypt_block(block.into()));
        }
        wrapped.extend([0, 1].into_iter().chain(self.sent.to_be_bytes()));
        self.sent += 1;
        wrapped
    }

    pub fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>, Failure> {
        let damaged = || Failure::unavailable("its reply fails its signature");
        let mut message = wrapped[..wrapped.len().saturating_sub(TRAILER_BYTES)].to_vec();
        if let Some((_, decryptor)) = &mut self.ciphers {
            let blocks = message.as_chunks_mut::<BLOCK_BYTES>().0.iter_mut();
            blocks.for_each(|block| decryptor.decrypt_block(block.into()));
        }
        let signature =
            message.split_off(message.len().checked_sub(MAC_BYTES).ok_or_else(damaged)?);
        let padding = message.last().filter(|_| self.ciphers.is_some()).map_or(0, |&it| it.into());
        message.truncate(message.len().saturating_sub(padding));
        let expected = mac(&self.peer_key, self.received, &message);
        expected.verify_truncated_left(&signature).map_err(|_| damaged())?;
        self.received += 1;
        Ok(message)
    }
}

/// The value of `name` in a list such as `a="x,y",b=z`.
fn directive<'a>(mut list: &'a str, name: &str) -> Option<&'a str> {
    loop {
        let (key, rest) = list.split_once('=')?;
        let value;
        (value, list) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => rest.split_once(',').unwrap_or((rest, "")),
        };
        if key.trim_matches([',', ' ']) == name {
            return Some(value);
        }
    }
}

fn md5(parts: &[&[u8]]) -> [u8; 16] {
    Md5::digest(parts.concat()).into()
}

fn mac(key: &[u8], sequence: u32, message: &[u8]) -> Hmac<Md5> {
    let mac = Hmac::<Md5>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(sequence.to_be_bytes()).chain_update(message)
}

/// A DES key has seven bits to a byte, above a parity bit that the cipher ignores.
fn cipher<C: KeyIvInit>(key: [u8; 16]) -> C {
    let bits = u128::from_be_bytes(key);
    let spread: [u8; 16] = std::array::from_fn(|at| (bits >> (120 - 7 * at)) as u8 & 0xfe);
    C::new_from_slices(&spread, &key[8..]).expect("two DES keys and one block")
}
