//! Memory without a heap: the arena, and the fixed-capacity containers that live in it.

mod arena;
mod capacity;
mod counted;
mod marks;
mod ring;
mod static_bytes;
mod table;
mod timers;

pub use arena::{Arena, Block};
pub use capacity::Capacity;
pub(crate) use counted::Counted;
pub(crate) use marks::Marks;
pub use ring::Ring;
pub use static_bytes::StaticBytes;
pub(crate) use table::Table;
pub use timers::Timers;
