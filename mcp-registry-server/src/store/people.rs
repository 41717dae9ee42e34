//! Accounts at the identity provider, and the person that each is in a project.

use mcp_core::{Secret, registry::Group};
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Row, any::AnyRow};

use super::{Cipher, EncryptionKey, Store, Write, damaged, from_json, now, to_json};
use crate::Error;

const PEOPLE: &str = "SELECT people.id AS person_id, project_id, credential, accounts.* \
    FROM people JOIN accounts ON accounts.id = account_id";

/// What the provider says about someone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Profile {
    pub subject: String,
    pub name: String,
    /// In lower case, and only if it is verified.
    pub email: Option<String>,
    /// The values of the groups claim.
    pub claims: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Account {
    pub id: String,
    pub issuer: String,
    pub profile: Profile,
    pub disabled: bool,
    pub refresh_token: Option<Secret>,
    pub signed_in_at: i64,
    pub valid_until: i64,
    pub check_at: i64,
}

pub(crate) struct StoredPerson {
    pub id: i64,
    pub project_id: String,
    pub credential: [u8; 32],
    pub account: Account,
}

fn sealing_id(account_id: &str) -> String {
    format!("account {account_id}")
}

impl Store {
    fn account_from(&self, row: &AnyRow) -> Result<Account, Error> {
        let id: String = row.try_get("id")?;
        let sealed: Option<Vec<u8>> = row.try_get("sealed_refresh_token")?;
        let token = sealed.and_then(|sealed| {
            String::from_utf8(self.cipher.open(&sealing_id(&id), &sealed)?).ok()
        });
        Ok(Account {
            issuer: row.try_get("issuer")?,
            profile: from_json("account", row.try_get::<String, _>("profile")?.as_bytes())?,
            disabled: row.try_get::<i64, _>("disabled")? != 0,
            refresh_token: token.map(Secret::from),
            signed_in_at: row.try_get("signed_in_at")?,
            valid_until: row.try_get("valid_until")?,
            check_at: row.try_get("check_at")?,
            id,
        })
    }

    async fn people_where<T>(
        &self,
        column: &'static str,
        value: T,
    ) -> Result<Vec<StoredPerson>, Error>
    where
        T: for<'a> sqlx::Encode<'a, sqlx::Any> + sqlx::Type<sqlx::Any> + Send,
    {
        let query =
            sqlx::query(AssertSqlSafe(format!("{PEOPLE} WHERE {column} = $1 ORDER BY people.id")));
        let person_from = |row: &AnyRow| {
            let credential: Vec<u8> = row.try_get("credential")?;
            Ok(StoredPerson {
                id: row.try_get("person_id")?,
                project_id: row.try_get("project_id")?,
                credential: credential.try_into().map_err(|_| damaged("person"))?,
                account: self.account_from(row)?,
            })
        };
        query.bind(value).fetch_all(&self.database.readers).await?.iter().map(person_from).collect()
    }

    pub(crate) async fn person(&self, id: i64) -> Result<Option<StoredPerson>, Error> {
        Ok(self.people_where("people.id", id).await?.pop())
    }

    pub(crate) async fn person_by_credential(
        &self,
        credential: &[u8],
    ) -> Result<Option<StoredPerson>, Error> {
        Ok(self.people_where("credential", credential.to_vec()).await?.pop())
    }

    pub(crate) async fn people(&self, project_id: &str) -> Result<Vec<StoredPerson>, Error> {
        self.people_where("project_id", project_id.to_owned()).await
    }

    pub(crate) async fn people_of_account(&self, id: &str) -> Result<Vec<StoredPerson>, Error> {
        self.people_where("account_id", id.to_owned()).await
    }

    pub(crate) async fn account(&self, id: &str) -> Result<Option<Account>, Error> {
        let query = sqlx::query("SELECT * FROM accounts WHERE id = $1").bind(id);
        let row = query.fetch_optional(&self.database.readers).await?;
        row.map(|row| self.account_from(&row)).transpose()
    }

