//! The local agent, which answers for a port from what its provider says of it.

mod counters;
mod subnet;

use crate::error::ensure;
use crate::mad::perf::PerfMad;
use crate::mad::smp::Smp;
use crate::mad::{AgentConfig, Class, Datagram, Header, MadStatus, Method};
use crate::{Error, LinkLayer, MadAddress, Port, Provider, Qpn, Result, Status};

/// Why a request is not carried out.
enum Refusal {
    Status(MadStatus),
    Failure(Error),
}

const UNSUPPORTED: Refusal = Refusal::Status(MadStatus::UNSUPPORTED_ATTRIBUTE);
const INVALID: Refusal = Refusal::Status(MadStatus::INVALID_FIELD);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error.status() {
            Status::NotSupported => UNSUPPORTED,
            Status::InvalidParameter => INVALID,
            _ => Self::Failure(error),
        }
    }
}

const fn valid_if(condition: bool) -> Result<(), Refusal> {
    if condition { Ok(()) } else { Err(INVALID) }
}

/// The response to a request that came in by `port`, or the provider's failure.
pub(crate) fn answer<P: Provider + ?Sized>(
    provider: &mut P,
    port: Port,
    request: &Datagram,
) -> Result<Datagram> {
    respond(request, |clean| match Smp::of(clean) {
        Ok(smp) => subnet::answer(provider, port, &smp).map(|smp| *smp.bytes()),
        Err(_) => answer_performance(provider, clean),
    })
}

fn answer_performance<P: Provider + ?Sized>(
    provider: &mut P,
    request: &Datagram,
) -> Result<Datagram, Refusal> {
    counters::answer(provider, &PerfMad::of(request)?).map(|mad| *mad.bytes())
}

/// Has `serve` answer a request that is of a known class and method.
fn respond(
    request: &Datagram,
    serve: impl FnOnce(&Datagram) -> Result<Datagram, Refusal>,
) -> Result<Datagram> {
    // A request's status means nothing, and must not keep its attribute from being read.
    let (header, mut clean) = (Header::of_datagram(request), *request);
    header.with_status(MadStatus::SUCCESS).write(&mut clean);
    let outcome = check(&header).and_then(|()| serve(&clean));
    outcome.or_else(|refusal| match refusal {
        Refusal::Status(status) => Ok(refuse(request, status)),
        Refusal::Failure(error) => Err(error),
    })
}

fn check(header: &Header) -> Result<(), Refusal> {
    let is_known = header.class().is_subnet() || header.class() == Class::PERFORMANCE;
    if !is_known || (header.base_version(), header.class_version()) != (Header::BASE_VERSION, 1) {
        Err(Refusal::Status(MadStatus::BAD_VERSION))
    } else if matches!(header.method(), Method::GET | Method::SET) {
        Ok(())
    } else {
        Err(Refusal::Status(MadStatus::UNSUPPORTED_METHOD))
    }
}

fn refuse(request: &Datagram, status: MadStatus) -> Datagram {
    let mut response = *request;
    Header::of_datagram(request).response(status).write(&mut response);
    Smp::of(request).map_or(response, |smp| *smp.refusal(status).bytes())
}

/// For a requester who can be told of a failure only by a status.
fn or_busy(response: Result<Datagram>, request: &Datagram) -> Datagram {
    response.unwrap_or_else(|_| refuse(request, MadStatus::BUSY))
}

/// Answers a peer's request that no agent takes, and says whether it was one for the local agent. No
/// SMP is: a peer must not change partitions through QP 1.
pub(super) fn serve_peer<P: Provider + ?Sized>(
    provider: &mut P,
    from: &MadAddress,
    mad: &Datagram,
) -> bool {
    let header = Header::of_datagram(mad);
    let is_ours = header.class() == Class::PERFORMANCE && check(&header).is_ok();
    if is_ours {
        let response = or_busy(respond(mad, |clean| answer_performance(provider, clean)), mad);
        // If it is lost, the peer asks again.
        let _ = provider.send_mad(from, &response);
    }
    is_ours
}

/// Sends an agent's datagram. If that is an SMP for its own port, the response goes in `looped`.
pub(super) fn send<P: Provider + ?Sized>(
    provider: &mut P,
    looped: &mut Option<(MadAddress, Datagram)>,
    to: &MadAddress,
    mad: &Datagram,
) -> Result<()> {
    if !is_for_own_port(mad) {
        return provider.send_mad(to, mad);
    }
    ensure(looped.is_none(), Status::Pending, "the local agent")?;
    *looped = Some((*to, or_busy(answer(provider, to.path().port(), mad), mad)));
    Ok(())
}

fn is_for_own_port(mad: &Datagram) -> bool {
    Smp::of(mad).is_ok_and(|smp| smp.is_local() && !smp.header().method().is_response())
}

fn has_subnet<P: Provider + ?Sized>(provider: &P, port: Port) -> Result<bool> {
    Ok(provider.query_port(port)?.link_layer() != LinkLayer::Ethernet)
}

/// Checks that an agent can get the requests that it asks for.
pub(crate) fn check_agent<P: Provider + ?Sized>(
    provider: &P,
    port: Port,
    config: &AgentConfig,
) -> Result<()> {
    let serves_smps = config.class().is_subnet() && config.methods().bits() != 0;
    let subject = "no SMP comes to an Ethernet port";
    ensure(!serves_smps || has_subnet(provider, port)?, Status::NotSupported, subject)
}

/// Checks that an SMP, of which `message` may be only the start, can go to `to`.
pub(crate) fn check_smp<P: Provider + ?Sized>(
    provider: &P,
    to: &MadAddress,
    message: &[u8],
) -> Result<()> {
    ensure(to.qpn() == Qpn::SMI, Status::InvalidParameterMix, "an SMP goes to QP 0")?;
    let mad = core::array::from_fn(|index| message.get(index).copied().unwrap_or(0));
    let can_go = is_for_own_port(&mad) || has_subnet(provider, to.path().port())?;
    let subject = "on Ethernet, an SMP reaches only its own port, by a directed route of no hops";
    ensure(can_go, Status::NotSupported, subject)
}
