//! Attribute structs. Each has a fixed layout, so it crosses a mailbox or a wire unchanged, and
//! any bytes make one, so verbs check it on use.

mod address;
mod change;
mod completion;
mod device;
pub(crate) mod layout;
mod memory;
mod pd;
mod port;
mod qp;
mod srq;
mod text;
pub(crate) mod transition;

pub use address::{AddressVector, DeviceAddress, Grh, MadAddress};
pub use change::{DeviceChange, DeviceMask, PortChange, PortMask};
pub use completion::{CompletionFlags, Opcode, Sender, WorkCompletion};
pub use device::{Atomicity, Capabilities, DeviceAttr};
pub use memory::{Access, RegionAttr, WindowAttr, WindowType};
pub use pd::PdConfig;
pub use port::{LinkLayer, PortAttr, PortCapabilities, PortState};
pub use qp::{MigrationState, QpAttr, QpConfig, QpMask, QpSizes, QpState, QpType};
pub use srq::SrqAttr;
pub use text::Text;
