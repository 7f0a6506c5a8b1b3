//! What every QEMU command line has in common.

use std::path::Path;
use std::process::Command;

use crate::setup::Qemu;

/// A machine with no devices and no network. It is always emulated, so that it behaves the same
/// with and without KVM.
pub(super) fn bare_machine(qemu: &Qemu) -> Command {
    let mut command = qemu.command();
    command.args(["-accel", "tcg", "-nodefaults", "-no-user-config", "-no-reboot"]);
    command.args(["-display", "none", "-nic", "none"]);
    command
}

/// Makes `value` fit for a list of options, in which a single comma would end it.
pub(super) fn escape(value: impl AsRef<Path>) -> String {
    value.as_ref().to_string_lossy().replace(',', ",,")
}
