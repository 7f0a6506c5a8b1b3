//! Checks that move no data.

use anyhow::{Context, Result, ensure};
use bareverbs::{Access, Guid, PortState, QpState, QpType, Refused};

use crate::commands::selftest::bench::{Bench, compare};

pub(super) fn queries(bench: &mut Bench<'_>) -> Result<()> {
    ensure!(bench.attr.node_guid() != Guid::new(0), "the node GUID is 0");
    let port = bench.device.query_port(bench.port).context("query_port")?;
    ensure!(port.active_mtu() <= port.max_mtu(), "the active MTU is above the greatest");
    for index in 0..port.gid_table_len() {
        bench.device.query_gid(bench.port, index).context("query_gid")?;
    }
    for index in 0..port.pkey_table_len() {
        bench.device.query_pkey(bench.port, index).context("query_pkey")?;
    }
    let side = bench.side(QpType::Rc, None)?;
    let state = bench.device.query_qp(side.qp).context("query_qp")?.state();
    ensure!(state == QpState::Reset, "a new QP is in {state:?}");
    Ok(())
}

pub(super) fn port(bench: &mut Bench<'_>) -> Result<()> {
    let state = bench.device.query_port(bench.port)?.state();
    ensure!(state == PortState::Active, "it is {state:?}");
    ensure!(bench.path().is_ok(), "it had no address, or came up too late");
    Ok(())
}

pub(super) fn registration(bench: &mut Bench<'_>) -> Result<()> {
    for len in [1, 4097, 1 << 20] {
        let bytes = bench.pattern(len);
        let exposed = bench.exposed(&bytes, Access::REMOTE_READ | Access::REMOTE_WRITE)?;
        let registered = bench.device.query_region(&exposed)?.byte_len();
        ensure!(registered == len as u64, "a region of {len} bytes has {registered}");
        let buffer = bench.device.revoke(exposed).map_err(Refused::discard).context("revoke")?;
        compare("the region", &buffer, &bytes)?;
        bench.device.deregister(buffer).map_err(Refused::discard).context("deregister")?;
    }
    Ok(())
}
