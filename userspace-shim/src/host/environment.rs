//! Options as environment variables, which is how they reach a program that we did not write.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::process::Command;
use std::{env, path};

use super::open::{Options, Wiring};
use crate::link::{LinkSpec, check_loss, start_joint_capture, station};

const LINK: &str = "BAREVERBS_LINK";
const ADDRESS: &str = "BAREVERBS_ADDR";
const CAPTURE: &str = "BAREVERBS_PCAP";
const LOSS: &str = "BAREVERBS_LOSS";
const SEED: &str = "BAREVERBS_SEED";

impl Options {
    /// The software adapter's options as `bareverbs run` passes them. An empty variable counts as unset.
    ///
    /// | Variable | Value | Otherwise |
    /// |---|---|---|
    /// | `BAREVERBS_LINK` | a [`LinkSpec`] | `shm` |
    /// | `BAREVERBS_ADDR` | an IP address | 127.0.0.1, where the link allows |
    /// | `BAREVERBS_PCAP` | a pcap file to add to, as other processes may at the same time | none |
    /// | `BAREVERBS_LOSS` | a [probability of loss](Self::with_loss) | 0 |
    /// | `BAREVERBS_SEED` | its seed | 0 |
    ///
    /// The adapter has a [link-local address](Self::with_link_local) too.
    ///
    /// These options open any device, so a program needs no case for each kind. The kernel's devices
    /// ignore the variables, and a [card](Self::open_vfio) takes only the address. A `with_` method
    /// overrides its variable.
    ///
    /// ```no_run
    /// let name = std::env::args().nth(1).unwrap_or("bareverbs0".into());
    /// let device = bareverbs_shim::Options::from_env()?.open(name.as_str())?;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `InvalidInput`, with one line that names the variable at fault.
    pub fn from_env() -> io::Result<Self> {
        Self::from_variables(|name| env::var_os(name))
    }

    fn from_variables(get: impl Fn(&str) -> Option<OsString>) -> io::Result<Self> {
        let get = |name| get(name).filter(|value| !value.is_empty());
        let address = |text: &str| station(parse(text, "an IP address")?);
        let loss = |text: &str| check_loss(parse(text, "a number from 0 to 1")?);
        let seed = read(SEED, get(SEED), |text| parse(text, "a whole number below 2^64"))?;
        let mut options = Self::new().with_link_local(true);
        options.inherited = Wiring {
            link: read(LINK, get(LINK).or(Some("shm".into())), str::parse::<LinkSpec>)?,
            address: read(ADDRESS, get(ADDRESS), address)?,
            capture: get(CAPTURE).map(Into::into),
            loss: read(LOSS, get(LOSS), loss)?.map(|loss| (loss, seed.unwrap_or(0))),
        };
        Ok(options)
    }

    /// Sets or removes each variable of [`from_env`](Self::from_env) for `command`, so that it and its
    /// children get this link, address, capture and loss. The capture's file is emptied now, unless
    /// a process is capturing to it in that way already.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the options do not suit the software adapter, and any from making the file.
    pub fn pass_to(&self, command: &mut Command) -> io::Result<()> {
        self.refuse_link_mtu()?;
        let wiring = self.wiring();
        let (link, address) = wiring.station()?;
        station(address)?;
        wiring.loss.map(|(loss, _)| check_loss(loss)).transpose()?;
        let capture = wiring.capture.as_ref().map(path::absolute).transpose()?;
        capture.as_deref().map(start_joint_capture).transpose()?;
        let variables: [(_, Option<OsString>); 5] = [
            (LINK, Some(link.to_string().into())),
            (ADDRESS, wiring.address.map(|address| address.to_string().into())),
            (CAPTURE, capture.map(Into::into)),
            (LOSS, wiring.loss.map(|(loss, _)| loss.to_string().into())),
            (SEED, wiring.loss.map(|(_, seed)| seed.to_string().into())),
        ];
        for (name, value) in variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Ok(())
    }
}

fn read<T>(
    name: &str,
    value: Option<OsString>,
    parse: impl FnOnce(&str) -> io::Result<T>,
) -> io::Result<Option<T>> {
    let parsed = value.map(|value| parse(&value.to_string_lossy())).transpose();
    parsed.map_err(|error| io::Error::new(ErrorKind::InvalidInput, format!("{name}: {error}")))
}

fn parse<T: std::str::FromStr>(text: &str, wanted: &str) -> io::Result<T> {
    text.parse().map_err(|_| io::Error::other(format!("{text:?} is not {wanted}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_value_gives_one_line_that_names_its_variable() {
        let bad = [(LINK, "wire"), (ADDRESS, "0.0.0.0"), (LOSS, "2"), (LOSS, "NaN"), (SEED, "-1")];
        for (name, value) in bad {
            let error =
                Options::from_variables(|it| (it == name).then(|| value.into())).unwrap_err();
            let text = error.to_string();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(
                text.starts_with(name) && text.contains(value) && !text.contains('\n'),
                "{text}"
            );
        }
    }

    #[test]
    fn options_come_back_as_they_were_passed() {
        let link = "udp:9".parse().unwrap();
        let sent = Options::new().with_link(link).with_address([127, 0, 0, 2]).with_loss(0.125, 7);
        let mut command = Command::new("true");
        sent.pass_to(&mut command).unwrap();
        let get = |name: &str| command.get_envs().find(|it| it.0 == name)?.1.map(Into::into);
        let got = Options::from_variables(get).unwrap();
        assert_eq!(got.wiring(), sent.wiring());
    }

    #[test]
    fn a_device_of_the_kernels_ignores_the_variables_but_not_the_program() {
        let set = [(LINK, "udp"), (ADDRESS, "127.0.0.2"), (CAPTURE, "a.pcap"), (LOSS, "0.5")];
        let get = |name: &str| set.iter().find(|it| it.0 == name).map(|it| it.1.into());
        let options = Options::from_variables(get).unwrap();
        options.suit_kernel_device("rxe0").unwrap();

        let options = options.with_address([127, 0, 0, 3]);
        assert_eq!(options.suit_kernel_device("rxe0").unwrap_err().kind(), ErrorKind::InvalidInput);
        let Wiring { address, loss, .. } = options.wiring();
        assert_eq!((address, loss), (Some([127, 0, 0, 3].into()), Some((0.5, 0))));
    }
}
