use std::collections::HashMap;

use sqlx::{AssertSqlSafe, Row, any::AnyRow};

use super::{
    EncryptionKey, Store, ToolsRow, Write, cipher::Cipher, filter::escaped, is_id, name_of,
    name_taken, sort_key,
};
use crate::Error;

pub(crate) struct ServerRow {
    pub id: String,
    pub project_id: String,
    pub name: String,
    pub revision: u64,
    pub connected: bool,
    pub tool_count: Option<u64>,
    /// What is kept encrypted. `None` if it cannot be decrypted.
    pub record: Option<Vec<u8>>,
    /// A list does not read them.
    pub tools: Option<ToolsRow>,
}

/// What a write sets: all but the tools.
pub(crate) struct ServerColumns<'a> {
    pub id: &'a str,
    pub project_id: &'a str,
    pub name: &'a str,
    pub description: Option<&'a str>,
    /// How the merged names of its tools begin. Its column is `stem`.
    pub merged_prefix: String,
    pub revision: u64,
    pub connected: bool,
    pub record: String,
}

/// Which servers of a project a list shows.
pub(crate) enum Selection<'a> {
    All,
    /// All, from the first whose name sorts after this one. It takes the place of an offset.
    After(&'a str),
    Named(&'a str),
    Containing(&'a str),
}

impl Store {
    pub(crate) async fn server(&self, id: &str) -> Result<Option<ServerRow>, Error> {
        if !is_id(id) {
            return Ok(None);
        }
        let query = sqlx::query(self.select_with_tools("id = $1")).bind(id);
        query
            .fetch_optional(&self.database.readers)
            .await?
            .map(|row| self.server_from(&row))
            .transpose()
    }

    /// Ordered by name.
    pub(crate) async fn servers(&self, project_id: &str) -> Result<Vec<ServerRow>, Error> {
        let query = sqlx::query(self.select_with_tools("project_id = $1 ORDER BY sort_key"));
        let rows = query.bind(project_id).fetch_all(&self.database.readers).await?;
        rows.into_iter().map(|row| self.server_from(&row)).collect()
    }

    pub(crate) async fn server_id(
        &self,
        project_id: &str,
        name: &str,
    ) -> Result<Option<String>, Error> {
        let query =
            sqlx::query_scalar("SELECT id FROM servers WHERE project_id = $1 AND sort_key = $2");
        Ok(query
            .bind(project_id)
            .bind(sort_key(name))
            .fetch_optional(&self.database.readers)
            .await?)
    }

    /// The name of each of the project's servers, by id.
    pub(crate) async fn server_names(
        &self,
        project_id: &str,
    ) -> Result<HashMap<String, String>, Error> {
        let query = sqlx::query_as("SELECT id, sort_key FROM servers WHERE project_id = $1");
        let rows = query.bind(project_id).fetch_all(&self.database.readers).await?;
        Ok(rows.into_iter().map(|(id, key): (String, Vec<u8>)| (id, name_of(&key))).collect())
    }

    /// The next servers of all projects by id, without their tools.
    pub(crate) async fn servers_after(
        &self,
        id: &str,
        limit: i64,
    ) -> Result<Vec<ServerRow>, Error> {
        let query = format!(
            "SELECT {} FROM servers WHERE id > $1 ORDER BY id LIMIT $2",
            self.server_columns()
        );
        let rows = sqlx::query(AssertSqlSafe(query))
            .bind(id)
            .bind(limit)
            .fetch_all(&self.database.reports)
            .await?;
        rows.iter().map(|row| self.server_from(row)).collect()
    }

    /// Those whose merged names begin with one of `prefixes`.
    pub(crate) async fn server_ids_with_prefixes(
        &self,
        project_id: &str,
        prefixes: &[String],
    ) -> Result<Vec<String>, Error> {
        // With no prefix the list is `NULL` alone, which matches nothing.
        let list: String = (0..prefixes.len()).map(|index| format!(", ${}", index + 2)).collect();
        // `|| ''` keeps PostgreSQL off the project's index, which it picks until it has statistics.
        let query =
            format!("SELECT id FROM servers WHERE project_id || '' = $1 AND stem IN (NULL{list})");
        let query = sqlx::query_scalar(AssertSqlSafe(query)).bind(project_id);
        let query = prefixes.iter().fold(query, |query, prefix| query.bind(prefix));
        Ok(query.fetch_all(&self.database.readers).await?)
    }

    /// Some rows of the selection, ordered by name, and the number of all of its rows.
    pub(crate) async fn server_page(
        &self,
        project_id: &str,
        selection: Selection<'_>,
        offset: i64,
        limit: i64,
    ) -> Result<(Vec<ServerRow>, i64), Error> {
        let (readers, reports) = (&self.database.readers, &self.database.reports);
        let select = |condition| {
            let columns = self.server_columns();
            let query =
                format!("SELECT {columns} FROM servers WHERE project_id = $1 AND {condition}");
            sqlx::query(AssertSqlSafe(query)).bind(project_id)
        };
        let (rows, total) = match selection {
            Selection::All => {
                // The inner query skips rows in the index alone.
                let query = select(
                    "sort_key >= (SELECT sort_key FROM servers WHERE project_id = $1 \
                     ORDER BY sort_key LIMIT 1 OFFSET $2) ORDER BY sort_key LIMIT $3",
                );
                let rows = query.bind(offset).bind(limit).fetch_all(readers).await?;
                (rows, self.server_count(project_id).await?)
            }
            Selection::After(name) => {
                let query = select("sort_key > $2 ORDER BY sort_key LIMIT $3");
                let rows = query.bind(sort_key(name)).bind(limit).fetch_all(readers).await?;
                (rows, self.server_count(project_id).await?)
            }
            Selection::Named(name) => {
                let rows = select("sort_key = $2").bind(sort_key(name)).fetch_all(readers).await?;
                let total = rows.len() as i64;
                (if offset == 0 { rows } else { Vec::new() }, total)
            }
            Selection::Containing(text) => {
                let pattern = format!("%{}%", escaped(&text.to_lowercase()));
                let query =
                    select("search_text LIKE $2 ESCAPE '!' ORDER BY sort_key LIMIT $4 OFFSET $3");
                let rows = query.bind(&pattern).bind(offset).bind(limit).fetch_all(reports).await?;
                let count = sqlx::query_scalar(
                    "SELECT count(*) FROM servers \
                     WHERE project_id = $1 AND search_text LIKE $2 ESCAPE '!'",
                );
                // A page that is partly full is the last, which saves reading every row again.
                let total = match rows.len() as i64 {
                    found if found < limit && (found > 0 || offset == 0) => offset + found,
                    _ => count.bind(project_id).bind(&pattern).fetch_one(reports).await?,
                };
                (rows, total)
            }
        };
        Ok((rows.iter().map(|row| self.server_from(row)).collect::<Result<_, _>>()?, total))
    }

    fn server_columns(&self) -> String {
        let sealed = self.database.binary_as_bytes("sealed");
        format!("id, project_id, sort_key, revision, connected, tool_count, {sealed}")
    }

    fn select_with_tools(&self, condition: &str) -> AssertSqlSafe<String> {
        let (columns, bytes) = (self.server_columns(), |it| self.database.text_as_bytes(it));
        let [definitions, approved, features] = ["definitions", "approved", "features"].map(bytes);
        AssertSqlSafe(format!(
            "SELECT {columns}, {definitions}, {approved}, {features}, tools_revision, discovered_at \
             FROM servers LEFT JOIN server_tools ON server_id = id WHERE {condition}"
        ))
    }

    fn server_from(&self, row: &AnyRow) -> Result<ServerRow, Error> {
        let id: String = row.try_get("id")?;
        Ok(ServerRow {
            project_id: row.try_get("project_id")?,
            name: name_of(row.try_get("sort_key")?),
            revision: row.try_get::<i64, _>("revision")?.cast_unsigned(),
            connected: row.try_get::<i64, _>("connected")? != 0,
            tool_count: row.try_get::<Option<i64>, _>("tool_count")?.map(i64::cast_unsigned),
            record: row.try_get("sealed").ok().and_then(|sealed| self.cipher.open(&id, sealed)),
            tools: ToolsRow::from_row(row),
            id,
        })
    }
}

impl Write<'_> {
    pub(crate) async fn insert_server(&mut self, server: ServerColumns<'_>) -> Result<(), Error> {
        self.add_to_server_count(server.project_id, 1).await?;
        let query = "INSERT INTO servers (id, project_id, sort_key, search_text, revision, \
            connected, sealed, stem) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
        self.put_server(query, server).await
    }

    pub(crate) async fn update_server(&mut self, server: ServerColumns<'_>) -> Result<(), Error> {
        let query = "UPDATE servers SET sort_key = $3, search_text = $4, revision = $5, \
            connected = $6, sealed = $7, stem = $8 WHERE id = $1 AND project_id = $2";
        self.put_server(query, server).await
    }

    async fn put_server(
        &mut self,
        query: &'static str,
        server: ServerColumns<'_>,
    ) -> Result<(), Error> {
        let search_text = format!("{}\n{}", server.name, server.description.unwrap_or_default());
        sqlx::query(query)
            .bind(server.id)
            .bind(server.project_id)
            .bind(sort_key(server.name))
            .bind(search_text.to_lowercase())
            .bind(server.revision.cast_signed())
            .bind(i64::from(server.connected))
            .bind(self.store.cipher.seal(server.id, server.record.as_bytes()))
            .bind(server.merged_prefix)
            .execute(&mut *self.transaction)
            .await
            .map_err(name_taken("MCP server in this project"))?;
        Ok(())
    }

    /// The server must exist.
    pub(crate) async fn delete_server(&mut self, project_id: &str, id: &str) -> Result<(), Error> {
        let query = sqlx::query("DELETE FROM servers WHERE id = $1").bind(id);
        query.execute(&mut *self.transaction).await?;
        self.add_to_server_count(project_id, -1).await
    }

    /// Encrypts every server with another key. One that cannot be decrypted stays as it is.
    pub(crate) async fn reseal_servers(&mut self, key: &EncryptionKey) -> Result<(), Error> {
        let (cipher, mut after) = (Cipher::new(key), String::new());
        loop {
            let batch = self.store.servers_after(&after, 100).await?;
            if batch.is_empty() {
                return Ok(());
            }
            for ServerRow { id, name, record, .. } in batch {
                if let Some(record) = record {
                    let query =
                        sqlx::query("UPDATE servers SET sealed = $2 WHERE id = $1").bind(&id);
                    query.bind(cipher.seal(&id, &record)).execute(&mut *self.transaction).await?;
                } else {
                    tracing::warn!(
                        server = id,
                        name,
                        "a server is damaged; delete it and add it again"
                    );
                }
                after = id;
            }
        }
    }
}
