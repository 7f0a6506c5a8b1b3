//! The adapters and ports that libibumad knows.

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bareverbs::mad::smp::NodeType;
use bareverbs::{Guid, Lid, LinkLayer, Pkey, Port, PortCapabilities, PortState};

use crate::rdma_core::ffi::{Umad, umad_ca, umad_port};

/// An adapter, as `ibstat` shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AdapterSummary {
    /// Its name, such as `mlx5_0`.
    pub name: String,
    /// What it is to the fabric.
    pub node_type: NodeType,
    /// Its maker's name for it. It may be empty, like the two versions.
    pub model: String,
    /// The version of its firmware.
    pub firmware_version: String,
    /// The version of its hardware.
    pub hardware_version: String,
    /// Its GUID.
    pub node_guid: Guid,
    /// The GUID that the adapters of one system share.
    pub system_image_guid: Guid,
    /// Its ports, in order. libibumad knows at most 9.
    pub ports: Vec<PortSummary>,
}

/// A port, as `ibstat` shows it, and its partitions.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortSummary {
    /// Its number: 0 only on a switch.
    pub number: Port,
    /// Its GUID.
    pub guid: Guid,
    /// The high half of its first GID.
    pub gid_prefix: u64,
    /// Its logical state.
    pub state: PortState,
    /// The code for its physical state: 2 is polling, 3 is disabled and 5 is up.
    pub physical_state: u8,
    /// Its link's rate in Gb/s, rounded down.
    pub rate: u32,
    /// Its base LID.
    pub lid: Lid,
    /// How many low bits of a LID select a path.
    pub lmc: u8,
    /// The LID of its subnet manager.
    pub sm_lid: Lid,
    /// The service level that reaches its subnet manager.
    pub sm_service_level: u8,
    /// What it can do.
    pub capabilities: PortCapabilities,
    /// What it is plugged into.
    pub link_layer: LinkLayer,
    /// Its P_Key table, with 0 for an empty entry.
    pub pkeys: Vec<Pkey>,
}

/// The adapters' names, sorted. There are none if the kernel has no RDMA support.
///
/// # Errors
///
/// `NotFound` if libibumad is not installed. The message names the package.
pub fn adapter_names() -> io::Result<Vec<String>> {
    let (umad, mut names) = (Umad::load()?, Vec::new());
    // SAFETY: the list is ours until it is freed, and each of its nodes has a C string.
    unsafe {
        let first = (umad.umad_get_ca_device_list)();
        let nodes = std::iter::successors(first.as_ref(), |node| node.next.as_ref());
        names.extend(nodes.map(|node| CStr::from_ptr(node.ca_name).to_string_lossy().into_owned()));
        (umad.umad_free_ca_device_list)(first);
    }
    names.sort();
    Ok(names)
}

/// Every adapter.
///
/// # Errors
///
/// Those of [`adapter`].
pub fn adapters() -> io::Result<Vec<AdapterSummary>> {
    adapter_names()?.iter().map(|name| summarise(name)).collect()
}

/// An adapter, as it is now.
///
/// # Errors
///
/// `NotFound` if there is no such adapter or libibumad is not installed, and whatever kept the library
/// from reading about it.
pub fn adapter(name: &str) -> io::Result<AdapterSummary> {
    check_name(name).and_then(|()| summarise(name))
}

/// The first active port, and its adapter's name. InfiniBand ports come before Ethernet ones.
///
/// # Errors
///
/// Those of [`adapters`].
pub fn active_port() -> io::Result<Option<(String, PortSummary)>> {
    adapters().map(best_port)
}

fn best_port(adapters: Vec<AdapterSummary>) -> Option<(String, PortSummary)> {
    let ports = adapters.into_iter().flat_map(|AdapterSummary { name, ports, .. }| {
        ports.into_iter().map(move |port| (name.clone(), port))
    });
    ports
        .filter(|(_, port)| port.state == PortState::Active)
        .min_by_key(|(_, port)| port.link_layer == LinkLayer::Ethernet)
}

/// The file that a subnet manager keeps open, so that its port says that it has one.
///
/// # Errors
///
/// `NotFound` if there is no such adapter or port, the `ib_umad` module is not loaded, or libibumad is
/// not installed.
pub fn issm_path(adapter: &str, port: Port) -> io::Result<PathBuf> {
    check_name(adapter)?;
    let (umad, name, mut path) = (Umad::load()?, CString::new(adapter)?, [0; 256]);
    // SAFETY: the name is a C string, and the buffer has that many bytes.
    let result = unsafe {
        (umad.umad_get_issm_path)(name.as_ptr(), port.get().into(), path.as_mut_ptr(), 256)
    };
    if result < 0 {
        let text = format!("{adapter} has no port {port} for management: is ib_umad loaded?");
        return Err(io::Error::new(ErrorKind::NotFound, text));
    }
    Ok(OsStr::from_bytes(&until_zero(&path)).into())
}

