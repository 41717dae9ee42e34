//! What subjects have allowed MCP clients, and the tokens that those clients hold.

use std::collections::HashSet;

use sqlx::{Row, any::AnyRow};

use super::{Store, Write, now};
use crate::Error;

const MAX_PER_SUBJECT: i64 = 1000;
/// Earlier ones stay for requests that the client has under way.
const KEPT_ACCESS_TOKENS: i64 = 10;

pub(crate) struct StoredAuthorization {
    pub id: String,
    pub subject_id: i64,
    pub project_id: String,
    pub client_id: String,
    pub client_name: String,
    pub redirect_uri: String,
    /// The registry's address as the client knows it.
    pub issuer: String,
    /// `None` for the whole gateway.
    pub server: Option<String>,
    pub code_challenge: String,
    pub refresh_proof: Option<Vec<u8>>,
    /// How many access tokens it has been issued.
    pub generation: i64,
    pub created_at: i64,
    pub renewed_at: i64,
    pub expires_at: i64,
}

pub(crate) struct StoredAccessToken {
    pub authorization: StoredAuthorization,
    /// Its place among the authorization's access tokens, from 1.
    pub generation: i64,
    pub created_at: i64,
    pub expires_at: i64,
}

/// The tokens that replace a code, or the tokens before them.
pub(crate) struct Renewal {
    pub family_proof: [u8; 32],
    pub refresh_proof: [u8; 32],
    pub refresh_expires_at: i64,
    pub access_proof: [u8; 32],
    pub access_expires_at: i64,
}

impl StoredAuthorization {
    fn from_row(row: &AnyRow) -> Result<Self, Error> {
        Ok(Self {
            id: row.try_get("id")?,
            subject_id: row.try_get("subject_id")?,
            project_id: row.try_get("project_id")?,
            client_id: row.try_get("client_id")?,
            client_name: row.try_get("client_name")?,
            redirect_uri: row.try_get("redirect_uri")?,
            issuer: row.try_get("issuer")?,
            server: row.try_get("server")?,
            code_challenge: row.try_get("code_challenge")?,
            refresh_proof: row.try_get("refresh_proof")?,
            generation: row.try_get("generation")?,
            created_at: row.try_get("created_at")?,
            renewed_at: row.try_get("renewed_at")?,
            expires_at: row.try_get("expires_at")?,
        })
    }
}

impl Store {
    /// The one whose code, or whose family of refresh tokens, has this proof.
    pub(crate) async fn authorization(
        &self,
        proof: &[u8],
    ) -> Result<Option<StoredAuthorization>, Error> {
        let query = sqlx::query(
            "SELECT * FROM authorizations WHERE (code_proof = $1 OR family_proof = $1) \
             AND expires_at > $2",
        );
        let query = query.bind(proof).bind(now());
        let row = query.fetch_optional(&self.database.readers).await?;
        row.as_ref().map(StoredAuthorization::from_row).transpose()
    }

    /// Also one that has expired.
    pub(crate) async fn access_token(
        &self,
        proof: &[u8],
    ) -> Result<Option<StoredAccessToken>, Error> {
        let query = sqlx::query(
            "SELECT authorizations.*, token.generation AS token_generation, \
             token.created_at AS token_created_at, token.expires_at AS token_expires_at \
             FROM access_tokens token JOIN authorizations ON id = authorization_id WHERE proof = $1",
        );
        let Some(row) = query.bind(proof).fetch_optional(&self.database.readers).await? else {
            return Ok(None);
        };
        Ok(Some(StoredAccessToken {
            authorization: StoredAuthorization::from_row(&row)?,
            generation: row.try_get("token_generation")?,
            created_at: row.try_get("token_created_at")?,
            expires_at: row.try_get("token_expires_at")?,
        }))
    }

    /// Those whose code was redeemed, the most recently renewed first.
    pub(crate) async fn authorizations(
        &self,
        subject_id: i64,
    ) -> Result<Vec<StoredAuthorization>, Error> {
        let query = sqlx::query(
            "SELECT * FROM authorizations WHERE subject_id = $1 AND generation > 0 \
             AND expires_at > $2 ORDER BY renewed_at DESC, id",
        );
        let rows = query.bind(subject_id).bind(now()).fetch_all(&self.database.readers).await?;
        rows.iter().map(StoredAuthorization::from_row).collect()
    }

