//! The provider that has agents and queries, and no other verb.

use std::{fmt, io};

use bareverbs::mad::perf::{ExtendedCounters, PortCounters};
use bareverbs::mad::smp::NodeType;
use bareverbs::provider::{DataPath, Location, MadService, Notice};
use bareverbs::raw::{Keys, PostError, RecvRequest, SendRequest};
use bareverbs::{
    Capabilities, Cq, DeviceAttr, Error, Gid, Guid, Instant, Mr, Pd, Pkey, Port, PortAttr,
    Provider, Qp, QpAttr, QpConfig, Qpn, RegionAttr, Result, Status, Text, WorkCompletion,
};

use super::inventory::{self, PortSummary};
use super::service::Service;
use crate::rdma_core::errno::REMOVED;
use crate::rdma_core::random::Random;

const NO_VERBS: Error = Error::new(Status::NotSupported, "the device is for management only");

/// An adapter of Linux's, driven through libibumad alone. From [`open`](super::open).
///
/// Its limits for all objects but agents are 0, and it has no events. What libibumad and sysfs do not
/// tell is 0 too, such as the MTUs: ask the port by SMP.
pub struct Management {
    name: String,
    attr: DeviceAttr,
    pub(super) service: Service,
    random: Random,
}

impl Management {
    pub(super) fn open(name: &str) -> io::Result<Self> {
        let adapter = inventory::adapter(name)?;
        if adapter.node_type == NodeType::Switch {
            let text = format!("{name} is a switch, and a device's ports start at 1");
            return Err(io::Error::new(io::ErrorKind::Unsupported, text));
        }
        let revision = adapter.hardware_version.trim_start_matches("0x");
        let attr = DeviceAttr::ZERO
            .with_name(Text::new(name).unwrap_or_default())
            .with_firmware_version(Text::new(&adapter.firmware_version).unwrap_or_default())
            .with_hardware_version(u32::from_str_radix(revision, 16).unwrap_or(0))
            .with_node_guid(adapter.node_guid)
            .with_system_image_guid(adapter.system_image_guid)
            .with_capabilities(Capabilities::MANAGEMENT | Capabilities::SYSTEM_IMAGE_GUID)
            .with_port_count(adapter.ports.last().map_or(0, |port| port.number.get()));
        Ok(Self {
            name: adapter.name,
            attr,
            service: Service::new(name)?,
            random: Random::default(),
        })
    }

    fn port(&self, port: Port) -> Result<PortSummary> {
        let ports = inventory::summarise(&self.name).map_err(|_| REMOVED)?.ports;
        let found = ports.into_iter().find(|summary| summary.number == port);
        found.ok_or(Error::new(Status::InvalidParameter, "port"))
    }
}

impl fmt::Debug for Management {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Management").field("name", &self.name).finish_non_exhaustive()
    }
}

// SAFETY: it takes no request.
unsafe impl DataPath for Management {
    unsafe fn post_send(&mut self, _: Qp, _: &[SendRequest<'_>]) -> Result<(), PostError> {
        Err(PostError::new(0, NO_VERBS))
    }

    unsafe fn post_recv(&mut self, _: Qp, _: &[RecvRequest<'_>]) -> Result<(), PostError> {
        Err(PostError::new(0, NO_VERBS))
    }

    fn poll_cq(&mut self, _: Cq, _: &mut [WorkCompletion]) -> Result<usize> {
        Err(NO_VERBS)
    }
}

// SAFETY: it registers no memory.
unsafe impl Provider for Management {
    fn query_device(&self) -> Result<DeviceAttr> {
        Ok(self.attr.with_description(self.service.sysfs.description()))
    }

    fn query_port(&self, port: Port) -> Result<PortAttr> {
        let (summary, sysfs) = (self.port(port)?, &self.service.sysfs);
        let (width, speed) = sysfs.width_and_speed(port).unwrap_or_default();
        Ok(PortAttr::ZERO
            .with_capabilities(summary.capabilities)
            .with_gid_table_len(sysfs.gid_table_len(port).max(1))
            .with_pkey_table_len(summary.pkeys.len().try_into().unwrap_or(u16::MAX))
            .with_lid(summary.lid)
            .with_sm_lid(summary.sm_lid)
            .with_state(summary.state)
            .with_lmc(summary.lmc)
            .with_sm_service_level(summary.sm_service_level)
            .with_active_width(width)
            .with_active_speed(speed)
            .with_physical_state(summary.physical_state)
            .with_link_layer(summary.link_layer))
    }

    fn query_gid(&self, port: Port, index: u32) -> Result<Gid> {
        let first = |it: PortSummary| u128::from(it.gid_prefix) << 64 | u128::from(it.guid.get());
        match self.service.sysfs.gid(port, index) {
            None if index == 0 => Ok(Gid::new(first(self.port(port)?).to_be_bytes())),
            gid => Ok(gid.unwrap_or(Gid::ZERO)),
        }
    }

    fn query_pkey(&self, port: Port, index: u16) -> Result<Pkey> {
        let entry = self.port(port)?.pkeys.get(usize::from(index)).copied();
        entry.ok_or(Error::new(Status::InvalidParameter, "index"))
    }

    fn port_guid(&self, port: Port) -> Result<Guid> {
        self.port(port).map(|summary| summary.guid)
    }

    fn port_counters(&self, port: Port) -> Result<(PortCounters, ExtendedCounters)> {
        self.service.sysfs.counters(port)
    }

    fn poll(&mut self, now: Instant, notify: &mut dyn FnMut(Notice)) -> Option<Instant> {
        self.service.poll(now, notify)
    }

    fn mad_service(&mut self) -> Option<&mut dyn MadService> {
        Some(&mut self.service)
    }

    fn random(&mut self) -> u32 {
        (self.random.next() >> 32) as u32
    }

    fn create_pd(&mut self, _: Pd) -> Result<()> {
        Err(NO_VERBS)
    }

    unsafe fn destroy_pd(&mut self, _: Pd) -> Result<()> {
        Err(NO_VERBS)
    }

    unsafe fn register(&mut self, _: Mr, _: Location<'_>, _: &RegionAttr) -> Result<Keys> {
        Err(NO_VERBS)
    }

    unsafe fn reregister(&mut self, _: Mr, _: Location<'_>, _: &RegionAttr) -> Result<Keys> {
        Err(NO_VERBS)
    }

    unsafe fn deregister(&mut self, _: Mr) -> Result<()> {
        Err(NO_VERBS)
    }

    fn create_cq(&mut self, _: Cq, _: u32) -> Result<()> {
        Err(NO_VERBS)
    }

    unsafe fn destroy_cq(&mut self, _: Cq) -> Result<()> {
        Err(NO_VERBS)
    }

    fn create_qp(&mut self, _: Qp, _: &QpConfig) -> Result<Qpn> {
        Err(NO_VERBS)
    }

    unsafe fn modify_qp(&mut self, _: Qp, _: &QpAttr) -> Result<()> {
        Err(NO_VERBS)
    }

    fn query_qp(&self, _: Qp) -> Result<QpAttr> {
        Err(NO_VERBS)
    }

    unsafe fn destroy_qp(&mut self, _: Qp) -> Result<()> {
        Err(NO_VERBS)
    }
}