/// libibumad makes a path of whatever name it gets.
fn check_name(name: &str) -> io::Result<()> {
    let names = adapter_names()?;
    if names.iter().any(|known| known == name) {
        return Ok(());
    }
    let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    let text = format!("there is no adapter \"{name}\": the kernel has {known}");
    Err(io::Error::new(ErrorKind::NotFound, text))
}

pub(super) fn summarise(name: &str) -> io::Result<AdapterSummary> {
    let (umad, c_name, mut ca) = (Umad::load()?, CString::new(name)?, umad_ca::default());
    // SAFETY: the name is a C string.
    let result: c_int = unsafe { (umad.umad_get_ca)(c_name.as_ptr(), &mut ca) };
    if result < 0 {
        let cause = io::Error::from_raw_os_error(result.saturating_abs());
        return Err(io::Error::new(cause.kind(), format!("cannot read about {name}: {cause}")));
    }
    // SAFETY: each port that is not null, and its P_Keys, live until the adapter is released.
    let ports = ca.ports.iter().filter_map(|port| unsafe { Some(port_summary(port.as_ref()?)) });
    let summary = AdapterSummary {
        name: name.to_owned(),
        node_type: NodeType::from_code(narrow(ca.node_type)),
        model: text(&ca.ca_type),
        firmware_version: text(&ca.fw_ver),
        hardware_version: text(&ca.hw_ver),
        node_guid: Guid::new(u64::from_be(ca.node_guid)),
        system_image_guid: Guid::new(u64::from_be(ca.system_guid)),
        ports: ports.collect(),
    };
    // SAFETY: it was filled in above, and is released once.
    unsafe { (umad.umad_release_ca)(&mut ca) };
    Ok(summary)
}

/// # Safety
///
/// `pkeys` is null, or has `pkeys_size` entries.
unsafe fn port_summary(port: &umad_port) -> PortSummary {
    let len = if port.pkeys.is_null() { 0 } else { port.pkeys_size as usize };
    PortSummary {
        number: Port::new(port.portnum.try_into().unwrap_or(0)),
        guid: Guid::new(u64::from_be(port.port_guid)),
        gid_prefix: u64::from_be(port.gid_prefix),
        state: PortState::from_code(narrow(port.state)),
        physical_state: narrow(port.phys_state),
        rate: port.rate,
        lid: Lid::new(narrow(port.base_lid)),
        lmc: narrow(port.lmc),
        sm_lid: Lid::new(narrow(port.sm_lid)),
        sm_service_level: narrow(port.sm_sl),
        capabilities: PortCapabilities::from_bits_retain(u32::from_be(port.capmask)),
        link_layer: match text(&port.link_layer).as_str() {
            "Ethernet" => LinkLayer::Ethernet,
            // The library says "IB" where the kernel does not say.
            "InfiniBand" | "IB" => LinkLayer::InfiniBand,
            _ => LinkLayer::Unspecified,
        },
        // SAFETY: the caller knows that there are that many.
        pkeys: (0..len).map(|index| Pkey::new(unsafe { port.pkeys.add(index).read() })).collect(),
    }
}

fn narrow<T: TryFrom<u32> + Default>(value: u32) -> T {
    value.try_into().unwrap_or_default()
}

fn until_zero(field: &[c_char]) -> Vec<u8> {
    field.iter().map(|byte| byte.to_ne_bytes()[0]).take_while(|&byte| byte != 0).collect()
}

fn text(field: &[c_char]) -> String {
    String::from_utf8_lossy(&until_zero(field)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapter(name: &str, ports: &[(PortState, LinkLayer)]) -> AdapterSummary {
        // SAFETY: it has no P_Keys.
        let blank = unsafe { port_summary(&umad_port::default()) };
        let port = |(&(state, link_layer), number)| PortSummary {
            number: Port::new(number),
            state,
            link_layer,
            ..blank.clone()
        };
        AdapterSummary {
            name: name.into(),
            node_type: NodeType::Adapter,
            model: String::new(),
            firmware_version: String::new(),
            hardware_version: String::new(),
            node_guid: blank.guid,
            system_image_guid: blank.guid,
            ports: ports.iter().zip(1..).map(port).collect(),
        }
    }

    #[test]
    fn the_first_active_infiniband_port_is_preferred() {
        use LinkLayer::{Ethernet, InfiniBand};
        use PortState::{Active, Down, Init};
        let best = |adapters| best_port(adapters).map(|(name, port)| (name, port.number.get()));
        let roce = adapter("a", &[(Down, Ethernet), (Active, Ethernet)]);
        let real = adapter("b", &[(Init, InfiniBand), (Active, InfiniBand), (Active, InfiniBand)]);
        assert_eq!(best(vec![roce.clone(), real]), Some(("b".into(), 2)));
        assert_eq!(best(vec![roce]), Some(("a".into(), 2)));
        assert_eq!(best(vec![adapter("c", &[(Init, InfiniBand)])]), None);
    }
}
