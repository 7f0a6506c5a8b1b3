//! What sysfs says of a PCI device. Any user may read it, so most mistakes are named before a
//! privilege is needed.

use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs};

use super::cannot;

const MELLANOX: u32 = 0x15b3;
/// ConnectX-5 and later.
const PARTS: RangeInclusive<u32> = 0x1017..=0x10ff;
const LISTING: &str = "`lspci -D -d 15b3:` lists the cards";

/// Drivers that make no DMA of their own, so that the kernel lets them share a group with VFIO.
const HARMLESS: [&str; 2] = ["pci-stub", "pcieport"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PciAddress {
    domain: u32,
    bus: u32,
    device: u32,
    function: u32,
}

impl PciAddress {
    fn parse(text: &str) -> Option<Self> {
        let number = |digits: &str, most: u32| {
            let is_hex = digits.bytes().all(|digit| digit.is_ascii_hexdigit());
            u32::from_str_radix(digits, 16).ok().filter(|&number| is_hex && number <= most)
        };
        let (rest, function) = text.rsplit_once('.')?;
        let (rest, device) = rest.rsplit_once(':')?;
        let (domain, bus) = rest.split_once(':').unwrap_or(("0", rest));
        Some(Self {
            domain: number(domain, u32::MAX)?,
            bus: number(bus, 0xff)?,
            device: number(device, 0x1f)?,
            function: number(function, 7)?,
        })
    }
}

impl FromStr for PciAddress {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        Self::parse(text).ok_or_else(|| {
            let message = format!("{text:?} is not a PCI address such as 0000:03:00.0: {LISTING}");
            io::Error::new(ErrorKind::InvalidInput, message)
        })
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { domain, bus, device, function } = self;
        write!(out, "{domain:04x}:{bus:02x}:{device:02x}.{function}")
    }
}

/// What only the PCI configuration tells of a card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(crate) part: u32,
    pub(crate) revision: u32,
}

/// A ConnectX that is behind an IOMMU and bound to VFIO.
#[derive(Debug)]
pub(super) struct Slot {
    pub(super) address: PciAddress,
    pub(super) identity: Identity,
    /// The number of its IOMMU group.
    pub(super) group: String,
    directory: PathBuf,
}

impl Slot {
    pub(super) fn find(sysfs: &Path, address: PciAddress) -> io::Result<Self> {
        let refuse = |kind, message: String| Err(io::Error::new(kind, message));
        let directory = sysfs.join(format!("bus/pci/devices/{address}"));
        if !directory.exists() {
            return refuse(
                ErrorKind::NotFound,
                format!("there is no PCI device {address}: {LISTING}"),
            );
        }
        let [vendor, part, revision] =
            ["vendor", "device", "revision"].map(|name| number(&directory.join(name)));
        let (vendor, part, revision) = (vendor?, part?, revision?);
        if vendor != MELLANOX || !PARTS.contains(&part) {
            let message = format!(
                "{address} is {vendor:04x}:{part:04x}, not a ConnectX-5 or later: {LISTING}"
            );
            return refuse(ErrorKind::Unsupported, message);
        }

        // VFIO's mode without an IOMMU makes up a group of this name.
        let name = fs::read_to_string(directory.join("iommu_group/name")).unwrap_or_default();
        let Some(group) =
            link_name(&directory.join("iommu_group")).filter(|_| name.trim() != "vfio-noiommu")
        else {
            let advice =
                "turn it on in the machine's firmware, and on Intel boot with intel_iommu=on";
            return refuse(
                ErrorKind::Unsupported,
                format!("{address} is behind no IOMMU: {advice}"),
            );
        };
        let driver = link_name(&directory.join("driver"));
        if !driver.as_deref().is_some_and(is_vfio) {
            let driver = driver.as_deref().unwrap_or("no driver");
            let advice = format!("run `driverctl --nosave set-override {address} vfio-pci`");
            return refuse(
                ErrorKind::ResourceBusy,
                format!("{address} is bound to {driver}, not to vfio-pci: {advice}"),
            );
        }
        Ok(Self { address, identity: Identity { part, revision }, group, directory })
    }

