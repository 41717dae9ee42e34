//! Embeddings from an endpoint with OpenAI's API.

use std::{
    fmt,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use reqwest::{Client, Url, header::HeaderMap, redirect::Policy};
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, timeout};

use super::{
    Document, Query,
    document::{Vector, text_to_embed},
    index::dot,
};
use crate::{Headers, HttpUrl, InvalidValue, Secret, text::error_chain};

/// The most that Hugging Face's server takes in one request.
const BATCH: usize = 32;
const BATCH_TIMEOUT: Duration = Duration::from_secs(60);
const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a search waits for tools that have yet to be embedded. The work goes on without it.
const WAIT_FOR_TOOLS: Duration = Duration::from_secs(15);
/// How long searches go by words alone after the endpoint has kept one waiting.
const PAUSE_AFTER_TIMEOUT: Duration = Duration::from_secs(30);
/// Vectors kept for definitions that come again, as when a server is listed anew.
const CACHED_VECTORS: usize = 50_000;
const MAX_REPLY_BYTES: usize = 16 << 20;

/// Lets a search rank by meaning as well as by words. Clones share their connections and vectors.
///
/// ```no_run
/// # use mcp_core::search::{Embedder, Index};
/// # async fn find(index: &Index<String>) -> Result<(), mcp_core::InvalidValue> {
/// let embedder = Embedder::new("http://localhost:11434/v1", "all-minilm", None)?;
/// let query = embedder.query("is it raining?", index.unembedded()).await;
/// let found = index.search(&query, 5, |_| true);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Embedder(Arc<Shared>);

struct Shared {
    base: HttpUrl,
    url: Url,
    headers: HeaderMap,
    model: String,
    client: OnceLock<Client>,
    /// By the hash of their text.
    vectors: Cache<[u8; 32], Vector>,
    /// Held while a batch is under way, so that no two tasks embed the same definition.
    turn: tokio::sync::Mutex<()>,
    paused_until: Mutex<Option<Instant>>,
}

/// Why an endpoint gave no embeddings. It never quotes the endpoint, which might echo its key.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EmbeddingError {
    /// No whole answer came.
    #[error("no answer from the embeddings endpoint")]
    Connection(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// It answered with this HTTP error.
    #[error("the embeddings endpoint answered HTTP {0}")]
    Status(u16),
    /// Its answer is not one vector for each text.
    #[error("the embeddings endpoint's answer cannot be read")]
    Malformed,
}

fn lost(error: reqwest::Error) -> EmbeddingError {
    EmbeddingError::Connection(error.without_url().into())
}

impl Embedder {
    /// The model `model` at a base URL such as `https://api.openai.com/v1`. Nothing is sent yet.
    pub fn new(base_url: &str, model: &str, api_key: Option<Secret>) -> Result<Self, InvalidValue> {
        let base: HttpUrl = base_url.parse()?;
        let mut url = base.expose_url().clone();
        let path = url.path().trim_end_matches('/').trim_end_matches("/embeddings");
        url.set_path(&format!("{path}/embeddings"));
        let mut headers = Headers::new();
        if let Some(key) = api_key {
            headers.insert("authorization", format!("Bearer {}", key.expose().trim()))?;
        }
        Ok(Self(Arc::new(Shared {
            base,
            url,
            headers: headers.to_header_map(),
            model: model.into(),
            client: OnceLock::new(),
            vectors: Cache::new(CACHED_VECTORS),
            turn: tokio::sync::Mutex::new(()),
            paused_until: Mutex::new(None),
        })))
    }

    /// A query that also ranks by meaning, once it has embedded an index's
    /// [`unembedded`](super::Index::unembedded) tools.
    ///
    /// If the endpoint fails, this logs a warning and the query goes by words alone.
    pub async fn query(&self, text: &str, unembedded: Vec<Document>) -> Query {
        let by_words = Query::new(text);
        let text = text_to_embed(text);
        let is_paused = self.0.paused_until.lock().is_some_and(|until| Instant::now() < until);
        if text.is_empty() || is_paused {
            return by_words;
        }
        let started = Instant::now();
        let vector = match self.request(&[text], QUERY_TIMEOUT).await {
            Ok(mut vectors) => vectors.pop(),
            Err(error) => {
                if started.elapsed() >= QUERY_TIMEOUT {
                    *self.0.paused_until.lock() = Some(Instant::now() + PAUSE_AFTER_TIMEOUT);
                }
                self.warn(&error);
                return by_words;
            }
        };
        if !unembedded.is_empty() {
            let embedder = self.clone();
            // After a failure, the next search tries again.
            let embedding = tokio::spawn(async move {
                embedder.embed(&unembedded).await.unwrap_or_else(|error| embedder.warn(&error));
            });
            _ = timeout(WAIT_FOR_TOOLS, embedding).await;
        }
        Query { vector, ..by_words }
    }

