//! The devices of a system, for programs to find and open.

use core::fmt;

use super::{Client, SharedRef};
use crate::error::ensure;
use crate::{Device, DeviceAddress, DeviceAttr, Error, Guid, Refused, Result, Status, Text};

/// Picks a device. A `&str` or a [`Guid`] converts into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum DeviceSelector<'a> {
    /// By its name.
    Name(&'a str),
    /// By its node GUID.
    Guid(Guid),
}

impl<'a> From<&'a str> for DeviceSelector<'a> {
    fn from(name: &'a str) -> Self {
        Self::Name(name)
    }
}

impl From<Guid> for DeviceSelector<'_> {
    fn from(guid: Guid) -> Self {
        Self::Guid(guid)
    }
}

/// Up to `N` devices, which can be of unlike providers if `D` points to a `Shared<dyn Provider>`.
///
/// A device here runs only while some [`Client`] has it open: it starts at the first open and stops
/// at the last close.
///
/// ```
/// use bareverbs::{Provider, Refused, Registry, Result, Shared};
///
/// type AnyDevice = &'static Shared<dyn Provider + Send>;
///
/// fn start(onboard: AnyDevice, card: AnyDevice) -> Result<()> {
///     let mut registry = Registry::<AnyDevice, 2>::new();
///     registry.add(onboard).map_err(Refused::discard)?;
///     registry.add(card).map_err(Refused::discard)?;
///
///     let (storage, telemetry) = (registry.open("mlx5_0")?, registry.open("mlx5_0")?);
///     let pd = storage.with(|device| device.create_pd())?;
///     assert!(telemetry.with(|device| device.destroy_pd(pd)).is_err());
///     Ok(())
/// }
/// ```
pub struct Registry<D, const N: usize> {
    entries: heapless::Vec<Entry<D>, N>,
}

struct Entry<D> {
    name: Text,
    guid: Guid,
    device: D,
}

impl<D: SharedRef + Clone, const N: usize> Registry<D, N> {
    /// A registry with no devices.
    pub const fn new() -> Self {
        Self { entries: heapless::Vec::new() }
    }

    /// Adds a device. From here on only its clients can create objects, though
    /// [`Shared::with`](crate::Shared::with) can still poll and query it.
    ///
    /// # Errors
    ///
    /// `InsufficientResources` if there are `N` already, `AddressInUse` if one has the same name or
    /// GUID, `Busy` if the device is in a registry or has objects that belong to no client, and
    /// `DeviceRemoved` if it is gone.
    pub fn add(&mut self, device: D) -> Result<(), Refused<D>> {
        let admitted = device.with(|inner| {
            let attr = inner.query_device()?;
            let (name, guid) = (attr.name(), attr.node_guid());
            ensure(!self.entries.is_full(), Status::InsufficientResources, "the registry is full")?;
            ensure(self.find(name.as_str().into()).is_err(), Status::AddressInUse, "name")?;
            ensure(self.find(guid.into()).is_err(), Status::AddressInUse, "node_guid")?;
            inner.hand_over().map(|()| (name, guid))
        });
        match admitted {
            Ok((name, guid)) => _ = self.entries.push(Entry { name, guid, device }),
            Err(error) => return Err(error.giving_back(device)),
        }
        Ok(())
    }

    /// Removes a device for good, even if it is open. Its clients get
    /// [`DeviceRemoved`](crate::EventKind::DeviceRemoved) and are [closed](Device::close), so
    /// every buffer comes back.
    ///
    /// # Errors
    ///
    /// `DeviceRemoved` if there is no such device.
    pub fn remove<'a>(&mut self, which: impl Into<DeviceSelector<'a>>) -> Result<D> {
        let (index, _) = self.find(which.into())?;
        let device = self.entries.remove(index).device;
        device.with(Device::remove);
        Ok(device)
    }

    /// The name and GUID of each device, in the order in which they were added.
    pub fn devices(&self) -> impl Iterator<Item = (&str, Guid)> {
        self.entries.iter().map(|entry| (entry.name.as_str(), entry.guid))
    }

    /// The addresses of every device.
    pub fn addresses(&self) -> impl Iterator<Item = DeviceAddress> {
        // The lock is not held between items, so the caller may use the devices meanwhile.
        self.entries.iter().flat_map(|entry| {
            (0..usize::MAX).map_while(|n| entry.device.with(|device| device.addresses().nth(n)))
        })
    }

    /// A device's identity and limits, without opening it.
    ///
    /// # Errors
    ///
    /// `DeviceRemoved` if there is no such device.
    pub fn query<'a>(&self, which: impl Into<DeviceSelector<'a>>) -> Result<DeviceAttr> {
        self.find(which.into())?.1.with(|device| device.query_device())
    }

    /// Opens a device for one more client.
    ///
    /// # Errors
    ///
    /// `DeviceRemoved` if there is no such device, and those of [`Client::open`].
    pub fn open<'a>(&self, which: impl Into<DeviceSelector<'a>>) -> Result<Client<D>> {
        Client::open(self.find(which.into())?.1.clone())
    }

    fn find(&self, which: DeviceSelector<'_>) -> Result<(usize, &D)> {
        let found = self.entries.iter().enumerate().find(|(_, entry)| match which {
            DeviceSelector::Name(name) => entry.name.as_str() == name,
            DeviceSelector::Guid(guid) => entry.guid == guid,
        });
        let missing = Error::new(Status::DeviceRemoved, "no device has that name or GUID");
        found.map(|(index, entry)| (index, &entry.device)).ok_or(missing)
    }
}

impl<D: SharedRef + Clone, const N: usize> Default for Registry<D, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<D, const N: usize> fmt::Debug for Registry<D, N> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_list().entries(self.entries.iter().map(|entry| entry.name)).finish()
    }
}
