//! A Linux bridge that snoops on IGMP and MLD follows the adapter into a group and out again.

use anyhow::{Context, Result};

use super::Rig;
use super::network::{Host, Network};
use crate::ui;

const GROUPS: [(Network, &str); 2] = [(Network::IPV4, "239.1.2.3"), (Network::IPV6, "ff0e::4791")];

impl Rig<'_> {
    /// This makes `eth0` a port of a bridge, so nothing else can follow it.
    pub(crate) fn snoop(mut self) -> Result<()> {
        // With `fastleave`, a group goes at once and not after queries that nobody answers.
        self.shell(&format!(
            "ip address flush dev eth0
             ip link add snooper up type bridge mcast_snooping 1 mcast_igmp_version 3 mcast_mld_version 2
             ip link set eth0 master snooper
             bridge link set dev eth0 fastleave on
             ip address add {} dev snooper",
            Network::IPV4.with_prefix(Host::Linux)
        ))?;
        for (network, group) in GROUPS {
            ui::heading(&format!("The firmware joins {group}, and leaves"));
            self.recording(&format!("join-{network}"), |rig| rig.join_and_leave(network, group))
                .and_then(|capture| capture.check_sound())
                .context(group)?;
        }
        self.guest.power_off()
    }

    fn join_and_leave(&mut self, network: Network, group: &str) -> Result<()> {
        let is_listed = format!("bridge mdb show | busybox grep 'port eth0 grp {group} '");
        let port = self.next_port();
        let mut firmware = self.boot_firmware(network, &format!("join {group} {port}"))?;
        firmware.wait_for(&format!("attached to {group}"))?;
        self.guest.wait_until(&is_listed)?;

        self.shell(&format!("echo >/dev/tcp/{}/{port}", network.ipv4().ip(Host::Board)))?;
        firmware.wait_for(&format!("detached from {group}"))?;
        // An entry would take 260 s to expire by itself.
        self.guest.wait_until(&format!("! {is_listed} >/dev/null"))?;
        firmware.expect_success()
    }
}
