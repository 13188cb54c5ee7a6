use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;
use tidewell_core::{Digest, Timestamp};
use tidewell_runtime::{Storage, Token};

use crate::args::Global;
use crate::serve::DEFAULT_ADDRESS;
use crate::terminal::{note, print, print_json};
use crate::{Exit, Usage};

/// A token's id is this much of its digest.
const ID_CHARS: usize = 12;
const LONGEST_LIFETIME: Duration = Duration::from_hours(24 * 366 * 5);

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make a token, and print it this once
    Create {
        /// Whom it is for. A user can have several
        #[arg(long, value_name = "NAME")]
        user: String,
        /// Let it reach every user's sessions, without limits
        #[arg(long)]
        admin: bool,
        /// How long it works, such as 90d [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = lifetime)]
        expires_in: Option<Duration>,
    },
    /// List the tokens' ids and users
    List {
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Make a token useless at once, and end its streams
    Revoke(Choice),
    /// Let a token work again after a restore
    Resume(Choice),
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Choice {
    /// Its id, from `token list`, or the token itself
    token: Option<String>,
    /// All of this user's
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Every user's
    #[arg(long)]
    all: bool,
}

pub(crate) async fn token(global: Global, command: Command) -> anyhow::Result<Exit> {
    if matches!(command, Command::Revoke(_) | Command::Resume(_)) {
        global.check_has_store()?;
    }
    let run = async |storage: &Storage| match command {
        Command::Create { user, admin, expires_in } => create(storage, &global, user, admin, expires_in).await,
        Command::List { json } => list(storage, json).await,
        Command::Revoke(choice) => {
            let tokens = choice.among(storage.tokens().await?)?;
            Ok(storage.revoke_tokens(&tokens).await.map(|()| report("Revoked", &tokens))?)
        }
        Command::Resume(choice) => {
            let tokens = choice.among(storage.tokens().await?)?;
            Ok(storage.resume_tokens(&tokens).await.map(|()| report("Resumed", &tokens))?)
        }
    };
    global.with_storage(run).await.map(|()| Exit::Completed)
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero() && *time <= LONGEST_LIFETIME);
    time.ok_or("expected a time with its unit, such as 12h or 90d, of up to five years")
}

fn id(digest: &Digest) -> &str {
    &digest.as_str()[..ID_CHARS]
}

async fn create(
    storage: &Storage,
    global: &Global,
    user: String,
    admin: bool,
    lifetime: Option<Duration>,
) -> anyhow::Result<()> {
    let token = storage.create_token(user.as_str().into(), admin, lifetime).await?;
    let listen = std::env::var("TIDEWELL_LISTEN").unwrap_or(DEFAULT_ADDRESS.into());
    let console = global.load_config().ok().and_then(|config| config.public_url());
    let console = console.map_or(format!("http://{listen}/"), |url| url.to_string());
    let lasts = lifetime.map_or("until it is revoked".into(), |it| format!("until {:.0}", Timestamp::now() + it));
    let digest = Digest::of(token.as_bytes());
    note(format_args!("Token {} is for {user}, works {lasts}, and is not shown again.", id(&digest)));
    note(format_args!("Only servers that use {} know it.", global.store_name()?));
    note(format_args!("This link signs in to the console: {console}#token={token}"));
    Ok(print(token)?)
}

async fn list(storage: &Storage, json: bool) -> anyhow::Result<()> {
    let tokens = storage.tokens().await?;
    for Token { digest, user, admin, created, expires, held } in &tokens {
        let until = |time| format!("  {} {time:.0}", if Timestamp::now() < time { "until" } else { "expired" });
        let (until, state) = (expires.map_or_default(until), if *held { "  held" } else { "" });
        match json {
            true => print_json(
                &json!({ "id": id(digest), "user": user, "admin": admin, "created": created, "expires": expires, "held": held }),
            )?,
            false => print(format_args!(
                "{}  {created:.0}  {}  {user}{until}{state}",
                id(digest),
                if *admin { "admin" } else { "user " }
            ))?,
        }
    }
    if tokens.is_empty() {
        note("There is no token yet. Make one with `tidewell token create --user NAME`.");
    }
    Ok(())
}

impl Choice {
    fn among(&self, mut tokens: Vec<Token>) -> Result<Vec<Token>, Usage> {
        let given = self.token.as_deref().map(str::trim);
        let is_given =
            |digest: &Digest| given.is_some_and(|it| it == id(digest) || Digest::of(it.as_bytes()) == *digest);
        tokens.retain(|token| self.all || is_given(&token.digest) || self.user.as_deref() == Some(token.user.as_str()));
        if tokens.is_empty() {
            return Err(Usage("there is no such token. Give an id from `tidewell token list`, or --user NAME.".into()));
        }
        Ok(tokens)
    }
}

fn report(done: &str, tokens: &[Token]) {
    tokens.iter().for_each(|token| note(format_args!("{done} {}, of {}.", id(&token.digest), token.user)));
}
