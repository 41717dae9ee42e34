use std::{fmt, str::FromStr};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use chacha20poly1305::{
    XChaCha20Poly1305,
    aead::{Aead, KeyInit, Payload},
};
use hmac::{Hmac, Mac};
use mcp_core::Secret;
use sha2::Sha256;

use crate::OpenError;

const NONCE_BYTES: usize = 24;

/// The 32 bytes that server configurations are encrypted with. It parses from base64.
#[derive(Clone)]
pub struct EncryptionKey([u8; 32]);

impl EncryptionKey {
    /// A new random key.
    pub fn generate() -> Self {
        Self(random_bytes())
    }

    pub(crate) fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// The key as it is written in a file or the environment.
    pub fn to_base64(&self) -> Secret {
        BASE64_STANDARD.encode(self.0).into()
    }

    /// A key for one purpose, the same on every replica, that tells nothing about the others.
    pub(crate) fn derive(&self, purpose: &str) -> [u8; 32] {
        let mac = Hmac::<Sha256>::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        mac.chain_update(purpose).finalize().into_bytes().into()
    }

    /// What the database keeps in order to recognise its key.
    pub(crate) fn fingerprint(&self) -> [u8; 32] {
        self.derive("fingerprint")
    }
}

impl FromStr for EncryptionKey {
    type Err = OpenError;

    fn from_str(text: &str) -> Result<Self, OpenError> {
        let bytes = BASE64_STANDARD.decode(text.trim_start_matches('\u{feff}').trim()).ok();
        bytes.and_then(|bytes| bytes.try_into().ok()).map(Self).ok_or(OpenError::Setting(
            "an encryption key must be 32 bytes in base64; `openssl rand -base64 32` makes one",
        ))
    }
}

impl fmt::Debug for EncryptionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}

/// Encrypts records. Each is tied to its id, so that one row's bytes are useless in another.
pub(crate) struct Cipher(XChaCha20Poly1305);

impl Cipher {
    pub(crate) fn new(key: &EncryptionKey) -> Self {
        Self(XChaCha20Poly1305::new(&key.derive("records").into()))
    }

    pub(crate) fn seal(&self, id: &str, plain: &[u8]) -> Vec<u8> {
        let nonce: [u8; NONCE_BYTES] = random_bytes();
        let sealed = self.0.encrypt(&nonce.into(), Payload { msg: plain, aad: id.as_bytes() });
        [&nonce[..], &sealed.expect("a record is far below the cipher's size limit")].concat()
    }

    /// `None` if it was damaged, or sealed with another key or id.
    pub(crate) fn open(&self, id: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, msg) = sealed.split_first_chunk::<NONCE_BYTES>()?;
        self.0.decrypt(&(*nonce).into(), Payload { msg, aad: id.as_bytes() }).ok()
    }
}

/// The random part of a key, a ticket or a token.
pub(crate) fn random_text() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<33>())
}

pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
    bytes
}
