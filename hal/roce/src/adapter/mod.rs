//! The adapter as a whole: opening it, its verbs, and its poll.

mod congestion;
mod data_path;
mod delay;
mod groups;
mod limits;
mod management;
mod poll;
mod qps;
mod receive;
mod review;
mod state;
mod verbs;
mod view;

pub use state::{Adapter, open, open_ports};
pub use view::AdapterView;
