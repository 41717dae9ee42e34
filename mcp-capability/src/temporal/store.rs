//! Where the workers keep what is too large for a history.

use std::{fmt, path::Path, sync::Arc};

use bytes::Bytes;
use futures_util::future::try_join_all;
use object_store::{ObjectStore, ObjectStoreExt, local::LocalFileSystem};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use temporalio_common::{
    data_converters::{
        DataConverter, DefaultFailureConverter, PayloadCodec, PayloadConversionError,
        PayloadConverter, SerializationContextData,
    },
    protos::temporal::api::common::v1::Payload,
};

use super::wire::ENCODING;
use crate::{BoxError, BoxFuture, ConfigError};

/// A turn can make 64 calls at once, and Temporal takes 4 MB in one message.
pub(super) const MAX_INLINE_BYTES: usize = 16 * 1024;
const REFERENCE_ENCODING: &[u8] = b"mcp-capability/reference";
const STORED_ENCODING: &str = "stored-encoding";

/// A directory or a bucket that all workers share. It holds the runs' conversations, and every
/// payload of more than 16 KiB. Clones are cheap.
///
/// Give its [`data_converter`](Self::data_converter) to each Temporal client. If you have a codec
/// of your own, call the store's [`PayloadCodec`] methods from it.
#[derive(Clone)]
pub struct PayloadStore(Arc<dyn ObjectStore>);

/// Only the backend's name, since its settings hold credentials.
impl fmt::Debug for PayloadStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PayloadStore({})", self.0)
    }
}

/// The SHA-256 of an object, which is its name too. Writing it twice therefore does no harm.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Key(String);

impl Key {
    fn of(bytes: &[u8]) -> Self {
        Self(hex::encode(Sha256::digest(bytes)))
    }

    /// The folders keep a directory from holding millions of files.
    fn path(&self) -> object_store::path::Path {
        [self.0.get(..2).unwrap_or_default(), &self.0].into_iter().collect()
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum StoreError {
    #[error("the payload store lacks {0}; all workers and clients must use the same store")]
    Missing(object_store::path::Path),
    #[error("{0} in the payload store is damaged")]
    Damaged(object_store::path::Path),
    #[error("the payload store failed: {0}")]
    Failed(object_store::Error),
}

impl PayloadStore {
    /// Uses any [`ObjectStore`], such as an S3 bucket.
    pub fn new(store: impl ObjectStore) -> Self {
        Self(Arc::new(store))
    }

    /// Uses a directory. If it is missing, it is created so that only this user can read it.
    pub fn directory(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let open = |path: &Path| -> Result<_, BoxError> {
            let mut builder = std::fs::DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.recursive(true).create(path)?;
            // A history may refer to an object as soon as it is written.
            Ok(LocalFileSystem::new_with_prefix(path)?.with_fsync(true))
        };
        let path = path.as_ref();
        let failed =
            |cause: BoxError| ConfigError::File { path: path.into(), cause: cause.to_string() };
        open(path).map(Self::new).map_err(failed)
    }

    /// Temporal's default converter, with large payloads sent to this store.
    pub fn data_converter(&self) -> DataConverter {
        DataConverter::new(
            PayloadConverter::default(),
            DefaultFailureConverter::default(),
            self.clone(),
        )
    }

    pub(super) async fn put(&self, bytes: Vec<u8>) -> Result<Key, StoreError> {
        let key = Key::of(&bytes);
        self.0.put(&key.path(), bytes.into()).await.map_err(StoreError::Failed)?;
        Ok(key)
    }

    pub(super) async fn get(&self, key: &Key) -> Result<Bytes, StoreError> {
        let path = key.path();
        match async { self.0.get(&path).await?.bytes().await }.await {
            Ok(bytes) if Key::of(&bytes) == *key => Ok(bytes),
            Ok(_) => Err(StoreError::Damaged(path)),
            Err(object_store::Error::NotFound { .. }) => Err(StoreError::Missing(path)),
            Err(error) => Err(StoreError::Failed(error)),
        }
    }

    async fn store_if_large(self, mut payload: Payload) -> Result<Payload, BoxError> {
        if payload.data.len() > MAX_INLINE_BYTES {
            payload.data = serde_json::to_vec(&self.put(payload.data).await?)?;
            let encoding = payload.metadata.insert(ENCODING.into(), REFERENCE_ENCODING.into());
            payload.metadata.insert(STORED_ENCODING.into(), encoding.unwrap_or_default());
        }
        Ok(payload)
    }

    async fn load_if_stored(self, mut payload: Payload) -> Result<Payload, BoxError> {
        if payload.metadata.get(ENCODING).is_some_and(|encoding| encoding == REFERENCE_ENCODING) {
            payload.data = self.get(&serde_json::from_slice(&payload.data)?).await?.into();
            let encoding = payload.metadata.remove(STORED_ENCODING);
            payload.metadata.insert(ENCODING.into(), encoding.unwrap_or_default());
        }
        Ok(payload)
    }
}

type Converted = BoxFuture<'static, Result<Vec<Payload>, PayloadConversionError>>;

impl PayloadCodec for PayloadStore {
    fn encode(&self, _: &SerializationContextData, payloads: Vec<Payload>) -> Converted {
        let all = try_join_all(payloads.into_iter().map(|it| self.clone().store_if_large(it)));
        Box::pin(async { all.await.map_err(PayloadConversionError::EncodingError) })
    }

    fn decode(&self, _: &SerializationContextData, payloads: Vec<Payload>) -> Converted {
        let all = try_join_all(payloads.into_iter().map(|it| self.clone().load_if_stored(it)));
        Box::pin(async { all.await.map_err(PayloadConversionError::EncodingError) })
    }
}
