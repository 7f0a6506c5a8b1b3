//! Address handles.

use super::Device;
use crate::error::ensure;
use crate::queues::AhRecord;
use crate::{
    AddressVector, Ah, Capabilities, Error, Gid, Grh, Pd, Provider, Result, Sender, Status, ports,
};

impl<P: Provider + ?Sized> Device<P> {
    /// Creates an address handle for the datagram QPs of `pd`. The path's destination is a peer or a
    /// multicast group.
    ///
    /// # Errors
    ///
    /// `NotSupported` without [`Capabilities::UD`], `InvalidParameter` or `InvalidAddress` for a path
    /// that cannot start where it says, `HostUnreachable` if there is no route, and
    /// `InsufficientResources` if the device or the PD has as many as it can.
    pub fn create_ah(&mut self, pd: Pd, path: &AddressVector) -> Result<Ah> {
        self.ensure_open()?;
        self.require(Capabilities::UD, "address handles")?;
        let record = self.pd(pd)?;
        let has_room = record.address_handles < record.config.max_address_handles();
        ensure(has_room, Status::InsufficientResources, "the PD's max_address_handles")?;
        ports::check_path(&self.provider, path)?;
        let ah = self.queues.ahs.insert(self.id, |ah| {
            self.provider.create_ah(ah, pd, path).map(|()| AhRecord { pd, path: *path, lanes: 0 })
        })?;
        self.count_ah(pd, 1);
        Ok(ah)
    }

    /// The path back to the sender of a datagram, for [`create_ah`](Self::create_ah) or
    /// [`modify_ah`](Self::modify_ah). `received` starts with the receive's 40-byte prefix.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if the prefix should hold a header and does not, and `InvalidAddress` if
    /// the datagram came to a group and the port has no address to answer from.
    pub fn reply_path(&self, sender: &Sender, received: &[u8]) -> Result<AddressVector> {
        let path = AddressVector::ZERO
            .with_port(sender.port)
            .with_destination_lid(sender.lid)
            .with_service_level(sender.service_level)
            .with_source_path_bits(sender.path_bits);
        if !sender.has_grh {
            return Ok(path);
        }
        let grh = Grh::from_prefix(received)
            .ok_or(Error::new(Status::InvalidParameter, "the prefix holds no header"))?;
        let (theirs, mut ours) = (grh.source(), grh.destination());
        if ours.is_multicast() {
            let preferred = self.provider.source_for(theirs.ip());
            let suits = |gid: &Gid| gid.ip().is_ipv4() == theirs.ip().is_ipv4();
            let suitable = ports::gids(&self.provider, sender.port).filter(suits);
            ours = suitable.min_by_key(|&gid| Some(gid) != preferred).ok_or(Error::new(
                Status::InvalidAddress,
                "the port has no address to answer from",
            ))?;
        }
        let back = Grh::new(ours, theirs).with_traffic_class(grh.traffic_class());
        Ok(path.with_global(true).with_grh(back.with_flow_label(grh.flow_label())))
    }

    /// Creates an address handle for the [path back](Self::reply_path) to the sender of a datagram.
    ///
    /// # Errors
    ///
    /// Those of the two steps.
    pub fn create_reply_ah(&mut self, pd: Pd, sender: &Sender, received: &[u8]) -> Result<Ah> {
        self.create_ah(pd, &self.reply_path(sender, received)?)
    }

    /// An address handle's path.
    pub fn query_ah(&self, ah: Ah) -> Result<AddressVector> {
        self.queues.ahs.get(self.own(ah)?).map(|record| record.path)
    }

    /// Gives an address handle another path. Requests that are already posted may take either.
    ///
    /// # Errors
    ///
    /// As for [`create_ah`](Self::create_ah).
    pub fn modify_ah(&mut self, ah: Ah, path: &AddressVector) -> Result<()> {
        self.ensure_open()?;
        self.queues.ahs.get(self.own(ah)?)?.ensure_unshared()?;
        ports::check_path(&self.provider, path)?;
        self.provider.modify_ah(ah, path)?;
        self.hasten();
        self.queues.ahs.get_mut(ah).map(|record| record.path = *path)
    }

    /// Destroys an address handle. A request that is posted with it and has not yet left may fail.
    pub fn destroy_ah(&mut self, ah: Ah) -> Result<()> {
        self.query_ah(ah)?;
        self.release_ah(ah)
    }

    pub(super) fn release_ah(&mut self, ah: Ah) -> Result<()> {
        self.queues.ahs.get(ah)?.ensure_unshared()?;
        self.provider.destroy_ah(ah)?;
        self.hasten();
        self.queues.ahs.remove(ah).map(|record| self.count_ah(record.pd, -1))
    }

    fn count_ah(&mut self, pd: Pd, change: i32) {
        self.count_child(pd, change);
        if let Ok(record) = self.pds.get_mut(pd) {
            record.address_handles = record.address_handles.saturating_add_signed(change);
        }
    }
}
