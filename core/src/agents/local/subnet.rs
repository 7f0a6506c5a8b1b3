//! The local agent's answers to SMPs.

use super::{INVALID, Refusal, UNSUPPORTED, valid_if};
use crate::mad::smp::{GuidInfo, NodeDescription, NodeInfo, NodeType, PkeyTable, PortInfo, Smp};
use crate::mad::{Header, Method, Oui, Payload};
use crate::{
    DeviceChange, Gid, Guid, LinkLayer, Pkey, Port, PortAttr, PortChange, PortState, Provider,
    Result, Text, ports,
};

/// Physical states.
const POLLING: u8 = 2;
const DISABLED: u8 = 3;
/// The code for QDR, the fastest speed that is not an extended one.
const FASTEST_PLAIN_SPEED: u8 = 4;
/// That for NDR, the fastest that the extended field has.
const FASTEST_EXTENDED_SPEED: u8 = 128;

pub(super) fn answer<P: Provider + ?Sized>(
    provider: &mut P,
    port: Port,
    request: &Smp,
) -> Result<Smp, Refusal> {
    let header = request.header();
    let (is_set, modifier) = (header.method() == Method::SET, header.modifier());
    Ok(match header.attribute() {
        NodeInfo::ATTRIBUTE if !is_set => {
            valid_if(modifier == 0)?;
            request.response(&node_info(provider, port)?)
        }
        NodeDescription::ATTRIBUTE => {
            valid_if(modifier == 0)?;
            if is_set {
                set_description(provider, &request.read()?)?;
            }
            request.response(&NodeDescription::from(provider.query_device()?.description()))
        }
        PortInfo::ATTRIBUTE => {
            // The top bit only says that the manager knows of extended speeds.
            let number = u8::try_from(modifier & !(1 << 31)).map_err(|_| INVALID)?;
            let asked = if number == 0 { port } else { Port::new(number) };
            ports::check_port(provider, asked)?;
            if is_set {
                set_port(provider, asked, &request.read()?)?;
            }
            request.response(&port_info(provider, asked)?.with_local_port(port))
        }
        PkeyTable::ATTRIBUTE => {
            // The high half names a port of a switch.
            let block = modifier & 0xffff;
            if is_set {
                set_pkeys(provider, port, block, &request.read()?)?;
            }
            request.response(&pkeys(provider, port, block)?)
        }
        GuidInfo::ATTRIBUTE => {
            let present = guids(provider, port, modifier)?;
            // No provider takes further GUIDs, and a set passes over the port's own.
            let wanted = request.read::<GuidInfo>()?.entries();
            let mut pairs = wanted.iter().zip(present.entries()).skip(usize::from(modifier == 0));
            valid_if(!is_set || pairs.all(|(&wanted, present)| wanted == present))?;
            request.response(&present)
        }
        _ => return Err(UNSUPPORTED),
    })
}

fn node_info<P: Provider + ?Sized>(provider: &P, port: Port) -> Result<NodeInfo> {
    let device = provider.query_device()?;
    Ok(NodeInfo::ZERO
        .with_base_version(Header::BASE_VERSION)
        .with_class_version(Smp::CLASS_VERSION)
        .with_node_type(NodeType::Adapter)
        .with_port_count(device.port_count())
        .with_system_image_guid(device.system_image_guid())
        .with_node_guid(device.node_guid())
        .with_port_guid(provider.port_guid(port)?)
        .with_pkey_table_len(provider.query_port(port)?.pkey_table_len())
        .with_device_id((device.vendor_part_id() & 0xffff) as u16)
        .with_revision(device.hardware_version())
        .with_local_port(port)
        .with_vendor(Oui::new(device.vendor_id())))
}

fn set_description<P: Provider + ?Sized>(
    provider: &mut P,
    description: &NodeDescription,
) -> Result<(), Refusal> {
    let text = str::from_utf8(description.text()).ok().and_then(Text::new).ok_or(INVALID)?;
    Ok(provider.modify_device(&DeviceChange::ZERO.with_description(text))?)
}

/// The GIDs of an Ethernet port are IP addresses, so it has only its own GUID.
fn guid_table_len(attr: &PortAttr) -> u8 {
    match attr.link_layer() {
        LinkLayer::Ethernet => 1,
        _ => u8::try_from(attr.gid_table_len()).unwrap_or(u8::MAX),
    }
}

