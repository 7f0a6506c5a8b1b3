//! Why the board could not start.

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
    #[cfg(not(target_arch = "arm"))]
    Virtio(virtio_drivers::Error),
    /// This does not answer as it should.
    Device(&'static str),
    /// The ConnectX cannot be used, for this reason.
    Card(&'static str),
    /// The host gave no command line, or one that is too long or not UTF-8.
    CommandLine,
}

#[cfg(not(target_arch = "arm"))]
impl From<virtio_drivers::Error> for Error {
    fn from(error: virtio_drivers::Error) -> Self {
        Self::Virtio(error)
    }
}

impl defmt::Format for Error {
    fn format(&self, out: defmt::Formatter<'_>) {
        use defmt::write;
        match self {
            Self::Taken => write!(out, "the board is already taken"),
            Self::Mtu(mtu) => write!(out, "the NIC does not support an MTU of {=usize}", mtu),
            Self::Missing(device) => write!(out, "QEMU needs `-device {=str}`", device),
            #[cfg(not(target_arch = "arm"))]
            Self::Virtio(error) => write!(out, "virtio: {}", defmt::Display2Format(error)),
            Self::Device(name) => write!(out, "{=str} does not answer", name),
            Self::Card(reason) => write!(out, "no usable ConnectX: {=str}", reason),
            Self::CommandLine => write!(out, "the command line is absent, too long or not UTF-8"),
        }
    }
}
