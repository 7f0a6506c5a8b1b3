//! Asking the local agent.

use super::Device;
use crate::agents::local;
use crate::error::ensure;
use crate::mad::smp::{Route, Smp};
use crate::mad::{Class, Header, MAD_LEN, Method};
use crate::{Error, Port, Provider, Result, Status, ports};

impl<P: Provider + ?Sized> Device<P> {
    /// Gives the local agent's response to a get or a set, as if that had come in by `port`. It needs no
    /// agent and no poll, and nothing goes on the wire.
    ///
    /// The local agent has every attribute of [`smp`](crate::mad::smp) and of
    /// [`perf`](crate::mad::perf). Whatever is unknown, not settable or out of range gets a response
    /// with the status for that.
    ///
    /// ```
    /// use bareverbs::mad::smp::{NodeInfo, Smp};
    /// use bareverbs::{Device, Guid, Port, Result};
    ///
    /// fn port_guid(device: &mut Device, port: Port) -> Result<Guid> {
    ///     let response = device.local_mad(port, Smp::get::<NodeInfo>(0).bytes())?;
    ///     Ok(Smp::of(&response)?.read::<NodeInfo>()?.port_guid())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if there is no such port, or `request` is not 256 bytes, is a response, or
    /// has a route to another port; and the provider's own failures.
    pub fn local_mad(&mut self, port: Port, request: &[u8]) -> Result<[u8; MAD_LEN]> {
        self.ensure_open()?;
        ports::check_port(&self.provider, port)?;
        let invalid = Status::InvalidParameter;
        let request = request.try_into().map_err(|_| Error::new(invalid, "a MAD is 256 bytes"))?;
        let header = Header::of_datagram(request);
        ensure(!header.method().is_response(), invalid, "the MAD is a response")?;
        let is_for_here = header.class() != Class::SUBNET_DIRECTED
            || Smp::of(request)?.route() == Some(Route::LOCAL);
        ensure(is_for_here, invalid, "the route leads to another port")?;
        if header.method() == Method::SET {
            self.hasten();
        }
        local::answer(&mut self.provider, port, request)
    }
}