fn port_info<P: Provider + ?Sized>(provider: &P, port: Port) -> Result<PortInfo> {
    let attr = provider.query_port(port)?;
    let first_gid = match attr.link_layer() {
        LinkLayer::Ethernet => Gid::link_local(Guid::new(0)),
        _ => provider.query_gid(port, 0)?,
    };
    let code = u8::try_from(attr.active_speed()).unwrap_or(FASTEST_EXTENDED_SPEED);
    let (width, speed) = (attr.active_width(), code.min(FASTEST_PLAIN_SPEED));
    let count = |count: u32| u16::try_from(count).unwrap_or(u16::MAX);
    let info = PortInfo::ZERO
        .with_gid_prefix(first_gid.prefix())
        .with_lid(attr.lid())
        .with_sm_lid(attr.sm_lid())
        .with_capabilities(attr.capabilities())
        .with_enabled_widths(width)
        .with_supported_widths(width)
        .with_active_width(width)
        .with_supported_speeds(speed)
        .with_enabled_speeds(speed)
        .with_active_speed(speed)
        .with_active_extended_speed(code >> 4)
        .with_state(attr.state())
        .with_physical_state(attr.physical_state())
        .with_link_down_state(POLLING)
        .with_lmc(attr.lmc())
        .with_sm_service_level(attr.sm_service_level())
        .with_max_vls(attr.max_vls())
        .with_active_vls(attr.max_vls())
        .with_init_type_reply(attr.init_type_reply())
        .with_bad_pkey_count(count(attr.bad_pkey_count()))
        .with_bad_qkey_count(count(attr.bad_qkey_count()))
        .with_guid_table_len(guid_table_len(&attr))
        .with_subnet_timeout(attr.subnet_timeout());
    let info = attr.active_mtu().into_iter().fold(info, PortInfo::with_active_mtu);
    Ok(attr.max_mtu().into_iter().fold(info, PortInfo::with_max_mtu))
}

/// Whether a set leaves alone all that is a subnet manager's to choose, which no provider can change.
fn keeps_settings(old: &PortInfo, new: &PortInfo) -> bool {
    let addressing = |it: &PortInfo| {
        let (lids, manager) = ((it.lid(), it.lmc()), (it.sm_lid(), it.sm_service_level()));
        (it.m_key(), it.gid_prefix(), lids, manager, it.active_mtu(), it.subnet_timeout())
    };
    let codes = |it: &PortInfo| {
        [it.enabled_widths(), it.enabled_speeds(), it.link_down_state(), it.active_vls()]
    };
    addressing(old) == addressing(new)
        && [PortState::Nop, old.state()].contains(&new.state())
        && codes(old).into_iter().zip(codes(new)).all(|(old, new)| new == 0 || new == old)
}

fn set_port<P: Provider + ?Sized>(
    provider: &mut P,
    port: Port,
    new: &PortInfo,
) -> Result<(), Refusal> {
    let old = port_info(provider, port)?;
    valid_if(keeps_settings(&old, new))?;
    let change = match new.physical_state() {
        state if state == 0 || state == old.physical_state() => PortChange::ZERO,
        POLLING => PortChange::ZERO.with_shut_down(false),
        DISABLED => PortChange::ZERO.with_shut_down(true),
        _ => return Err(INVALID),
    };
    let change = change
        .with_bad_pkey_count_reset(new.bad_pkey_count() == 0 && old.bad_pkey_count() != 0)
        .with_bad_qkey_count_reset(new.bad_qkey_count() == 0 && old.bad_qkey_count() != 0);
    if change != PortChange::ZERO {
        provider.modify_port(port, &change)?;
    }
    Ok(())
}

/// The indices of a block of `LEN` entries, in a table of `len`. The table may end within it.
fn indices<const LEN: usize>(block: u32, len: u16) -> Result<impl Iterator<Item = u16>, Refusal> {
    let first = u16::try_from((block as usize).saturating_mul(LEN)).map_err(|_| INVALID)?;
    valid_if(first < len)?;
    Ok((first..len).take(LEN))
}

fn pkeys<P: Provider + ?Sized>(provider: &P, port: Port, block: u32) -> Result<PkeyTable, Refusal> {
    let indices =
        indices::<{ PkeyTable::LEN }>(block, provider.query_port(port)?.pkey_table_len())?;
    let mut entries = [Pkey::new(0); PkeyTable::LEN];
    for (entry, index) in entries.iter_mut().zip(indices) {
        *entry = provider.query_pkey(port, index)?;
    }
    Ok(PkeyTable::new(entries))
}

fn set_pkeys<P: Provider + ?Sized>(
    provider: &mut P,
    port: Port,
    block: u32,
    table: &PkeyTable,
) -> Result<(), Refusal> {
    let len = provider.query_port(port)?.pkey_table_len();
    let indices = || indices::<{ PkeyTable::LEN }>(block, len);
    valid_if(table.entries().iter().skip(indices()?.count()).all(|beyond| beyond.get() == 0))?;
    for (pkey, index) in table.entries().into_iter().zip(indices()?) {
        if provider.query_pkey(port, index)? != pkey {
            provider.set_pkey(port, index, pkey)?;
        }
    }
    Ok(())
}

fn guids<P: Provider + ?Sized>(provider: &P, port: Port, block: u32) -> Result<GuidInfo, Refusal> {
    let len = guid_table_len(&provider.query_port(port)?);
    let mut entries = [Guid::new(0); GuidInfo::LEN];
    for (entry, index) in entries.iter_mut().zip(indices::<{ GuidInfo::LEN }>(block, len.into())?) {
        *entry = match index {
            0 => provider.port_guid(port)?,
            _ => provider.query_gid(port, index.into())?.guid(),
        };
    }
    Ok(GuidInfo::new(entries))
}