    /// For a group that the kernel will not hand over.
    pub(super) fn shared_group(&self) -> io::Error {
        let members = fs::read_dir(self.directory.join("iommu_group/devices"))
            .into_iter()
            .flatten()
            .flatten();
        let mut rivals = Vec::from_iter(members.filter_map(|member| {
            let driver = link_name(&member.path().join("driver"))?;
            let is_rival = !is_vfio(&driver) && !HARMLESS.contains(&&*driver);
            is_rival.then(|| format!("{} ({driver})", member.file_name().display()))
        }));
        rivals.sort();
        let rivals = if rivals.is_empty() { "its other devices".into() } else { rivals.join(", ") };
        let Self { address, group, .. } = self;
        let message = format!(
            "{address} shares IOMMU group {group}: unbind {rivals}, or bind them to vfio-pci too"
        );
        io::Error::new(ErrorKind::ResourceBusy, message)
    }
}

/// vfio-pci has variants, such as `mlx5_vfio_pci`.
fn is_vfio(driver: &str) -> bool {
    driver.contains("vfio")
}

fn link_name(link: &Path) -> Option<String> {
    Some(fs::read_link(link).ok()?.file_name()?.to_string_lossy().into_owned())
}

fn number(file: &Path) -> io::Result<u32> {
    let parse = |text: String| {
        let number = u32::from_str_radix(text.trim().trim_start_matches("0x"), 16);
        number.map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
    };
    fs::read_to_string(file)
        .and_then(parse)
        .map_err(|error| cannot(format_args!("read {}", file.display()), error))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn an_address_is_read_with_or_without_its_domain() {
        let canonical = |text: &str| text.parse::<PciAddress>().ok().map(|it| it.to_string());
        assert_eq!(canonical("3B:00.1").unwrap(), "0000:3b:00.1");
        assert_eq!(canonical("10000:01:1f.7").unwrap(), "10000:01:1f.7");
        for text in [
            "",
            "mlx5_0",
            "03:00",
            "03:20.0",
            "03:00.8",
            "100:00.0",
            "+3:00.0",
            "../03:00.0",
            "0:0:0:0.0",
        ] {
            assert_eq!(canonical(text), None, "{text}");
        }
    }

    #[test]
    fn each_step_of_the_set_up_is_asked_for_in_turn() {
        let sysfs = tempfile::tempdir().unwrap();
        let (devices, group) =
            (sysfs.path().join("bus/pci/devices"), sysfs.path().join("groups/12"));
        let card = devices.join("0000:03:00.0");
        let find = || Slot::find(sysfs.path(), "03:00.0".parse().unwrap());
        let expect = |wanted: &str| {
            let message = find().unwrap_err().to_string();
            assert!(message.contains(wanted) && !message.contains('\n'), "{message}");
        };

        expect("there is no PCI device 0000:03:00.0");
        fs::create_dir_all(&card).unwrap();
        for (name, text) in [("vendor", "0x15b3\n"), ("device", "0x1015\n"), ("revision", "0x01\n")]
        {
            fs::write(card.join(name), text).unwrap();
        }
        expect("is 15b3:1015, not a ConnectX-5");
        fs::write(card.join("device"), "0x101d\n").unwrap();
        expect("behind no IOMMU");
        fs::create_dir_all(&group).unwrap();
        fs::write(group.join("name"), "vfio-noiommu\n").unwrap();
        symlink(&group, card.join("iommu_group")).unwrap();
        expect("behind no IOMMU");
        fs::remove_file(group.join("name")).unwrap();
        expect("is bound to no driver");
        symlink("drivers/mlx5_core", card.join("driver")).unwrap();
        expect("is bound to mlx5_core");
        fs::remove_file(card.join("driver")).unwrap();
        symlink("drivers/vfio-pci", card.join("driver")).unwrap();
        let slot = find().unwrap();
        assert_eq!((&*slot.group, slot.identity), ("12", Identity { part: 0x101d, revision: 1 }));

        symlink(&devices, group.join("devices")).unwrap();
        for (address, driver) in [("0000:00:01.0", "pcieport"), ("0000:03:00.1", "mlx5_core")] {
            fs::create_dir(devices.join(address)).unwrap();
            symlink(driver, devices.join(address).join("driver")).unwrap();
        }
        assert!(
            slot.shared_group()
                .to_string()
                .contains("group 12: unbind 0000:03:00.1 (mlx5_core), or")
        );
    }
}
