//! Attribute structs. Each has a fixed layout, so it crosses a mailbox or a wire unchanged, and
//! any bytes make one, so verbs check it on use.

mod address;
mod change;
mod completion;
mod device;
pub(crate) mod layout;
mod port;
mod qp;
mod text;
pub(crate) mod transition;

pub use address::{Address, AddressVector, Grh, MadAddress};
pub use change::{DeviceChange, DeviceMask, PortChange, PortMask};
pub use completion::{CompletionFlags, Opcode, WorkCompletion};
pub use device::{Atomicity, Capabilities, DeviceAttr};
pub use port::{LinkLayer, PortAttr, PortCapabilities, PortState};
pub use qp::{Access, MigrationState, QpAttr, QpConfig, QpMask, QpSizes, QpState, QpType, SrqAttr};
pub use text::Text;
