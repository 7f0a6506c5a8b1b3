//! The short waits, which are the same with and without a progress thread.

use bareverbs::{Device, Endpoint, EndpointState, Error, Provider, Result, Status};

/// A device of any provider, as host programs see it.
pub type AnyDevice = Device<dyn Provider + Send>;

pub(super) const TIMED_OUT: Error = Error::new(Status::Timeout, "the wait");

/// `Some` once the endpoint's state is `wanted`, and its error if it has failed.
pub(super) fn has_reached(
    device: &AnyDevice,
    endpoint: Endpoint,
    wanted: impl Fn(EndpointState) -> bool,
) -> Result<Option<()>> {
    match device.endpoint(endpoint)?.state() {
        EndpointState::Failed(error) => Err(error),
        state => Ok(wanted(state).then_some(())),
    }
}

/// Defines them on a type that has `wait`. The argument is `mut` if that takes `&mut self`.
macro_rules! short_waits {
    ($($mut:tt)?) => {
        /// Takes the oldest completion of `cq`, once there is one. That of a failed request is
        /// `Ok` too, since it holds the buffers: look at its `result`.
        ///
        /// # Errors
        ///
        /// Those of [`wait`](Self::wait) and of [`poll_cq`](bareverbs::Device::poll_cq).
        pub fn wait_completion(
            &$($mut)? self,
            cq: bareverbs::Cq,
            timeout: impl Into<Option<std::time::Duration>>,
        ) -> bareverbs::Result<bareverbs::Completion> {
            self.wait(timeout, |device| device.poll_cq(cq))
        }

        /// Takes the next event, once there is one.
        ///
        /// # Errors
        ///
        /// Those of [`wait`](Self::wait).
        pub fn wait_event(
            &$($mut)? self,
            timeout: impl Into<Option<std::time::Duration>>,
        ) -> bareverbs::Result<bareverbs::Event> {
            self.wait(timeout, |device| Ok(device.next_event()))
        }

        /// Moves the oldest message or failure that `agent` has to the start of `into`, once there
        /// is one.
        ///
        /// # Errors
        ///
        /// Those of [`wait`](Self::wait) and of [`recv_mad`](bareverbs::Device::recv_mad).
        pub fn wait_mad(
            &$($mut)? self,
            agent: bareverbs::Agent,
            into: &mut [u8],
            timeout: impl Into<Option<std::time::Duration>>,
        ) -> bareverbs::Result<bareverbs::mad::Received> {
            self.wait(timeout, |device| device.recv_mad(agent, into))
        }

        /// Takes the oldest connection request of `listener`, once there is one.
        ///
        /// # Errors
        ///
        /// Those of [`wait`](Self::wait) and of [`next_request`](bareverbs::Device::next_request).
        pub fn wait_request(
            &$($mut)? self,
            listener: bareverbs::Listener,
            timeout: impl Into<Option<std::time::Duration>>,
        ) -> bareverbs::Result<bareverbs::Endpoint> {
            self.wait(timeout, |device| device.next_request(listener))
        }

        /// Waits until a connect or an accept has succeeded. A quick peer may have disconnected
        /// again by then.
        ///
        /// # Errors
        ///
        /// The endpoint's own if it has failed, and those of [`wait`](Self::wait). After a
        /// `Timeout`, the endpoint's state tells whether it is still trying.
        pub fn wait_connected(
            &$($mut)? self,
            endpoint: bareverbs::Endpoint,
            timeout: impl Into<Option<std::time::Duration>>,
        ) -> bareverbs::Result<()> {
            use bareverbs::EndpointState::{Connecting, Requested};
            let is_made = |state| !matches!(state, Requested | Connecting);
            self.wait(timeout, |device| super::waits::has_reached(device, endpoint, is_made))
        }

        /// Waits until either side has ended a connection.
        ///
        /// # Errors
        ///
        /// The endpoint's own if it never connected, and those of [`wait`](Self::wait).
        pub fn wait_disconnected(
            &$($mut)? self,
            endpoint: bareverbs::Endpoint,
            timeout: impl Into<Option<std::time::Duration>>,
        ) -> bareverbs::Result<()> {
            let has_ended = bareverbs::EndpointState::has_ended;
            self.wait(timeout, |device| super::waits::has_reached(device, endpoint, has_ended))
        }
    };
}

pub(super) use short_waits;
