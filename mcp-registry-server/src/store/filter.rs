//! The conditions of a query on a log, of which most are usually left out.

use sqlx::{AssertSqlSafe, any::AnyRow};

use super::Store;
use crate::Error;

pub(super) enum Argument {
    Text(String),
    Number(i64),
}

impl From<&str> for Argument {
    /// PostgreSQL's text cannot hold a NUL, and the logs store this in its place.
    fn from(text: &str) -> Self {
        Self::Text(text.replace('\0', "\u{fffd}"))
    }
}

impl From<i64> for Argument {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

/// Part of a `WHERE` clause, with a `?` for each argument.
pub(super) struct Condition {
    sql: String,
    arguments: Vec<Argument>,
}

impl Condition {
    /// `test` is a column and an operator, such as `number <`.
    pub fn new(test: &'static str, value: impl Into<Argument>) -> Self {
        Self { sql: format!("{test} ?"), arguments: vec![value.into()] }
    }

    /// The column is exactly `name`. If that has a `*`, it is a pattern in which case does not count.
    pub fn named(column: &'static str, name: &str) -> Self {
        if !name.contains('*') {
            return Self { sql: format!("{column} = ?"), arguments: vec![name.into()] };
        }
        Self::like(column, &escaped(name).replace('*', "%"))
    }

    /// The column holds `part`, in any case.
    pub fn containing(column: &'static str, part: &str) -> Self {
        Self::like(column, &format!("%{}%", escaped(part)))
    }

    fn like(column: &'static str, pattern: &str) -> Self {
        let sql = format!("lower({column}) LIKE lower(?) ESCAPE '!'");
        Self { sql, arguments: vec![pattern.into()] }
    }

    /// The row has one of `ids`, or had this name at the time.
    pub fn is<Id: Into<Argument>>(
        (id_test, ids): (&'static str, impl IntoIterator<Item = Id>),
        (name_column, name): (&'static str, &str),
    ) -> Self {
        let by_id = ids.into_iter().map(|id| Self::new(id_test, id));
        by_id.fold(Self::named(name_column, name), Self::or)
    }

    pub fn and(self, other: Self) -> Self {
        self.join("AND", other)
    }

    pub fn or(self, other: Self) -> Self {
        self.join("OR", other)
    }

    /// With each of `others` that is there.
    pub fn and_all(self, others: impl IntoIterator<Item = Option<Self>>) -> Self {
        others.into_iter().flatten().fold(self, Self::and)
    }

    fn join(mut self, word: &str, other: Self) -> Self {
        self.arguments.extend(other.arguments);
        Self { sql: format!("({} {word} {})", self.sql, other.sql), ..self }
    }
}

/// Text that stands for itself in a `LIKE` with `ESCAPE '!'`.
pub(super) fn escaped(text: &str) -> String {
    text.replace('!', "!!").replace('%', "!%").replace('_', "!_")
}

/// Which of a log's numbered rows to read.
#[derive(Clone, Copy)]
pub(crate) struct Page {
    pub before: Option<u64>,
    /// With it, the oldest rows come first.
    pub after: Option<u64>,
    pub limit: i64,
}

impl Store {
    /// Runs `select`, which ends where the `WHERE` begins, and then `rest`.
    pub(super) async fn rows_where(
        &self,
        select: &str,
        condition: Condition,
        rest: &str,
    ) -> Result<Vec<AnyRow>, Error> {
        let sql = self.database.with_parameters(format!("{select} WHERE {} {rest}", condition.sql));
        let mut query = sqlx::query(AssertSqlSafe(sql));
        for argument in condition.arguments {
            query = match argument {
                Argument::Text(text) => query.bind(text),
                Argument::Number(number) => query.bind(number),
            };
        }
        Ok(query.fetch_all(&self.database.reports).await?)
    }

    /// One page of a log, and the number from which the next goes on, if there is one.
    pub(super) async fn log_page(
        &self,
        table: &'static str,
        condition: Condition,
        Page { before, after, limit }: Page,
    ) -> Result<(Vec<AnyRow>, Option<u64>), Error> {
        let bound = |test, number: u64| Condition::new(test, number.try_into().unwrap_or(i64::MAX));
        let bounds =
            [before.map(|it| bound("number <", it)), after.map(|it| bound("number >", it))];
        let order = if after.is_some() { "ASC" } else { "DESC" };
        let rest = format!("ORDER BY number {order} LIMIT {}", limit + 1);
        let select = format!("SELECT * FROM {table}");
        let mut rows = self.rows_where(&select, condition.and_all(bounds), &rest).await?;
        let has_more = rows.drain(rows.len().min(limit as usize)..).next().is_some();
        let next = rows.last().filter(|_| has_more).map(|row| sqlx::Row::try_get(row, "number"));
        Ok((rows, next.transpose()?.map(i64::cast_unsigned)))
    }
}
