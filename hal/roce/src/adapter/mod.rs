//! The adapter as a whole: opening it, its verbs, and its poll.

mod poll;
mod qps;
mod state;
mod verbs;

pub use state::{Adapter, AdapterView, open};