    /// Every group with its project's id and name, the default project's first.
    pub(crate) async fn groups_of_all_projects(
        &self,
    ) -> Result<Vec<(String, String, Group)>, Error> {
        let query = sqlx::query_as(
            "SELECT project_id, name, record FROM access_groups JOIN projects ON projects.id = project_id \
             ORDER BY project_id <> $1, projects.sort_key",
        );
        let rows: Vec<(String, String, String)> =
            query.bind(&self.info.default_project_id).fetch_all(&self.database.readers).await?;
        let read = |(id, name, record): (_, _, String)| {
            Ok((id, name, from_json("group", record.as_bytes())?))
        };
        rows.into_iter().map(read).collect()
    }

    /// Takes accounts that are due for a check and still have a client or a browser signed in. No
    /// other replica gets them before `until`.
    pub(crate) async fn claim_due_accounts(
        &self,
        issuer: &str,
        until: i64,
        limit: i64,
    ) -> Result<Vec<Account>, Error> {
        let query = sqlx::query(
            "UPDATE accounts SET check_at = $3 WHERE check_at <= $2 AND id IN (\
             SELECT id FROM accounts WHERE issuer = $1 AND check_at <= $2 AND sealed_refresh_token IS NOT NULL \
             AND id IN (SELECT account_id FROM people WHERE \
             id IN (SELECT subject_id FROM authorizations WHERE expires_at > $2) OR \
             id IN (SELECT key_id FROM sign_ins WHERE expires_at > $2)) \
             ORDER BY check_at LIMIT $4) RETURNING *",
        );
        let query = query.bind(issuer).bind(now()).bind(until).bind(limit);
        query
            .fetch_all(&self.database.log_writer)
            .await?
            .iter()
            .map(|row| self.account_from(row))
            .collect()
    }
}

impl Write<'_> {
    /// Inserts it, or replaces the one with its id.
    pub(crate) async fn put_account(&mut self, account: &Account) -> Result<(), Error> {
        let seal = |token: &Secret| {
            self.store.cipher.seal(&sealing_id(&account.id), token.expose().as_bytes())
        };
        let sealed = account.refresh_token.as_ref().map(seal);
        sqlx::query(
            "INSERT INTO accounts (id, issuer, profile, disabled, sealed_refresh_token, signed_in_at, \
             valid_until, check_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (id) DO UPDATE SET \
             profile = $3, disabled = $4, sealed_refresh_token = $5, signed_in_at = $6, valid_until = $7, \
             check_at = $8",
        )
        .bind(&account.id)
        .bind(&account.issuer)
        .bind(to_json(&account.profile))
        .bind(i64::from(account.disabled))
        .bind(sealed)
        .bind(account.signed_in_at)
        .bind(account.valid_until)
        .bind(account.check_at)
        .execute(&mut *self.transaction)
        .await?;
        Ok(())
    }

    pub(crate) async fn insert_person(&mut self, person: &StoredPerson) -> Result<(), Error> {
        sqlx::query(
            "INSERT INTO people (id, account_id, project_id, credential) VALUES ($1, $2, $3, $4)",
        )
        .bind(person.id)
        .bind(&person.account.id)
        .bind(&person.project_id)
        .bind(&person.credential[..])
        .execute(&mut *self.transaction)
        .await?;
        Ok(())
    }

    /// Encrypts the refresh tokens with another key. One that cannot be decrypted stays as it is.
    pub(crate) async fn reseal_accounts(&mut self, key: &EncryptionKey) -> Result<(), Error> {
        let cipher = Cipher::new(key);
        let all =
            "SELECT id, sealed_refresh_token FROM accounts WHERE sealed_refresh_token IS NOT NULL";
        let rows: Vec<(String, Vec<u8>)> =
            sqlx::query_as(all).fetch_all(&mut *self.transaction).await?;
        for (id, sealed) in rows {
            let Some(token) = self.store.cipher.open(&sealing_id(&id), &sealed) else { continue };
            let query = sqlx::query("UPDATE accounts SET sealed_refresh_token = $2 WHERE id = $1")
                .bind(&id);
            query
                .bind(cipher.seal(&sealing_id(&id), &token))
                .execute(&mut *self.transaction)
                .await?;
        }
        Ok(())
    }
}
