//! RDMA verbs with no operating system and no heap.
//!
//! A [`Device`] holds a [`Provider`], such as the software RoCEv2 adapter in `bareverbs-roce`, and
//! has every verb as a method. Registered memory is held as a token ([`Buffer`], [`Frozen`] or
//! [`Exposed`]): posting a [`Request`] moves tokens in, and its [`Completion`] hands them back. So
//! the data path copies nothing and needs no `unsafe`.
//!
//! ```
//! use bareverbs::{Buffer, Cq, Device, Instant, Provider, Qp, Refused, Request, Result};
//!
//! /// Sends `message`, and gives it back once the peer has it.
//! fn send<P: Provider + ?Sized>(
//!     device: &mut Device<P>,
//!     (qp, cq): (Qp, Cq),
//!     message: Buffer,
//!     clock: impl Fn() -> Instant,
//! ) -> Result<Option<Buffer>> {
//!     device.post_send(qp, Request::send(message)).map_err(Refused::discard)?;
//!     loop {
//!         device.poll(clock());
//!         if let Some(mut completion) = device.poll_cq(cq)? {
//!             completion.result()?;
//!             return Ok(completion.take_buffer());
//!         }
//!     }
//! }
//! ```
//!
//! The library has no clock and does no I/O of its own. Its tables and rings live in an [`Arena`],
//! whose size follows from a [`Capacity`] at compile time.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `alloc` | An arena on the heap; `Vec` and `Box` as memory to register |
//! | `std` | `alloc`; errors that convert to `std::io::Error`; `std`'s mutex as a [`Lock`] |
//! | `defmt` | `defmt::Format` on public types |

#![no_std]
#![deny(unsafe_code)]
#![cfg_attr(
    not(test),
    warn(
        clippy::arithmetic_side_effects,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::unwrap_used,
        clippy::expect_used
    )
)]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(any(test, feature = "std"))]
extern crate std;

mod agents;
mod attr;
mod buffer;
mod cm;
mod counter;
mod device;
mod endpoint;
mod error;
mod event;
pub mod fabric;
mod handle;
mod lane;
pub mod mad;
mod mapping;
mod operation;
mod part;
mod ports;
pub mod provider;
mod queues;
mod request;
mod sharing;
mod status;
mod storage;
mod types;

pub use attr::{
    Access, AddressVector, Atomicity, Capabilities, CompletionFlags, DeviceAddress, DeviceAttr,
    DeviceChange, DeviceMask, Grh, LinkLayer, MadAddress, MigrationState, Opcode, PdConfig,
    PortAttr, PortCapabilities, PortChange, PortMask, PortState, QpAttr, QpConfig, QpMask, QpSizes,
    QpState, QpType, RegionAttr, Sender, SrqAttr, Text, WindowAttr, WindowType, WorkCompletion,
};
pub use buffer::{Buffer, Exposed, Frozen, Inline, Memory, Segment, Segments, Sink, Source, Token};
pub use device::{Device, Polled, RegionChange};
pub use endpoint::{
    CmCounters, ConnectParams, DatagramPeer, EndpointInfo, EndpointKind, EndpointState,
    RejectReason,
};
pub use error::{Error, Refused, Result};
pub use event::{Arm, CompletionHandler, Event, EventHandler, EventKind, PortEvents, XrcEvent};
pub use handle::{Agent, Ah, Cq, Endpoint, Listener, Mr, Mw, Pd, Qp, Srq};
pub use lane::Lane;
pub use operation::Destination;
#[doc(no_inline)]
pub use provider::Provider;
pub use queues::{Batch, Completion, Request, Unreceived};
pub use sharing::{
    Client, DeviceSelector, Lock, Registry, Shared, SharedDevice, SharedRef, SpinLock,
};
pub use status::{Severity, Status};
pub use storage::{Arena, Capacity, StaticBytes};
pub use types::{
    AckTimeout, Gid, Guid, Instant, Lid, Lkey, Mtu, Pkey, Port, Psn, Qkey, Qpn, RemoteAddr, Rkey,
    RnrDelay,
};

/// The layer under the safe data path, for memory that the library does not own. Start at
/// [`Device::raw`].
pub mod raw {
    pub use crate::device::Raw;
    pub use crate::lane::RawLane;
    pub use crate::mapping::{Mapping, Run};
    pub use crate::operation::{Binding, Operation};
    pub use crate::request::{Keys, Payload, PostError, RecvRequest, SendFlags, SendRequest, Sge};
}