    /// Embeds those of `documents` whose text it has not embedded before.
    pub async fn embed(&self, documents: &[Document]) -> Result<(), EmbeddingError> {
        for batch in documents.chunks(BATCH) {
            let _turn = self.0.turn.lock().await;
            let mut texts: Vec<_> =
                batch.iter().filter(|it| !self.recall(it)).map(|it| &*it.0.embedded_text).collect();
            texts.sort_unstable();
            texts.dedup();
            for (text, vector) in texts.iter().zip(self.request_each(&texts).await?) {
                for document in batch.iter().filter(|it| *it.0.embedded_text == **text) {
                    document.0.vector.get_or_init(|| vector.clone());
                }
                if !vector.is_empty() {
                    self.0.vectors.insert(Sha256::digest(text).into(), vector);
                }
            }
        }
        Ok(())
    }

    /// Whether the document has its vector, now that the cache has been asked.
    fn recall(&self, document: &Document) -> bool {
        let key = || <[u8; 32]>::from(Sha256::digest(&*document.0.embedded_text));
        let vector = document.0.vector.get().cloned().or_else(|| self.0.vectors.get(&key()));
        vector.map(|vector| document.0.vector.get_or_init(|| vector)).is_some()
    }

    /// If a batch is refused, its texts go one by one, so that one bad text does not stop the rest.
    async fn request_each(&self, texts: &[&str]) -> Result<Vec<Vector>, EmbeddingError> {
        let is_refusal = |error: &_| matches!(error, EmbeddingError::Status(400 | 413 | 422 | 500));
        match self.request(texts, BATCH_TIMEOUT).await {
            Err(error) if is_refusal(&error) => {}
            outcome => return outcome,
        }
        // If it refuses even this, the texts are not at fault.
        self.request(&["tool"], BATCH_TIMEOUT).await?;
        let mut vectors = Vec::new();
        for text in texts {
            match self.request(&[text], BATCH_TIMEOUT).await {
                Err(error) if is_refusal(&error) => vectors.push(Vector::default()),
                outcome => vectors.extend(outcome?),
            }
        }
        Ok(vectors)
    }

    async fn request(
        &self,
        texts: &[&str],
        limit: Duration,
    ) -> Result<Vec<Vector>, EmbeddingError> {
        #[derive(Deserialize)]
        struct Reply {
            data: Vec<Embedding>,
        }
        #[derive(Deserialize)]
        struct Embedding {
            index: Option<usize>,
            embedding: Vec<f32>,
        }
        if texts.is_empty() {
            return Ok(Vec::new());
        }
        let post = self.client()?.post(self.0.url.clone()).headers(self.0.headers.clone());
        let post = post.timeout(limit).json(&json!({"model": self.0.model, "input": texts}));
        let mut response = post.send().await.map_err(lost)?;
        if !response.status().is_success() {
            return Err(EmbeddingError::Status(response.status().as_u16()));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                return Err(EmbeddingError::Malformed);
            }
        }
        let reply =
            serde_json::from_slice(&body).ok().filter(|it: &Reply| it.data.len() == texts.len());
        let mut embeddings = reply.ok_or(EmbeddingError::Malformed)?.data;
        embeddings.sort_by_key(|it| it.index);
        embeddings
            .iter()
            .map(|it| normalized(&it.embedding).ok_or(EmbeddingError::Malformed))
            .collect()
    }

    fn client(&self) -> Result<&Client, EmbeddingError> {
        if let Some(client) = self.0.client.get() {
            return Ok(client);
        }
        let mut builder = Client::builder().redirect(Policy::none());
        if self.0.base.is_loopback() {
            builder = builder.no_proxy();
        }
        let client = builder.build().map_err(lost)?;
        Ok(self.0.client.get_or_init(|| client))
    }

    fn warn(&self, error: &EmbeddingError) {
        let host = self.0.base.host();
        tracing::warn!(host, "tools are ranked by words alone: {}", error_chain(error));
    }
}

fn normalized(vector: &[f32]) -> Option<Vector> {
    let length = dot(vector, vector).sqrt();
    length.is_finite().then(|| vector.iter().map(|it| it / length.max(f32::MIN_POSITIVE)).collect())
}

impl fmt::Debug for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embedder")
            .field("url", &self.0.base)
            .field("model", &self.0.model)
            .finish_non_exhaustive()
    }
}
