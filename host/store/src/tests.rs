//! Migrations, on SQLite and on the PostgreSQL server that `TIDEWELL_TEST_POSTGRES` names.

use super::*;
use crate::format::MIGRATIONS;
use crate::sql::values;

const SECOND: &str = "ALTER TABLE tokens ADD COLUMN note TEXT; UPDATE tokens SET note = body;";
const BROKEN: &str = "DELETE FROM tokens; SELECT * FROM nothing_of_the_kind;";

fn check_migrations(open: impl Fn(&[&str]) -> Result<Box<dyn Database>>) {
    let first = open(MIGRATIONS).unwrap();
    first.transaction(Access::Write, || first.append(tables::TOKENS, values!["digest", "kept"])).unwrap();
    drop(first);
    assert!(open(&[MIGRATIONS, &[SECOND, BROKEN]].concat()).is_err());
    assert!(open(MIGRATIONS).is_ok(), "a migration that fails changes nothing");

    for _ in 0..2 {
        let later = open(&[MIGRATIONS, &[SECOND]].concat()).unwrap();
        let notes = later
            .transaction(Access::Read, || later.all("SELECT note FROM tokens", &[], |row| Ok(row.text(0)?.to_owned())));
        assert_eq!(notes.unwrap(), ["kept"]);
    }
    assert!(matches!(open(MIGRATIONS), Err(Error::Newer(format)) if format as usize == MIGRATIONS.len() + 1));
}

#[test]
fn a_store_moves_forward_whole_or_not_at_all_and_never_back() {
    let dir = tempfile::tempdir().unwrap();
    check_migrations(|migrations| Ok(Box::new(Sqlite::writer(&dir.path().join(FILE_NAME), migrations)?)));

    let Ok(server) = std::env::var("TIDEWELL_TEST_POSTGRES") else { return };
    let presence = Presence::announce(dir.path(), Duration::from_secs(30)).unwrap();
    let join = |url: &str, migrations: &[&str]| {
        let (database, _) =
            Member::join(&url.parse().unwrap(), &presence, Duration::from_secs(30), Arc::new(()), migrations)?;
        Ok(Box::new(database) as Box<dyn Database>)
    };
    let schema = format!("s{}", presence.id());
    join(&server, MIGRATIONS).unwrap().script(&format!("CREATE SCHEMA {schema}")).unwrap();
    check_migrations(|migrations| join(&format!("{server}?options=-csearch_path%3D{schema}"), migrations));
}

#[test]
fn a_copy_has_every_column_of_every_table() {
    let dir = tempfile::tempdir().unwrap();
    let database: &dyn Database = &Sqlite::writer(&dir.path().join(FILE_NAME), MIGRATIONS).unwrap();
    let sql = "SELECT it.name, (SELECT group_concat(name, ',') FROM pragma_table_info(it.name)) FROM sqlite_schema AS it WHERE type = 'table'";
    let stored = database.all(sql, &[], |row| Ok(format!("{} {}", row.text(0)?, row.text(1)?))).unwrap();
    let copied = tables::ALL.iter().map(|table| format!("{} {}", table.name, table.columns.replace([' ', '\n'], "")));
    assert_eq!(stored, copied.collect::<Vec<_>>());
}

#[test]
fn the_log_is_copied_on_another_thread_before_the_writer_would_have_to() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join(FILE_NAME);
    let database: Box<dyn Database> =
        Box::new(Sqlite::writer(&path, MIGRATIONS).unwrap().with_checkpointer(&path).unwrap());
    let bytes = vec![7; (checkpointer::LOG_PAGES as usize - 200) * 4096];
    database.transaction(Access::Write, || database.append(tables::PINS, values!["digest", &bytes[..]])).unwrap();
    // Closing then waits for that thread, and copies nothing itself.
    database.spare();
    drop(database);
    assert!(path.metadata().unwrap().len() > bytes.len() as u64);
}
