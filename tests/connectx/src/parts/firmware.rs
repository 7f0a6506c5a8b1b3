//! How far bring-up has come, and what it has set.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    #[default]
    Disabled,
    Enabled,
    /// It has its boot pages.
    Booted,
    Running,
    TornDown,
}

#[derive(Default)]
pub(crate) struct Firmware {
    pub(crate) stage: Stage,
    pub(crate) issi: u32,
    pub(crate) settings: Settings,
}

impl Firmware {
    pub(crate) fn is_enabled(&self) -> bool {
        self.stage != Stage::Disabled
    }
}

#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) log_max_qp: Option<u32>,
    /// The results of atomic operations are stored in the host's byte order, not big-endian.
    pub(crate) has_host_atomics: bool,
}
