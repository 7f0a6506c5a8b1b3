//! The value of `--link`.

use std::str::FromStr;
use std::{fmt, io};

use bareverbs_shim::link::LinkSpec;

#[derive(Clone)]
pub(crate) enum Link {
    Software(LinkSpec),
    Vfio { mtu: Option<u16> },
}

impl FromStr for Link {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        let invalid =
            |why: fmt::Arguments<'_>| io::Error::new(io::ErrorKind::InvalidInput, why.to_string());
        match text.split_once(':') {
            None if text == "vfio" => Ok(Self::Vfio { mtu: None }),
            Some(("vfio", mtu)) => match mtu.parse() {
                Ok(mtu) => Ok(Self::Vfio { mtu: Some(mtu) }),
                Err(_) => {
                    Err(invalid(format_args!("{mtu:?} is not an MTU: give bytes, as in vfio:4200")))
                }
            },
            _ => text.parse().map(Self::Software).map_err(|error| match error.to_string() {
                why if why.contains("is not a link") => {
                    invalid(format_args!("{why}, or vfio[:MTU]"))
                }
                _ => error,
            }),
        }
    }
}
