//! Either side of rdma-core's `ibv_rc_pingpong`, `ibv_uc_pingpong`, `ibv_ud_pingpong` and
//! `ibv_srq_pingpong`.
//!
//! These use no connection manager. The two sides trade the addresses of their QPs over TCP, and
//! connect them by hand. Then the client sends a message on each QP, and each side answers every
//! message with another until it has sent its share.
//!
//! | [`Tool`] | Shows |
//! |---|---|
//! | `Rc` | taking a QP through `Init` and `Rtr` to `Rts` |
//! | `Uc` | the same, less the attributes for acknowledgements and retries |
//! | `Ud` | a Q_Key, an address handle in every send, and the prefix of every receive |
//! | `Srq` | 16 RC QPs that take their receives from one queue, and send one frozen buffer |
//!
//! `queues.rs` has all that differs between them. Nothing blocks, so a player fits any main loop:
//!
//! ```
//! use bareverbs::{Device, Gid, Instant, Provider, Result};
//! use bareverbs_examples::pingpong::{Event, Options, Player, Role, Stream, Tool};
//!
//! /// Plays against `ibv_ud_pingpong -g 1 -c`, to which `tcp` is connected.
//! fn play<P: Provider + ?Sized>(
//!     device: &mut Device<P>,
//!     gid: Gid,
//!     tcp: &mut impl Stream,
//!     now: impl Fn() -> Instant,
//! ) -> Result<()> {
//!     let mut player = Player::new(device, &Options::new(Tool::Ud, Role::Client, gid))?;
//!     loop {
//!         device.poll(now());
//!         if let Some(Event::Finished) = player.step(device, tcp)? {
//!             return player.close(device);
//!         }
//!     }
//! }
//! ```
//!
//! # Limits
//!
//! - Nothing but addresses is negotiated, so both sides must be given the same tool, size and
//!   iterations. The tool needs `-g`, and its defaults for `-m` (1024) and `-q` (16).
//! - As between two of the tools, a UC or UD message that is lost leaves both sides waiting.

mod address;
mod exchange;
mod message;
mod options;
mod player;
mod queues;

pub use exchange::Stream;
pub use options::{Options, Role, Tool};
pub use player::{Event, Player};
pub use queues::capacity;

/// The TCP port that the tools use unless they are told another.
pub const DEFAULT_PORT: u16 = 18515;
