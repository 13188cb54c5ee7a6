//! Makes, lists and revokes tokens.

use std::time::Duration;

use tidewell_core::*;
use tidewell_store::Token;

use super::Storage;
use crate::config::LONGEST_WAIT;
use crate::error::Result;

pub(crate) const TOKEN_PREFIX: &str = "tw_";
const MAX_NAME_BYTES: usize = 128;

impl Storage {
    /// Makes a token. This is the only time that it is seen.
    pub async fn create_token(&self, user: UserId, admin: bool, lifetime: Option<Duration>) -> Result<String> {
        let is_fit = |c: char| c.is_alphanumeric() || "@._-+".contains(c);
        if !(1..=MAX_NAME_BYTES).contains(&user.as_str().len()) || !user.as_str().chars().all(is_fit) {
            return Err(
                Rejection::Invalid("a user's name has 1 to 128 letters, digits and any of `@._-+`.".into()).into()
            );
        }
        let secret = [TOKEN_PREFIX, &hex::encode(rand::random::<[u8; 24]>())].concat();
        let created = Timestamp::now();
        let expires = lifetime.map(|lifetime| created + lifetime.min(LONGEST_WAIT));
        self.store
            .add_token(Token { digest: Digest::of(secret.as_bytes()), user, admin, created, expires, held: false })
            .await?;
        Ok(secret)
    }

    /// Oldest first.
    pub async fn tokens(&self) -> Result<Vec<Token>> {
        Ok(self.store.read(|store| store.tokens()).await?)
    }

    /// Lets tokens that came out of a backup work again.
    pub async fn resume_tokens(&self, tokens: &[Token]) -> Result<()> {
        Ok(self.store.set_tokens_held(tokens.into(), false).await?)
    }

    /// Every server refuses them from now on, and ends their streams.
    pub async fn revoke_tokens(&self, tokens: &[Token]) -> Result<()> {
        Ok(self.store.remove_tokens(tokens.iter().map(|token| token.digest.clone()).collect()).await?)
    }
}
