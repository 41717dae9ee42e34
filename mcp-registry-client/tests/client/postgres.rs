//! A schema of a test's own, on the PostgreSQL server that the environment names.

use std::io::Write;

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

const VARIABLE: &str = "MCP_REGISTRY_TEST_POSTGRES_URL";

/// It is removed afterwards.
pub struct Schema {
    pub url: String,
    name: String,
    admin_url: String,
}

impl Schema {
    /// `None` if no server is named.
    pub fn create() -> Option<Self> {
        let Ok(admin_url) = std::env::var(VARIABLE) else {
            // Unlike `eprintln!`, this is not captured by the test harness.
            let test = std::thread::current().name().unwrap_or_default().to_owned();
            let notice = format!("skipped {test}: {VARIABLE} is not set\n");
            std::io::stderr().write_all(notice.as_bytes()).unwrap();
            return None;
        };
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos();
        let name = format!("test_{}_{now}", std::process::id());
        execute(&admin_url, format!("CREATE SCHEMA {name}")).unwrap();
        let mut url = reqwest::Url::parse(&admin_url).unwrap();
        url.query_pairs_mut().append_pair("options", &format!("-csearch_path={name}"));
        Some(Self { url: url.into(), name, admin_url })
    }
}

impl Drop for Schema {
    fn drop(&mut self) {
        let sql = format!("SET lock_timeout = '2s'; DROP SCHEMA {} CASCADE", self.name);
        // A schema that is left behind must not hide the test's own verdict.
        let _ = execute(&self.admin_url, sql);
    }
}

fn execute(url: &str, sql: String) -> sqlx::Result<()> {
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut connection = PgConnection::connect(url).await?;
        connection.execute(sqlx::raw_sql(AssertSqlSafe(sql))).await?;
        connection.close().await
    })
}
