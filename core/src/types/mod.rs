//! The small values that verbs pass around.

mod gid;
mod numbers;
mod time;

pub use gid::{Gid, Guid};
pub(crate) use numbers::number;
pub use numbers::{Lid, Lkey, Mtu, Pkey, Port, Psn, Qkey, Qpn, RemoteAddr, Rkey};
pub use time::{AckTimeout, Instant, RnrDelay};
