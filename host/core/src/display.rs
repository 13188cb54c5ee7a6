//! How things read in messages.

use std::error::Error;
use std::fmt;

use serde::Serialize;

use crate::*;

/// A case reads as it does in JSON, without the quotes.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

display_as_serialized!(FailureCode, GateStatus, OperationStatus, Outcome, Status, ToolStatus);

/// An error, and then each of its causes.
pub fn error_chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// All of that chain, on one line.
pub fn with_causes(error: &(dyn Error + 'static)) -> String {
    error_chain(error).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Only its end, for a library whose outer errors name only its own types.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    error_chain(error).last().unwrap_or(error).to_string()
}
