//! What the store needs of a database. Statements are written once, in SQLite's words, and `postgres` translates them.

use serde::de::DeserializeOwned;

use crate::{Error, Result, Signal};

/// Ends a `SELECT` that locks its rows, and passes over those that another transaction has locked.
pub(crate) const LOCKING: &str = " FOR UPDATE SKIP LOCKED";

/// Even a null has a type, which PostgreSQL asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'a> {
    Int(Option<i64>),
    Text(Option<&'a str>),
    Blob(&'a [u8]),
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Int,
    Text,
    Blob,
}

pub(crate) trait Row {
    fn get(&self, column: usize, kind: Kind) -> Result<Value<'_>>;
}

pub(crate) struct Table {
    pub(crate) name: &'static str,
    pub(crate) columns: &'static str,
    pub(crate) kinds: &'static [Kind],
    /// Of one row.
    pub(crate) insert: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    /// One snapshot.
    Read,
    Write,
}

/// Gets the index of the call and a row, and says whether it wants more of that call's rows.
pub(crate) type Visitor<'a> = &'a mut dyn FnMut(usize, &dyn Row) -> Result<bool>;

/// One connection. A write may wait until the next query or commit, and fail only then.
pub(crate) trait Database: Send {
    /// Runs a statement once for each list of parameters.
    fn query(&self, sql: &str, calls: &[&[Value]], visit: Visitor) -> Result<()>;
    fn execute(&self, sql: &str, parameters: &[Value]) -> Result<()>;
    /// Inserts a row, perhaps only after the `execute`s that follow.
    fn append(&self, table: &'static Table, row: &[Value]) -> Result<()>;
    /// Makes every write so far happen before any that follows.
    fn flush(&self) -> Result<()>;
    /// Changes the schema.
    fn script(&self, sql: &str) -> Result<()>;
    fn begin(&self, access: Access) -> Result<()>;
    /// Other processes get the signals with the commit. An error means that it did not happen.
    fn commit(&self, signals: &[Signal]) -> Result<()>;
    fn rollback(&self);

    /// Leaves nothing that was deleted in the database's files. Returns false if it must be tried again.
    fn scrub(&self) -> bool {
        true
    }

    /// Whether another process has committed since the last call, for a database that cannot signal it.
    fn has_foreign_commits(&self) -> bool {
        false
    }

    /// Gives back memory, once nothing has been committed for a while.
    fn rest(&self) {}

    /// Makes closing the connection leave the file exactly as it is.
    fn spare(&self) {}
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::Value::from($value)),*] };
}
pub(crate) use values;

impl dyn Database + '_ {
    pub(crate) fn all<T>(
        &self,
        sql: &str,
        parameters: &[Value],
        mut read: impl FnMut(&dyn Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.query(sql, &[parameters], &mut |_, row| read(row).map(|value| found.push(value)).map(|()| true))?;
        Ok(found)
    }

    pub(crate) fn one<T>(
        &self,
        sql: &str,
        parameters: &[Value],
        read: impl FnMut(&dyn Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, parameters, read)?.pop())
    }

    pub(crate) fn transaction<T>(&self, access: Access, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = self.begin(access).and_then(|()| work()).and_then(|done| self.commit(&[]).map(|()| done));
        result.inspect_err(|_| self.rollback())
    }
}

impl dyn Row + '_ {
    pub(crate) fn optional_int<T: TryFrom<i64>>(&self, column: usize) -> Result<Option<T>> {
        match self.get(column, Kind::Int)? {
            Value::Int(Some(number)) => T::try_from(number).map(Some).map_err(|_| misfit(column)),
            _ => Ok(None),
        }
    }

    pub(crate) fn int<T: TryFrom<i64>>(&self, column: usize) -> Result<T> {
        self.optional_int(column)?.ok_or_else(|| misfit(column))
    }

    pub(crate) fn optional_text(&self, column: usize) -> Result<Option<&str>> {
        Ok(if let Value::Text(text) = self.get(column, Kind::Text)? { text } else { None })
    }

    pub(crate) fn text(&self, column: usize) -> Result<&str> {
        self.optional_text(column)?.ok_or_else(|| misfit(column))
    }

    pub(crate) fn blob(&self, column: usize) -> Result<&[u8]> {
        if let Value::Blob(bytes) = self.get(column, Kind::Blob)? { Ok(bytes) } else { Err(misfit(column)) }
    }

    pub(crate) fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T> {
        Ok(serde_json::from_str(self.text(column)?)?)
    }
}

pub(crate) fn misfit(column: usize) -> Error {
    Error::BadRecord(format!("its column {column} holds the wrong kind of value"))
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        /// One that is too large can only be a bound from a request.
        impl From<$integer> for Value<'_> {
            fn from(number: $integer) -> Self {
                Some(number).into()
            }
        }

        impl From<Option<$integer>> for Value<'_> {
            fn from(number: Option<$integer>) -> Self {
                Self::Int(number.map(|number| i128::from(number).min(i64::MAX.into()) as i64))
            }
        }
    )*};
}
integers!(i64, u64, u32, bool);

impl From<usize> for Value<'_> {
    fn from(number: usize) -> Self {
        (number as u64).into()
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(Some(text))
    }
}

impl<'a> From<&'a String> for Value<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(Some(text))
    }
}

impl<'a> From<Option<&'a str>> for Value<'a> {
    fn from(text: Option<&'a str>) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a [u8]> for Value<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Blob(bytes)
    }
}
