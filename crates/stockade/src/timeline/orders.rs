//! The queue of orders from overseers to the processes that run commands, and their replies.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::book::Book;
use crate::Error;
use crate::store::{self, json, select, text};

const ORDER_KEPT_MS: u64 = 60_000;

/// What an overseer wants of a session or a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Directive {
    Stop(String),
    Grant(Vec<String>),
}

impl Book {
    /// Gives the order's number.
    pub fn order(&self, owner: &str, order: &Directive) -> Result<i64, Error> {
        self.with(|db| {
            let now = store::now_ms();
            db.execute(
                "DELETE FROM orders WHERE created_ms < ?",
                [now.saturating_sub(ORDER_KEPT_MS) as i64],
            )?;
            let values = params![owner, now as i64, serde_json::to_string(order)?];
            db.execute("INSERT INTO orders VALUES (NULL, ?, ?, ?, NULL)", values)?;
            Ok(db.last_insert_rowid())
        })
    }

    pub fn orders(
        &self,
        owner: &str,
        after: i64,
        since_ms: u64,
    ) -> Result<Vec<(i64, Directive)>, Error> {
        let query = "SELECT body, number FROM orders WHERE number > ? AND owner = ? AND created_ms >= ? ORDER BY number";
        let values = params![after, owner, since_ms as i64];
        self.with(|db| select(db, query, values, |row| Ok((row.get(1)?, json(row)?))))
    }

    /// A failure's message, or an empty one.
    pub fn reply(&self, number: i64, outcome: &Result<(), Error>) -> Result<(), Error> {
        let reply = outcome.as_ref().err().map_or("", |error| &error.message);
        let query = "UPDATE orders SET reply = ? WHERE number = ? AND reply IS NULL";
        self.with(|db| Ok(db.execute(query, params![reply, number])?)).map(drop)
    }

    pub fn reply_to(&self, number: i64) -> Result<Option<String>, Error> {
        let query = "SELECT reply FROM orders WHERE number = ? AND reply IS NOT NULL";
        Ok(self.with(|db| select(db, query, [number], text))?.pop())
    }

    pub fn withdraw(&self, number: i64) -> Result<(), Error> {
        self.with(|db| Ok(db.execute("DELETE FROM orders WHERE number = ?", [number])?)).map(drop)
    }
}
