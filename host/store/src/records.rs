//! What is stored apart from sessions: tokens, plugins, and the directories that deleted sessions left.

use serde::{Deserialize, Serialize};
use tidewell_core::*;

use crate::sql::values;
use crate::tables::TOKENS;
use crate::writer::FOREIGN_POLL;
use crate::{Reader, Result, Signal, Store};

/// What is known of a token. The token itself is not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Token {
    /// Its SHA-256.
    pub digest: Digest,
    /// Whom it stands for.
    pub user: UserId,
    /// Whether it reaches every user's sessions, without limits.
    pub admin: bool,
    /// When it was made.
    pub created: Timestamp,
    /// When it stops working.
    pub expires: Option<Timestamp>,
    /// Whether it came out of a backup, and waits to be resumed. It may have been revoked since the backup.
    pub held: bool,
}

impl Token {
    /// Whether it works at this time.
    pub fn works_at(&self, time: Timestamp) -> bool {
        !self.held && self.expires.is_none_or(|expires| time < expires)
    }
}

impl Reader<'_> {
    /// The token that has this digest.
    pub fn token(&self, digest: &Digest) -> Result<Option<Token>> {
        self.database.one("SELECT body FROM tokens WHERE digest = ?1", values![digest.as_str()], |row| row.json(0))
    }

    /// All of them, oldest first.
    pub fn tokens(&self) -> Result<Vec<Token>> {
        let mut tokens: Vec<Token> = self.readable("SELECT body FROM tokens", &[])?;
        tokens.sort_by_key(|token| token.created);
        Ok(tokens)
    }

    /// What is known of each installed plugin.
    pub fn plugins<Record: serde::de::DeserializeOwned>(&self) -> Result<Vec<Record>> {
        self.readable("SELECT body FROM plugins ORDER BY name", &[])
    }

    /// The build of one of those.
    pub fn plugin(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.database.one("SELECT bytes FROM plugins WHERE name = ?1", values![name], |row| Ok(row.blob(0)?.into()))
    }

    /// Some of the deleted sessions whose directories a machine has yet to remove.
    pub fn leftovers(&self, machine: &MachineId) -> Result<Vec<SessionId>> {
        let sql = "SELECT id FROM leftovers WHERE machine = ?1 LIMIT 256";
        self.database.all(sql, values![machine.as_str()], |row| Ok(row.text(0)?.into()))
    }
}

impl Store {
    /// Keeps a token.
    pub async fn add_token(&self, token: Token) -> Result<()> {
        self.edit(None, move |database| database.append(TOKENS, values![token.digest.as_str(), &to_json(&token)])).await
    }

    /// Holds or resumes those of these tokens that are still stored.
    pub async fn set_tokens_held(&self, tokens: Vec<Token>, held: bool) -> Result<()> {
        let sql = "UPDATE tokens SET body = ?2 WHERE digest = ?1";
        self.edit(None, move |database| {
            let mut tokens = tokens.iter().map(|token| Token { held, ..token.clone() });
            tokens.try_for_each(|token| database.execute(sql, values![token.digest.as_str(), &to_json(&token)]))
        })
        .await
    }

    /// Forgets tokens. By the time that it returns, every other process has had time to hear of it.
    pub async fn remove_tokens(&self, digests: Vec<Digest>) -> Result<()> {
        let sql = "DELETE FROM tokens WHERE digest = ?1";
        self.edit(Some(Signal::Tokens), move |database| {
            digests.iter().try_for_each(|it| database.execute(sql, values![it.as_str()]))
        })
        .await?;
        tokio::time::sleep(FOREIGN_POLL * 3).await;
        Ok(())
    }

    /// Keeps a plugin's record and build, in place of any of the same name. None removes it.
    pub async fn set_plugin(&self, name: String, plugin: Option<(String, Vec<u8>)>) -> Result<()> {
        self.edit(Some(Signal::Plugins), move |database| match &plugin {
            None => database.execute("DELETE FROM plugins WHERE name = ?1", values![&name]),
            Some((record, build)) => database.execute(
                "INSERT INTO plugins (name, body, bytes) VALUES (?1, ?2, ?3) ON CONFLICT (name) DO UPDATE SET body = ?2, bytes = ?3",
                values![&name, record, &build[..]],
            ),
        })
        .await
    }

    /// Notes that this machine has removed these sessions' directories.
    pub async fn clear_leftovers(&self, sessions: Vec<SessionId>) -> Result<()> {
        let (sql, machine) = ("DELETE FROM leftovers WHERE machine = ?1 AND id = ?2", self.machine().clone());
        self.edit(None, move |database| {
            sessions.iter().try_for_each(|id| database.execute(sql, values![machine.as_str(), id.as_str()]))
        })
        .await
    }
}