    pub(crate) async fn authorization_ids(&self) -> Result<HashSet<String>, Error> {
        let query = sqlx::query_scalar("SELECT id FROM authorizations WHERE expires_at > $1");
        Ok(HashSet::from_iter(query.bind(now()).fetch_all(&self.database.reports).await?))
    }

    /// `false` if it has been renewed or deleted since it was read. Of two replicas that are handed
    /// the same token, only one succeeds.
    pub(crate) async fn renew_authorization(
        &self,
        read: &StoredAuthorization,
        renewal: &Renewal,
    ) -> Result<bool, Error> {
        let mut transaction = self.database.log_writer.begin().await?;
        let update = sqlx::query(
            "UPDATE authorizations SET generation = generation + 1, family_proof = $3, \
             refresh_proof = $4, renewed_at = $5, expires_at = $6 WHERE id = $1 AND generation = $2",
        )
        .bind(&read.id)
        .bind(read.generation)
        .bind(&renewal.family_proof[..])
        .bind(&renewal.refresh_proof[..])
        .bind(now())
        .bind(renewal.refresh_expires_at);
        if update.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        sqlx::query("DELETE FROM access_tokens WHERE authorization_id = $1 AND generation <= $2")
            .bind(&read.id)
            .bind(read.generation + 1 - KEPT_ACCESS_TOKENS)
            .execute(&mut *transaction)
            .await?;
        sqlx::query(
            "INSERT INTO access_tokens (proof, authorization_id, generation, created_at, expires_at) \
             VALUES ($1, $2, $3, $4, $5)",
        )
        .bind(&renewal.access_proof[..])
        .bind(&read.id)
        .bind(read.generation + 1)
        .bind(now())
        .bind(renewal.access_expires_at)
        .execute(&mut *transaction)
        .await?;
        transaction.commit().await?;
        Ok(true)
    }
}

impl Write<'_> {
    /// Returns the ids of those that made room for it: the subject's expired and least used ones.
    pub(crate) async fn insert_authorization(
        &mut self,
        new: &StoredAuthorization,
        code_proof: &[u8],
    ) -> Result<Vec<String>, Error> {
        let prune = sqlx::query_scalar(
            "DELETE FROM authorizations WHERE subject_id = $1 AND (expires_at <= $2 OR id NOT IN (\
             SELECT id FROM authorizations WHERE subject_id = $1 AND expires_at > $2 \
             ORDER BY renewed_at DESC LIMIT $3)) RETURNING id",
        );
        let prune = prune.bind(new.subject_id).bind(now()).bind(MAX_PER_SUBJECT - 1);
        let pruned = prune.fetch_all(&mut *self.transaction).await?;
        sqlx::query(
            "INSERT INTO authorizations (id, subject_id, project_id, client_id, client_name, \
             redirect_uri, issuer, server, code_proof, code_challenge, generation, created_at, \
             renewed_at, expires_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, 0, $11, $11, $12)",
        )
        .bind(&new.id)
        .bind(new.subject_id)
        .bind(&new.project_id)
        .bind(&new.client_id)
        .bind(&new.client_name)
        .bind(&new.redirect_uri)
        .bind(&new.issuer)
        .bind(&new.server)
        .bind(code_proof)
        .bind(&new.code_challenge)
        .bind(new.created_at)
        .bind(new.expires_at)
        .execute(&mut *self.transaction)
        .await?;
        Ok(pruned)
    }

    /// Returns the client's name, unless the subject has no such authorization.
    pub(crate) async fn delete_authorization(
        &mut self,
        subject_id: i64,
        id: &str,
    ) -> Result<Option<String>, Error> {
        let query = sqlx::query_scalar(
            "DELETE FROM authorizations WHERE subject_id = $1 AND id = $2 RETURNING client_name",
        );
        Ok(query.bind(subject_id).bind(id).fetch_optional(&mut *self.transaction).await?)
    }

    pub(super) async fn delete_authorizations(&mut self, subject_id: i64) -> Result<(), Error> {
        let query = sqlx::query("DELETE FROM authorizations WHERE subject_id = $1");
        query.bind(subject_id).execute(&mut *self.transaction).await?;
        Ok(())
    }
}
