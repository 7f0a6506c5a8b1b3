//! What sysfs says of an adapter and libibumad does not. ibsim has none of it.

use std::fs;
use std::path::PathBuf;

use bareverbs::mad::perf::{ExtendedCounters, PortCounters};
use bareverbs::{Error, Gid, Port, Result, Status, Text};

pub(in crate::rdma_core) struct Sysfs(PathBuf);

impl Sysfs {
    pub(in crate::rdma_core) fn of(adapter: &str) -> Self {
        Self(PathBuf::from("/sys/class/infiniband").join(adapter))
    }

    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.0.join(file)).ok().map(|text| text.trim_end_matches('\n').into())
    }

    pub(super) fn description(&self) -> Text {
        self.read("node_desc").and_then(|text| Text::new(&text)).unwrap_or_default()
    }

    pub(super) fn gid_table_len(&self, port: Port) -> u32 {
        let entries = fs::read_dir(self.0.join(format!("ports/{port}/gids")));
        entries.map_or(0, |entries| entries.count().try_into().unwrap_or(u32::MAX))
    }

    pub(super) fn gid(&self, port: Port, index: u32) -> Option<Gid> {
        self.read(&format!("ports/{port}/gids/{index}"))?.parse().ok()
    }

    /// The first index that has `gid` for RoCEv2, or else the first that has it at all.
    pub(super) fn gid_index(&self, port: Port, gid: Gid) -> Option<u8> {
        let is_v2 = |index: &u8| {
            self.read(&format!("ports/{port}/gid_attrs/types/{index}"))
                .is_some_and(|it| it == "RoCE v2")
        };
        let table = (0..=u8::MAX).map_while(|index| Some((index, self.gid(port, index.into())?)));
        let mut indices =
            table.filter(|&(_, entry)| entry == gid).map(|(index, _)| index).peekable();
        let first = *indices.peek()?;
        indices.find(is_v2).or(Some(first))
    }

    /// The codes for a link's width and speed, as libibverbs has them.
    pub(super) fn width_and_speed(&self, port: Port) -> Option<(u8, u16)> {
        // Such as "100 Gb/sec (4X EDR)".
        let rate = self.read(&format!("ports/{port}/rate"))?;
        let (lanes, speed) = rate.split_once('(')?.1.trim_end_matches(')').split_once('X')?;
        let width = ["1", "4", "8", "12", "2"].iter().position(|&it| it == lanes)?;
        let speeds = ["SDR", "DDR", "QDR", "FDR10", "FDR", "EDR", "HDR", "NDR", "XDR"];
        let speed =
            speeds.iter().position(|&it| it == speed.trim()).or(speed.is_empty().then_some(0));
        Some((1 << width, speed.map_or(0, |speed| 1 << speed)))
    }

    pub(in crate::rdma_core) fn counters(
        &self,
        port: Port,
    ) -> Result<(PortCounters, ExtendedCounters)> {
        let read =
            |name: &str| self.read(&format!("ports/{port}/counters/{name}"))?.parse::<u64>().ok();
        let none = Error::new(Status::NotSupported, "the driver has no port counters");
        let wide = |name| read(name).unwrap_or(0);
        let word = |name| u16::try_from(wide(name)).unwrap_or(u16::MAX);
        let byte = |name| u8::try_from(wide(name)).unwrap_or(u8::MAX);
        let traffic = ExtendedCounters::ZERO
            .with_sent_words(read("port_xmit_data").ok_or(none)?)
            .with_received_words(wide("port_rcv_data"))
            .with_sent_packets(wide("port_xmit_packets"))
            .with_received_packets(wide("port_rcv_packets"));
        let errors = PortCounters::ZERO
            .with_symbol_errors(word("symbol_error"))
            .with_link_recoveries(byte("link_error_recovery"))
            .with_link_downs(byte("link_downed"))
            .with_receive_errors(word("port_rcv_errors"))
            .with_remote_errors(word("port_rcv_remote_physical_errors"))
            .with_relay_errors(word("port_rcv_switch_relay_errors"))
            .with_send_discards(word("port_xmit_discards"))
            .with_send_constraint_errors(byte("port_xmit_constraint_errors"))
            .with_receive_constraint_errors(byte("port_rcv_constraint_errors"))
            .with_link_integrity_errors(byte("local_link_integrity_errors").min(15))
            .with_buffer_overruns(byte("excessive_buffer_overrun_errors").min(15))
            .with_dropped_smps(word("VL15_dropped"))
            .with_send_waits(u32::try_from(wide("port_xmit_wait")).unwrap_or(u32::MAX));
        Ok((errors, traffic))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A directory with these files of port 1.
    fn with_files(name: &str, files: &[(&str, &str)], check: impl FnOnce(&Sysfs)) {
        let root = std::env::temp_dir().join(format!("bareverbs-{name}-{}", std::process::id()));
        for (file, text) in files {
            let path = root.join("ports/1").join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        check(&Sysfs(root.clone()));
        fs::remove_dir_all(root).unwrap();
    }

    #[test]
    fn a_gid_is_found_where_it_is_for_rocev2() {
        let files = [
            ("gids/0", "fe80::1"),
            ("gids/1", "fe80::2"),
            ("gids/2", "fe80::1"),
            ("gid_attrs/types/2", "RoCE v2"),
        ];
        with_files("gids", &files, |sysfs| {
            let index = |gid: &str| sysfs.gid_index(Port::FIRST, gid.parse().unwrap());
            assert_eq!(["fe80::1", "fe80::2", "fe80::3"].map(index), [Some(2), Some(1), None]);
        });
    }

    #[test]
    fn rates_and_counters_are_read_and_a_narrow_counter_stops_at_its_top() {
        let files = [
            ("rate", "100 Gb/sec (4X EDR)"),
            ("counters/port_xmit_data", "5000000000"),
            ("counters/link_downed", "300"),
        ];
        with_files("counters", &files, |sysfs| {
            assert_eq!(sysfs.width_and_speed(Port::FIRST), Some((2, 32)));
            let (errors, traffic) = sysfs.counters(Port::FIRST).unwrap();
            assert_eq!((errors.link_downs(), traffic.sent_words()), (255, 5_000_000_000));
            assert_eq!(sysfs.counters(Port::new(2)).unwrap_err().status(), Status::NotSupported);
        });
    }
}
