//! A worker's place among those that share a database. It renews its leases, drops those that have lapsed, and passes
//! signals, on a thread and a connection that do nothing else.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tidewell_core::WorkerId;
use tokio::sync::{Notify, mpsc};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{AsyncMessage, Client, Connection, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{DatabaseUrl, Link, Postgres};
use crate::presence::Presence;
use crate::sql::{Access, Database, values};
use crate::{Error, Observer, Result, Signal, format};

const WAITING_SIGNALS: usize = 16_384;
const SIGNALS_AT_ONCE: usize = 256;
/// A lost worker's turns go on this soon after its leases lapse.
const LONGEST_BEAT: Duration = Duration::from_millis(500);
const FAREWELL: Duration = Duration::from_secs(2);

/// The tables that only PostgreSQL needs. Those that change all the time are vacuumed sooner than is usual.
const OWN_SCHEMA: &str = "
    CREATE TABLE tidewell (format INTEGER NOT NULL);
    INSERT INTO tidewell VALUES (0);
    CREATE TABLE workers (id TEXT PRIMARY KEY, renewed timestamptz NOT NULL, lease interval NOT NULL);
    CREATE TABLE commits (worker TEXT PRIMARY KEY, number INTEGER NOT NULL, time timestamptz NOT NULL);
    ALTER TABLE sessions SET (fillfactor = 50);
    ALTER TABLE operations SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_index_cleanup = on);";

type Socketed = Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

pub(crate) struct Member {
    link: Arc<Link>,
    outgoing: mpsc::Sender<Signal>,
    leaving: Arc<Notify>,
}

impl Link {
    pub(super) fn application_name(&self) -> String {
        format!("tidewell {}", self.worker)
    }

    pub(super) async fn connect(&self) -> Result<(Client, Socketed)> {
        let mut config = self.url.config.clone();
        let connecting = config.application_name(self.application_name()).connect(self.url.tls.clone());
        let silent = |_| Error::Unavailable("PostgreSQL does not answer. Check --database-url and the server.".into());
        let patience = self.url.config.get_connect_timeout().copied().unwrap_or_default() * 2;
        Ok(tokio::time::timeout(patience, connecting).await.map_err(silent)??)
    }

    /// It is one message, so that no freeze can come in the middle of it and keep its locks. Only the database's clock
    /// is read. A server that has just started gives everyone a whole lease to come back.
    fn beat(&self) -> String {
        let (worker, lease) = (&self.worker, self.lease.as_millis());
        format!(
            "INSERT INTO workers VALUES ('{worker}', now(), '{lease} milliseconds') ON CONFLICT (id) DO UPDATE SET renewed = now();
             WITH lapsed AS (
                 DELETE FROM workers WHERE id IN (
                     SELECT id FROM workers WHERE greatest(renewed, pg_postmaster_start_time()) + lease < now() FOR UPDATE SKIP LOCKED
                 ) RETURNING id
             ) SELECT (
                 SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
                 WHERE application_name = 'tidewell ' || id AND usename = current_user
             ) FROM lapsed"
        )
    }
}

impl Member {
    /// Returns the writer's connection too.
    pub(crate) fn join(
        url: &DatabaseUrl,
        presence: &Presence,
        lease: Duration,
        observer: Arc<dyn Observer>,
        migrations: &[&str],
    ) -> Result<(Postgres, Self)> {
        let (url, worker, (channel, notices, is_in_doubt, is_closing)) =
            (url.clone(), presence.id().clone(), Default::default());
        let link = Arc::new(Link { url, worker, lease, channel, notices, is_in_doubt, is_closing });
        let writer = Postgres::new(link.clone())?;
        let database: &dyn Database = &writer;
        let channel = database.transaction(Access::Write, || {
            prepare_schema(database, migrations)?;
            for dead in &presence.swept {
                database.execute("DELETE FROM workers WHERE id = ?1", values![dead.as_str()])?;
            }
            database.execute("DELETE FROM commits WHERE time < now() - interval '30 days'", &[])?;
            database.script(&link.beat())?;
            database.one("SELECT 'tidewell_' || 'tidewell'::regclass::oid", &[], |row| Ok(row.text(0)?.to_owned()))
        })?;
        link.channel.get_or_init(|| channel.unwrap_or_default());

        let ((outgoing, signals), leaving) = (mpsc::channel(WAITING_SIGNALS), Arc::new(Notify::new()));
        let mut keeper = Keeper { link: link.clone(), signals, leaving: leaving.clone(), observer };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::Builder::new().name("member".into()).spawn(move || runtime.block_on(keeper.run()))?;
        Ok((writer, Self { link, outgoing, leaving }))
    }

