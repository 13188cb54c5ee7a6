//! What a host does of its own accord: the operations that commits lease to it, and its chores.

mod deletion;
mod dispatch;
mod jobs;
mod peers;
mod reload;
mod schedules;
mod webhooks;
mod worker;

pub(crate) use dispatch::Dispatcher;
