//! The devices that Linux has.

use std::ffi::c_char;
use std::io;
use std::ptr::{self, NonNull};

use bareverbs::{Guid, Text};

use super::ffi::{Verbs, ibv_device};

/// A device that [`open`](super::open) can be asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListedDevice {
    pub(super) name: Text,
    node_guid: Guid,
}

impl ListedDevice {
    /// Linux's name for it, such as `mlx5_0`.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// The adapter's GUID.
    pub const fn node_guid(&self) -> Guid {
        self.node_guid
    }
}

/// libibverbs' list, which keeps its devices alive.
pub(super) struct DeviceList {
    pub(super) verbs: &'static Verbs,
    /// Ends with a null pointer. There is none if the kernel has no RDMA support.
    devices: Option<NonNull<*mut ibv_device>>,
}

impl DeviceList {
    pub(super) fn new() -> io::Result<Self> {
        let verbs = Verbs::load()?;
        // SAFETY: the count is optional.
        let devices = NonNull::new(unsafe { (verbs.ibv_get_device_list)(ptr::null_mut()) });
        let error = io::Error::last_os_error();
        if devices.is_none() && error.raw_os_error() != Some(libc::ENOSYS) {
            return Err(io::Error::new(error.kind(), format!("cannot list RDMA devices: {error}")));
        }
        Ok(Self { verbs, devices })
    }

    /// Each pointer is valid for as long as the list is.
    pub(super) fn iter(&self) -> impl Iterator<Item = (ListedDevice, NonNull<ibv_device>)> {
        (0..).map_while(|index| {
            // SAFETY: this stops at the null pointer, and those before it are live devices.
            unsafe {
                let device = NonNull::new(self.devices?.add(index).read())?;
                let guid = u64::from_be((self.verbs.ibv_get_device_guid)(device.as_ptr()));
                let name = text(&(*device.as_ptr()).name);
                Some((ListedDevice { name, node_guid: Guid::new(guid) }, device))
            }
        })
    }
}

impl Drop for DeviceList {
    fn drop(&mut self) {
        if let Some(devices) = self.devices {
            // SAFETY: the list is ours, and a device that is open stays alive without it.
            unsafe { (self.verbs.ibv_free_device_list)(devices.as_ptr()) };
        }
    }
}

/// A C string in a field that it may fill.
pub(super) fn text(field: &[c_char; 64]) -> Text {
    let bytes = field.map(|byte| byte.to_ne_bytes()[0]);
    let string = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    Text::new(&String::from_utf8_lossy(string)).unwrap_or_default()
}
