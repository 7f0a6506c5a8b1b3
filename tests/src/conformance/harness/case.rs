//! Defining a case, and the ways in which it can end early.

use std::fmt::Display;
use std::panic::Location;

use bareverbs::raw::PostError;
use bareverbs::{Atomicity, Capabilities, Error, Refused};

use super::End;

/// One behaviour, checked between two ends.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// The module that it is in.
    pub module: &'static str,
    /// Its function's name.
    pub function: &'static str,
    /// Its function.
    pub body: fn(&mut End, &mut End) -> Outcome,
}

inventory::collect!(Case);

impl Case {
    /// Its subject and its function, as in `send::immediate_data_arrives`.
    pub fn name(&self) -> String {
        let subject = self.module.rsplit("::").next().unwrap_or_default();
        format!("{subject}::{}", self.function)
    }
}

/// The cases whose names contain any of `filters`, or all if there are none, in order of name.
pub fn cases(filters: &[String]) -> Vec<Case> {
    let is_wanted = |case: &Case| {
        filters.is_empty() || filters.iter().any(|filter| case.name().contains(filter))
    };
    let mut cases: Vec<_> = inventory::iter::<Case>().copied().filter(is_wanted).collect();
    cases.sort_by_key(Case::name);
    cases
}

/// Makes a case of each function. They can use `?`, and need no `Ok(())` at the end.
///
/// Call it with round brackets, so that rustfmt formats what is inside.
macro_rules! define_cases {
    ($($(#[$attribute:meta])* fn $name:ident($($parameters:tt)*) { $($body:tt)* })*) => {$(
        $(#[$attribute])*
        fn $name($($parameters)*) -> $crate::conformance::Outcome {
            { $($body)* }
            Ok(())
        }

        inventory::submit!($crate::conformance::Case {
            module: module_path!(),
            function: stringify!($name),
            body: $name,
        });
    )*};
}

pub(crate) use define_cases;

/// How a case, or a step of one, ended.
pub type Outcome<T = ()> = Result<T, Stop>;

/// Why a case ended early. Only a missing capability makes it a skip.
#[derive(Debug)]
pub struct Stop {
    pub(super) is_skip: bool,
    pub(super) reason: String,
}

impl Stop {
    #[track_caller]
    fn failure(error: impl Display) -> Self {
        Self { is_skip: false, reason: format!("{}: {error}", Location::caller()) }
    }
}

impl From<Error> for Stop {
    #[track_caller]
    fn from(error: Error) -> Self {
        Self::failure(error)
    }
}

impl From<PostError> for Stop {
    #[track_caller]
    fn from(error: PostError) -> Self {
        Self::failure(error)
    }
}

impl<T> From<Refused<T>> for Stop {
    #[track_caller]
    fn from(refused: Refused<T>) -> Self {
        Self::failure(refused.discard())
    }
}

/// Skips the case unless `end` has all of `wanted`.
///
/// # Errors
///
/// The skip, which names the missing flags.
pub fn needs(end: &End, wanted: Capabilities) -> Outcome {
    let missing = wanted.difference(end.attr.capabilities());
    let names: Vec<_> = missing.iter_names().map(|(name, _)| name).collect();
    skip_unless(missing.is_empty(), end, &names.join(", "))
}

/// Skips the case unless both ends have all of `wanted`.
pub(crate) fn both_need(a: &End, b: &End, wanted: Capabilities) -> Outcome {
    needs(a, wanted).and_then(|()| needs(b, wanted))
}

/// Skips the case unless both ends have atomic operations.
pub(crate) fn needs_atomics(a: &End, b: &End) -> Outcome {
    let has_them = |end: &End| end.attr.atomicity() != Atomicity::None;
    [a, b].into_iter().try_for_each(|end| skip_unless(has_them(end), end, "atomic operations"))
}

fn skip_unless(is_present: bool, end: &End, capability: &str) -> Outcome {
    if is_present {
        return Ok(());
    }
    Err(Stop { is_skip: true, reason: format!("{} lacks {capability}", end.attr.name()) })
}
