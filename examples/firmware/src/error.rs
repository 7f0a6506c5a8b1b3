//! Why the board could not start.

use core::fmt;

/// Why the board could not start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The board's devices already have an owner.
    Taken,
    /// The NIC does not support this MTU.
    Mtu(usize),
    /// QEMU was started without this device.
    Missing(&'static str),
    /// A device refused to be set up.
    Virtio(virtio_drivers::Error),
    /// The ConnectX cannot be used, for this reason.
    Card(&'static str),
    /// The host gave no command line, or one that is too long or not UTF-8.
    CommandLine,
}

impl From<virtio_drivers::Error> for Error {
    fn from(error: virtio_drivers::Error) -> Self {
        Self::Virtio(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Taken => out.write_str("the board is already taken"),
            Self::Mtu(mtu) => write!(out, "the NIC does not support an MTU of {mtu}"),
            Self::Missing(device) => write!(out, "QEMU needs `-device {device}`"),
            Self::Virtio(error) => write!(out, "virtio: {error}"),
            Self::Card(reason) => write!(out, "no usable ConnectX: {reason}"),
            Self::CommandLine => out.write_str("the command line is absent, too long or not UTF-8"),
        }
    }
}

impl defmt::Format for Error {
    fn format(&self, out: defmt::Formatter<'_>) {
        defmt::write!(out, "{}", defmt::Display2Format(self));
    }
}

impl core::error::Error for Error {}
