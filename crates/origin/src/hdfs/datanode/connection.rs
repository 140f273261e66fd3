//! A DataNode connection under the protection that its handshake agreed on.

use std::io;

use aes::cipher::{KeyIvInit, StreamCipher};
use aes::{Aes128, Aes192, Aes256};
use bytes::{Buf, Bytes};
use ctr::Ctr128BE;

use super::socket::{Link, Socket, ensure};
use crate::hdfs::rpc::digest::Layer;

/// A packet, which Hadoop limits to 16 MiB, with its signature.
const MAX_WRAPPED_BYTES: usize = 17 << 20;

pub(super) type Cipher = Box<dyn StreamCipher + Send>;

pub(super) enum Protection {
    None,
    Aes {
        sending: Cipher,
        receiving: Cipher,
    },
    /// SASL's own: each message is signed or encrypted, and comes after its length.
    Wrapped {
        layer: Box<Layer>,
        unwrapped: Bytes,
    },
}

pub(super) struct Connection {
    pub socket: Socket,
    pub protection: Protection,
}

pub(super) fn aes_ctr(key: &[u8], iv: &[u8]) -> io::Result<Cipher> {
    let cipher = match key.len() {
        16 => Ctr128BE::<Aes128>::new_from_slices(key, iv).map(|it| Box::new(it) as Cipher),
        24 => Ctr128BE::<Aes192>::new_from_slices(key, iv).map(|it| Box::new(it) as Cipher),
        _ => Ctr128BE::<Aes256>::new_from_slices(key, iv).map(|it| Box::new(it) as Cipher),
    };
    cipher.map_err(|_| io::Error::other("its AES key has no valid length"))
}

impl Link for Connection {
    async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut bytes = bytes.to_vec();
        match &mut self.protection {
            Protection::None => {}
            Protection::Aes { sending, .. } => sending.apply_keystream(&mut bytes),
            Protection::Wrapped { layer, .. } => {
                let wrapped = layer.wrap(&bytes);
                bytes = [&(wrapped.len() as u32).to_be_bytes()[..], &wrapped].concat();
            }
        }
        self.socket.send(&bytes).await
    }

    async fn receive(&mut self, mut into: &mut [u8]) -> io::Result<()> {
        let Self { socket, protection } = self;
        match protection {
            Protection::None => socket.receive(into).await?,
            Protection::Aes { receiving, .. } => {
                socket.receive(into).await?;
                receiving.apply_keystream(into);
            }
            Protection::Wrapped { layer, unwrapped } => {
                while !into.is_empty() {
                    if unwrapped.is_empty() {
                        *unwrapped = receive_wrapped(socket, layer).await?.into();
                    }
                    let part = into.split_off_mut(..unwrapped.len().min(into.len()));
                    unwrapped.copy_to_slice(part.expect("a part that fits"));
                }
            }
        }
        Ok(())
    }

    fn expect(&mut self, bytes: usize) {
        self.socket.expect(match &self.protection {
            Protection::Wrapped { unwrapped, .. } => bytes.saturating_sub(unwrapped.len()),
            _ => bytes,
        });
    }
}

async fn receive_wrapped(socket: &mut Socket, layer: &mut Layer) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    socket.receive(&mut length).await?;
    let length = u32::from_be_bytes(length) as usize;
    ensure(length <= MAX_WRAPPED_BYTES, "its message is too long")?;
    let mut wrapped = vec![0; length];
    socket.receive(&mut wrapped).await?;
    Ok(layer.unwrap(&wrapped)?)
}
