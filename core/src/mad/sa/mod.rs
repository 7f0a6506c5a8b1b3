//! Subnet administration (SA): the records that a subnet manager keeps of nodes, paths and multicast
//! groups. It answers at a port's [`sm_lid`](crate::PortAttr::sm_lid).
//!
//! ```
//! use bareverbs::Lid;
//! use bareverbs::mad::sa::{PathMask, PathRecord, SaMad};
//!
//! let ends = PathRecord::ZERO.with_source_lid(Lid::new(1)).with_destination_lid(Lid::new(4));
//! let request = SaMad::get_table(&ends, PathMask::SOURCE_LID | PathMask::DESTINATION_LID);
//!
//! fn first_path(response: &[u8]) -> bareverbs::Result<Option<PathRecord>> {
//!     Ok(SaMad::records(response)?.next())
//! }
//! ```

mod member;
mod message;
mod node;
mod path;

pub use member::{MemberMask, MemberRecord};
pub use message::{Record, SaMad, Selector};
pub use node::{NodeMask, NodeRecord};
pub use path::{PathMask, PathRecord};

super::layout::payloads!(SaMad: NodeRecord = 0x11, PathRecord = 0x35, MemberRecord = 0x38);
