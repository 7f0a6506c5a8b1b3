//! UD QPs.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::{Context, Result, ensure};
use bareverbs::{
    AddressVector, Ah, Capabilities, Destination, Gid, Grh, Lid, LinkLayer, Qkey, QpType, Qpn,
    Request,
};

use crate::commands::selftest::bench::{
    Bench, Made, Side, arrived, compare, expect_immediate, skip_unless,
};

const QKEY: Qkey = Qkey::new(0x5e1f_7e57);
const NO_LID: Lid = Lid::new(0);
/// Groups of the scopes that stay within a site, and on a link.
const GROUP_4: Ipv4Addr = Ipv4Addr::new(239, 255, 94, 31);
const GROUP_6: Ipv6Addr = Ipv6Addr::new(0xff12, 0, 0, 0, 0, 0, 0, 0x5e1f);

fn started(bench: &mut Bench<'_>) -> Result<Side> {
    let side = bench.side(QpType::Ud, None)?;
    bench.device.start_qp(side.qp, bench.port, QKEY).context("modify_qp")?;
    Ok(side)
}

fn address_handle(bench: &mut Bench<'_>, path: &AddressVector) -> Result<Ah> {
    let ah = bench.device.create_ah(bench.pd, path).context("create_ah")?;
    bench.made.push(Made::Ah(ah));
    Ok(ah)
}

/// Sends one datagram, and checks each member's copy.
fn deliver(
    bench: &mut Bench<'_>,
    (from, to): (Side, Destination),
    members: &[Side],
    (len, immediate): (usize, Option<u32>),
) -> Result<()> {
    let (bytes, qpn) = (bench.pattern(len), bench.device.qpn(from.qp)?);
    members.iter().try_for_each(|&side| bench.await_message(side, Grh::PREFIX_LEN + len))?;
    let request = Request::send_to(bench.buffer(&bytes)?, to);
    drop(bench.perform(from, immediate.into_iter().fold(request, Request::with_immediate))?);
    members.iter().try_for_each(|&side| {
        let received = bench.done(side)?;
        let sender = received.sender().map(|sender| sender.qpn);
        ensure!(sender == Some(qpn), "the sender is {sender:?}, not {qpn:?}");
        expect_immediate(&received, immediate)?;
        compare("the datagram", arrived(received).get(Grh::PREFIX_LEN..).unwrap_or(&[]), &bytes)
    })
}

pub(super) fn unicast(bench: &mut Bench<'_>) -> Result<()> {
    bench.needs(Capabilities::UD)?;
    let ah = address_handle(bench, &bench.path()?)?;
    let (from, to) = (started(bench)?, started(bench)?);
    let destination = Destination::new(ah, bench.device.qpn(to.qp)?, QKEY);
    [(1, None), (100, Some(0x0102_0304)), (bench.mtu()?, None)]
        .into_iter()
        .try_for_each(|datagram| deliver(bench, (from, destination), &[to], datagram))
}

pub(super) fn multicast(bench: &mut Bench<'_>) -> Result<()> {
    bench.needs(Capabilities::UD | Capabilities::MULTICAST)?;
    let is_roce = bench.device.query_port(bench.port)?.link_layer() == LinkLayer::Ethernet;
    skip_unless(is_roce, "on InfiniBand a group needs the subnet administrator")?;
    let source = bench.path()?.grh().source();
    let group = Gid::from(if source.ip().is_ipv4() { GROUP_4.into() } else { IpAddr::V6(GROUP_6) });
    let path = AddressVector::new(bench.port, source, group);
    let ah = address_handle(bench, &path.with_grh(path.grh().with_hop_limit(1)))?;
    let (from, members) = (started(bench)?, [started(bench)?, started(bench)?]);
    let mut attached = Vec::new();
    let delivered = members
        .iter()
        .try_for_each(|side| {
            bench.device.attach_multicast(side.qp, group, NO_LID).map(|()| attached.push(side.qp))
        })
        .context("attach_multicast")
        .and_then(|()| {
            let to = Destination::new(ah, Qpn::MULTICAST, QKEY);
            deliver(bench, (from, to), &members, (100, None))
        });
    let detached =
        attached.into_iter().try_for_each(|qp| bench.device.detach_multicast(qp, group, NO_LID));
    delivered.and(detached.context("detach_multicast"))
}
