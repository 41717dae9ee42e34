use mcp_core::registry::{InputLimits, McpServerSummary, NewMcpServer, ServerSettings};
use sqlx::{Row, any::AnyRow};

use super::{Store, Write, damaged, from_json, is_id, name_taken, sort_key, to_json};
use crate::{EncryptionKey, Error, Server, cipher::Cipher, service::Standing};

/// A query for whole servers, tools included.
macro_rules! select_servers {
    ($rest:literal) => {
        sqlx::query(concat!(
            "SELECT id, project_id, revision, connected, sealed, server_tools.* FROM servers \
             LEFT JOIN server_tools ON server_id = id ",
            $rest
        ))
    };
}

/// A query for the rows of a list.
macro_rules! select_summaries {
    ($rest:literal) => {
        sqlx::query(concat!(
            "SELECT id, connected, tool_count, sealed FROM servers WHERE project_id = $1 AND ",
            $rest
        ))
    };
}

/// Which servers of a project a list shows.
pub(crate) enum Selection<'a> {
    All,
    Named(&'a str),
    Containing(&'a str),
}

impl Store {
    pub(crate) async fn server(&self, project_id: &str, id: &str) -> Result<Option<Server>, Error> {
        if !is_id(id) {
            return Ok(None);
        }
        let query = select_servers!("WHERE id = $1").bind(id);
        let row = query.fetch_optional(&self.database.readers).await?;
        let server = row.map(|row| self.server_from(&row)).transpose()?;
        Ok(server.filter(|server| server.project_id == project_id))
    }

    pub(crate) async fn server_named(
        &self,
        project_id: &str,
        name: &str,
    ) -> Result<Option<Server>, Error> {
        let query = select_servers!("WHERE project_id = $1 AND sort_key = $2");
        let query = query.bind(project_id).bind(sort_key(name));
        let row = query.fetch_optional(&self.database.readers).await?;
        row.map(|row| self.server_from(&row)).transpose()
    }

    /// Ordered by name.
    pub(crate) async fn servers(&self, project_id: &str) -> Result<Vec<Server>, Error> {
        let query = select_servers!("WHERE project_id = $1 ORDER BY sort_key").bind(project_id);
        let rows = query.fetch_all(&self.database.readers).await?;
        rows.into_iter().map(|row| self.server_from(&row)).collect()
    }

    /// Ordered by name.
    pub(crate) async fn server_ids(&self, project_id: &str) -> Result<Vec<String>, Error> {
        let query = "SELECT id FROM servers WHERE project_id = $1 ORDER BY sort_key";
        Ok(sqlx::query_scalar(query).bind(project_id).fetch_all(&self.database.readers).await?)
    }

    /// Those whose merged names begin with one of `stems`, in a steady order.
    pub(crate) async fn server_ids_with_stems(
        &self,
        project_id: &str,
        stems: &[&str],
    ) -> Result<Vec<String>, Error> {
        // With no stem the list is `NULL` alone, which matches nothing.
        let list: String = (0..stems.len()).map(|index| format!(", ${}", index + 2)).collect();
        // `|| ''` keeps PostgreSQL off the project's index, which it picks until it has statistics.
        let query =
            format!("SELECT id FROM servers WHERE project_id || '' = $1 AND stem IN (NULL{list})");
        let query = sqlx::query_scalar(sqlx::AssertSqlSafe(query)).bind(project_id);
        let query = stems.iter().fold(query, |query, stem| query.bind(*stem));
        let mut ids: Vec<String> = query.fetch_all(&self.database.readers).await?;
        ids.sort();
        Ok(ids)
    }

    /// Some rows of the selection, ordered by name, and the number of all of its rows.
    pub(crate) async fn server_page(
        &self,
        project_id: &str,
        selection: Selection<'_>,
        offset: i64,
        limit: i64,
    ) -> Result<(Vec<McpServerSummary>, i64), Error> {
        let readers = &self.database.readers;
        let (rows, total) = match selection {
            Selection::All => {
                // The inner query skips rows in the index alone.
                let query = select_summaries!(
                    "sort_key >= (SELECT sort_key FROM servers WHERE project_id = $1 \
                     ORDER BY sort_key LIMIT 1 OFFSET $2) ORDER BY sort_key LIMIT $3"
                );
                let rows =
                    query.bind(project_id).bind(offset).bind(limit).fetch_all(readers).await?;
                (rows, self.server_count(project_id).await?)
            }
            Selection::Named(name) => {
                let query =
                    select_summaries!("sort_key = $2").bind(project_id).bind(sort_key(name));
                let rows = query.fetch_all(readers).await?;
                let total = rows.len() as i64;
                (if offset == 0 { rows } else { Vec::new() }, total)
            }
            Selection::Containing(text) => {
                let literal = text.to_lowercase().replace('!', "!!").replace('%', "!%");
                let pattern = format!("%{}%", literal.replace('_', "!_"));
                let query = select_summaries!(
                    "search_text LIKE $2 ESCAPE '!' ORDER BY sort_key LIMIT $4 OFFSET $3"
                );
                let query = query.bind(project_id).bind(&pattern).bind(offset).bind(limit);
                let rows = query.fetch_all(readers).await?;
                let count = sqlx::query_scalar(
                    "SELECT count(*) FROM servers \
                     WHERE project_id = $1 AND search_text LIKE $2 ESCAPE '!'",
                );
                // A page that is partly full is the last, which saves reading every row again.
                let total = match rows.len() as i64 {
                    found if found < limit && (found > 0 || offset == 0) => offset + found,
                    _ => count.bind(project_id).bind(&pattern).fetch_one(readers).await?,
                };
                (rows, total)
            }
        };
        Ok((rows.iter().map(|row| self.summary_from(row)).collect::<Result<_, _>>()?, total))
    }

    fn server_from(&self, row: &AnyRow) -> Result<Server, Error> {
        let id: String = row.try_get("id")?;
        let (settings, standing) = self.unseal(&id, row.try_get("sealed")?)?;
        let (tools, review) = super::server_tools::tools_from(row)?;
        Ok(Server {
            project_id: row.try_get("project_id")?,
            revision: row.try_get::<i64, _>("revision")?.cast_unsigned(),
            connected: row.try_get::<i64, _>("connected")? != 0,
            tools,
            review,
            id,
            settings,
            standing,
        })
    }

    fn summary_from(&self, row: &AnyRow) -> Result<McpServerSummary, Error> {
        let id: String = row.try_get("id")?;
        let (settings, standing) = self.unseal(&id, row.try_get("sealed")?)?;
        let mut summary = settings.to_summary(id);
        summary.connected = row.try_get::<i64, _>("connected")? != 0;
        summary.tool_count = row.try_get::<Option<i64>, _>("tool_count")?.map(i64::cast_unsigned);
        summary.trusted = Some(standing.is_trusted());
        Ok(summary)
    }

    fn seal(&self, server: &Server) -> Vec<u8> {
        let plain = to_json(&(server.settings.to_input(), &server.standing));
        self.cipher.seal(&server.id, plain.as_bytes())
    }

    fn unseal(&self, id: &str, sealed: &[u8]) -> Result<(ServerSettings, Standing), Error> {
        let (input, standing): (NewMcpServer, _) =
            from_json("server", &self.cipher.open(id, sealed)?)?;
        let settings = ServerSettings::new(input, &InputLimits::NONE);
        Ok((settings.map_err(|_| damaged("server"))?, standing))
    }
}

impl Write<'_> {
    pub(crate) async fn insert_server(&mut self, server: &Server) -> Result<(), Error> {
        self.add_to_server_count(&server.project_id, 1).await?;
        let query = "INSERT INTO servers (id, project_id, sort_key, search_text, revision, \
            connected, sealed, stem) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
        self.put_server(query, server).await
    }

    /// Writes all but the tools.
    pub(crate) async fn update_server(&mut self, server: &Server) -> Result<(), Error> {
        let query = "UPDATE servers SET sort_key = $3, search_text = $4, revision = $5, \
            connected = $6, sealed = $7, stem = $8 WHERE id = $1 AND project_id = $2";
        self.put_server(query, server).await
    }

    async fn put_server(&mut self, query: &'static str, server: &Server) -> Result<(), Error> {
        let ServerSettings { name, description, .. } = &server.settings;
        sqlx::query(query)
            .bind(&server.id)
            .bind(&server.project_id)
            .bind(sort_key(name))
            .bind(format!("{name}\n{}", description.as_deref().unwrap_or_default()).to_lowercase())
            .bind(server.revision.cast_signed())
            .bind(i64::from(server.connected))
            .bind(self.store.seal(server))
            .bind(server.stem())
            .execute(&mut *self.transaction)
            .await
            .map_err(name_taken("MCP server in this project"))?;
        Ok(())
    }

    pub(super) async fn set_tool_count(&mut self, id: &str, count: usize) -> Result<(), Error> {
        let query = sqlx::query("UPDATE servers SET tool_count = $2 WHERE id = $1");
        query.bind(id).bind(count as i64).execute(&mut *self.transaction).await?;
        Ok(())
    }

    /// Whether there was such a server.
    pub(crate) async fn delete_server(
        &mut self,
        project_id: &str,
        id: &str,
    ) -> Result<bool, Error> {
        if !is_id(id) {
            return Ok(false);
        }
        let query = sqlx::query("DELETE FROM servers WHERE id = $1 AND project_id = $2");
        let done = query.bind(id).bind(project_id).execute(&mut *self.transaction).await?;
        if done.rows_affected() == 0 {
            return Ok(false);
        }
        self.add_to_server_count(project_id, -1).await?;
        Ok(true)
    }

    /// Encrypts every server with another key.
    pub(crate) async fn reseal_servers(&mut self, key: &EncryptionKey) -> Result<(), Error> {
        let (cipher, mut after) = (Cipher::new(key), String::new());
        loop {
            let query = "SELECT id, sealed FROM servers WHERE id > $1 ORDER BY id LIMIT 100";
            let batch: Vec<(String, Vec<u8>)> =
                sqlx::query_as(query).bind(&after).fetch_all(&mut *self.transaction).await?;
            if batch.is_empty() {
                return Ok(());
            }
            for (id, sealed) in batch {
                let sealed = cipher.seal(&id, &self.store.cipher.open(&id, &sealed)?);
                let query = sqlx::query("UPDATE servers SET sealed = $2 WHERE id = $1");
                query.bind(&id).bind(sealed).execute(&mut *self.transaction).await?;
                after = id;
            }
        }
    }
}