    pub(crate) fn link(&self) -> Arc<Link> {
        self.link.clone()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let _ = self.outgoing.try_send(signal);
    }

    /// New work is refused at once while the writer waits for the server.
    pub(crate) fn check_reachable(&self) -> Result<()> {
        let away = || Error::Unavailable("PostgreSQL cannot be reached. Try again once it is back.".into());
        if self.link.is_in_doubt.load(SeqCst) { Err(away()) } else { Ok(()) }
    }

    pub(crate) fn stop_waiting(&self) {
        self.link.is_closing.store(true, SeqCst);
    }

    /// Voids its leases at once.
    pub(crate) async fn leave(&self) {
        self.leaving.notify_one();
        let _ = tokio::time::timeout(FAREWELL, self.outgoing.closed()).await;
    }
}

pub(crate) fn members(database: &dyn Database) -> Result<Vec<WorkerId>> {
    database.all("SELECT id FROM workers", &[], |row| Ok(row.text(0)?.into()))
}

fn prepare_schema(database: &dyn Database, migrations: &[&str]) -> Result<()> {
    database.script(
        "SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(hashtext('tidewell ' || current_schema()))",
    )?;
    let is_set_up = database.one(
        "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'tidewell'",
        &[],
        |_| Ok(()),
    )?;
    let format =
        is_set_up.map(|()| database.one("SELECT format FROM tidewell", &[], |row| row.int(0))).transpose()?.flatten();
    if format::is_behind(format.unwrap_or(0), migrations)? {
        format::migrate(database, format.unwrap_or(0), migrations)?;
        format.map_or_else(|| database.script(OWN_SCHEMA), |_| Ok(()))?;
        database.execute("UPDATE tidewell SET format = ?1", values![migrations.len()])?;
    }
    Ok(())
}

struct Keeper {
    link: Arc<Link>,
    signals: mpsc::Receiver<Signal>,
    leaving: Arc<Notify>,
    observer: Arc<dyn Observer>,
}

impl Keeper {
    async fn run(&mut self) {
        let mut is_logged = false;
        while let Err(error) = self.stay_connected(&mut is_logged).await {
            if self.link.is_closing.load(SeqCst) || self.signals.is_closed() {
                return;
            } else if !std::mem::replace(&mut is_logged, true) {
                tracing::warn!("{error}");
            }
            tokio::time::sleep(LONGEST_BEAT / 4).await;
        }
    }

    /// Ends well only once it has left.
    async fn stay_connected(&mut self, was_away: &mut bool) -> Result<()> {
        let Self { link, signals, leaving, observer } = self;
        let (client, mut connection) = link.connect().await?;
        let listen = async {
            let mut messages = stream::poll_fn(|cx| connection.poll_message(cx));
            while let Some(message) = messages.next().await {
                if let AsyncMessage::Notification(notice) = message?
                    && !notice.payload().get(2..).is_some_and(|rest| rest.starts_with(link.worker.as_str()))
                    && let Ok((_, _, signal)) = serde_json::from_str::<(&str, u64, Signal)>(notice.payload())
                {
                    observer.signalled(signal);
                }
            }
            Err(Error::Unavailable("PostgreSQL has closed the connection.".into()))
        };
        let speak = async {
            client.batch_execute(&format!("SET synchronous_commit = off; LISTEN {}", link.channel())).await?;
            let notify = client.prepare("SELECT pg_notify($1, notice) FROM unnest($2::text[]) AS notice").await?;
            if std::mem::take(was_away) {
                tracing::info!("PostgreSQL can be reached again");
            }
            observer.signalled(Signal::Anything);
            let (mut beats, mut ready) = (tokio::time::interval(LONGEST_BEAT.min(link.lease / 4)), Vec::new());
            beats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            loop {
                tokio::select! {
                    biased;
                    () = leaving.notified() => break,
                    _ = beats.tick() => {
                        client.batch_execute(&link.beat()).await?;
                        observer.signalled(Signal::Work);
                    }
                    count = signals.recv_many(&mut ready, SIGNALS_AT_ONCE) => match count {
                        0 => break,
                        _ => _ = client.execute(&notify, &[&link.channel(), &link.notices(&std::mem::take(&mut ready))]).await?,
                    },
                }
            }
            let leave = "WITH own AS (DELETE FROM commits WHERE worker = $1) DELETE FROM workers WHERE id = $1";
            Ok(client.execute(leave, &[&link.worker.as_str()]).await.map(drop)?)
        };
        tokio::select! { ended = listen => ended, ended = speak => ended }
    }
}
