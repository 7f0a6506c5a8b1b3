//! What a provider implements if something else runs its agents.

use crate::mad::{AgentConfig, Header, Patience, Received};
use crate::{Agent, MadAddress, Port, Result};

/// Agents that come with a provider, such as Linux's. From
/// [`Provider::mad_service`](crate::Provider::mad_service).
///
/// It matches responses, sends again and runs RMPP. The device checks handles and arguments first.
/// When an agent has something to receive, the provider's poll raises
/// [`Notice::Mad`](crate::provider::Notice::Mad).
pub trait MadService {
    /// Registers an agent.
    ///
    /// # Errors
    ///
    /// `AddressInUse` if someone else has one of its methods.
    fn register(&mut self, agent: Agent, port: Port, config: &AgentConfig) -> Result<()>;

    /// Forgets an agent, and all of its messages.
    fn unregister(&mut self, agent: Agent);

    /// Sends the message that is `header` and then `rest`, as
    /// [`Device::send_mad`](crate::Device::send_mad) describes. A request's transaction has been chosen.
    fn send(
        &mut self,
        agent: Agent,
        to: &MadAddress,
        header: &Header,
        rest: &[u8],
        patience: Patience,
    ) -> Result<()>;

    /// As [`Device::recv_mad`](crate::Device::recv_mad).
    fn recv(&mut self, agent: Agent, into: &mut [u8]) -> Result<Option<Received>>;
}
