//! How events reach those who follow a session, in this process and from others.

mod hub;
mod peers;
mod subscription;

pub(crate) use hub::Hub;
pub(crate) use peers::{Peers, follow_plugins, follow_sessions};
pub use subscription::Subscription;
