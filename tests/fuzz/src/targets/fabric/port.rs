//! A provider with one InfiniBand port, whose agent's messages are the target's to answer.

use std::collections::VecDeque;

use bareverbs::mad::smp::Smp;
use bareverbs::mad::{AgentConfig, Header, MAD_LEN, Patience, Received};
use bareverbs::provider::{DataPath, Location, MadService, Notice, View};
use bareverbs::raw::{Keys, PostError, RecvRequest, SendRequest};
use bareverbs::{
    Agent, Capabilities, Cq, DeviceAttr, Error, Gid, Instant, LinkLayer, MadAddress, Mr, Pd, Pkey,
    Port, PortAttr, Provider, Qp, QpAttr, QpConfig, Qpn, RegionAttr, Result, Status,
    WorkCompletion,
};
use zerocopy::IntoBytes;

#[derive(Default)]
pub(super) struct Mailbox {
    pub(super) requests: Vec<Smp>,
    /// Responses, and requests that have had none.
    pub(super) outcomes: VecDeque<Result<[u8; MAD_LEN], Smp>>,
}

impl MadService for Mailbox {
    fn register(&mut self, _: Agent, _: Port, _: &AgentConfig) -> Result<()> {
        Ok(())
    }

    fn unregister(&mut self, _: Agent) {}

    fn send(
        &mut self,
        _: Agent,
        _: &MadAddress,
        header: &Header,
        rest: &[u8],
        _: Patience,
    ) -> Result<()> {
        Smp::of(&[header.as_bytes(), rest].concat()).map(|request| self.requests.push(request))
    }

    fn recv(&mut self, _: Agent, into: &mut [u8]) -> Result<Option<Received>> {
        let (peer, len) = (MadAddress::directed(Port::FIRST), MAD_LEN);
        Ok(self.outcomes.pop_front().map(|outcome| {
            into.copy_from_slice(&outcome.unwrap_or_else(|request| *request.bytes()));
            match outcome {
                Ok(_) => Received::Message { from: peer, len },
                Err(_) => Received::Failed {
                    to: peer,
                    len,
                    error: Error::new(Status::Timeout, "silence"),
                },
            }
        }))
    }
}

macro_rules! unused {
    ($($($word:ident)+ ($this:ty $(, $argument:ty)*) -> $outcome:ty;)*) => {$(
        $($word)+ (self: $this $(, _: $argument)*) -> $outcome {
            unreachable!("a walk needs no verb")
        }
    )*};
}

// SAFETY: it takes no request.
unsafe impl DataPath for Mailbox {
    unused! {
        unsafe fn post_send(&mut Self, Qp, &[SendRequest<'_>]) -> Result<(), PostError>;
        unsafe fn post_recv(&mut Self, Qp, &[RecvRequest<'_>]) -> Result<(), PostError>;
        fn poll_cq(&mut Self, Cq, &mut [WorkCompletion]) -> Result<usize>;
    }
}

// SAFETY: it registers no memory.
unsafe impl Provider for Mailbox {
    fn query_device(&self) -> Result<DeviceAttr> {
        Ok(DeviceAttr::ZERO.with_capabilities(Capabilities::MANAGEMENT).with_port_count(1))
    }

    fn query_port(&self, _: Port) -> Result<PortAttr> {
        Ok(PortAttr::ZERO.with_link_layer(LinkLayer::InfiniBand))
    }

    fn poll(&mut self, _: Instant, _: &mut dyn FnMut(Notice)) -> Option<Instant> {
        None
    }

    fn mad_service(&mut self) -> Option<&mut dyn MadService> {
        Some(self)
    }

    fn random(&mut self) -> u32 {
        1
    }

    unused! {
        fn query_gid(&Self, Port, u32) -> Result<Gid>;
        fn query_pkey(&Self, Port, u16) -> Result<Pkey>;
        fn create_pd(&mut Self, Pd) -> Result<()>;
        unsafe fn destroy_pd(&mut Self, Pd) -> Result<()>;
        unsafe fn register(&mut Self, Mr, Location<'_>, &RegionAttr) -> Result<Keys>;
        unsafe fn reregister(&mut Self, Mr, Location<'_>, &RegionAttr) -> Result<Keys>;
        unsafe fn deregister(&mut Self, Mr) -> Result<()>;
        fn create_cq(&mut Self, Cq, u32) -> Result<()>;
        unsafe fn destroy_cq(&mut Self, Cq) -> Result<()>;
        fn create_qp(&mut Self, Qp, &QpConfig) -> Result<Qpn>;
        unsafe fn modify_qp(&mut Self, Qp, &QpAttr) -> Result<()>;
        fn query_qp(&Self, Qp) -> Result<QpAttr>;
        unsafe fn destroy_qp(&mut Self, Qp) -> Result<()>;
    }
}

// SAFETY: whatever is done to it, it touches no memory.
unsafe impl View for Mailbox {
    type View<'a> = &'a mut Self;

    fn view(&mut self) -> &mut Self {
        self
    }
}
