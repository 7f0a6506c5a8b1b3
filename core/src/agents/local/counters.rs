//! The local agent's answers about performance.

use super::{Refusal, UNSUPPORTED};
use crate::mad::perf::{ClassPortInfo, CounterMask, ExtendedCounters, PerfMad, PortCounters};
use crate::mad::{Header, Method, Payload};
use crate::{Port, Provider, Result, ports};

/// An answer goes out in the poll that brings its request. This allows for a second between polls.
const RESPONSE_TIME: u8 = 18;

pub(super) fn answer<P: Provider + ?Sized>(
    provider: &mut P,
    request: &PerfMad,
) -> Result<PerfMad, Refusal> {
    let is_set = request.header().method() == Method::SET;
    Ok(match request.header().attribute() {
        ClassPortInfo::ATTRIBUTE if !is_set => request.response(
            &ClassPortInfo::ZERO
                .with_base_version(Header::BASE_VERSION)
                .with_class_version(PerfMad::CLASS_VERSION)
                .with_capabilities(ClassPortInfo::EXTENDED_TOTALS)
                .with_response_time(RESPONSE_TIME),
        ),
        PortCounters::ATTRIBUTE => {
            let asked: PortCounters = request.read()?;
            let (errors, traffic) = read(provider, asked.port(), is_set.then(|| asked.selected()))?;
            let narrow = |count| u32::try_from(count).unwrap_or(u32::MAX);
            request.response(
                &errors
                    .with_port(asked.port())
                    .with_selected(asked.selected())
                    .with_sent_words(narrow(traffic.sent_words()))
                    .with_received_words(narrow(traffic.received_words()))
                    .with_sent_packets(narrow(traffic.sent_packets()))
                    .with_received_packets(narrow(traffic.received_packets())),
            )
        }
        ExtendedCounters::ATTRIBUTE => {
            let asked: ExtendedCounters = request.read()?;
            // The first four are the last four of the narrow ones, in the same order.
            let selected = CounterMask::from_bits_retain(asked.selected() << 12);
            let (_, traffic) = read(provider, asked.port(), is_set.then_some(selected))?;
            request.response(&traffic.with_port(asked.port()).with_selected(asked.selected()))
        }
        _ => return Err(UNSUPPORTED),
    })
}

fn read<P: Provider + ?Sized>(
    provider: &mut P,
    port: Port,
    reset: Option<CounterMask>,
) -> Result<(PortCounters, ExtendedCounters)> {
    ports::check_port(provider, port)?;
    reset.into_iter().try_for_each(|which| provider.reset_port_counters(port, which))?;
    provider.port_counters(port)
}
