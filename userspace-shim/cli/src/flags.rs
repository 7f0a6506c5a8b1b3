//! Holds the command to `flags.txt`, which lists what scripts may rely on.

use std::collections::BTreeSet;

use clap::{Arg, ArgAction, Command, CommandFactory};

use crate::Arguments;

const LISTING: &str = include_str!("../flags.txt");

#[test]
fn the_command_is_as_listed() {
    let mut root = Arguments::command();
    root.build();
    let actual = BTreeSet::from_iter(lines(&root, root.get_name()));
    let listed = LISTING.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let listed = BTreeSet::from_iter(listed.map(String::from));
    let only_in = |one: &BTreeSet<String>, other| {
        one.difference(other).map(|line| format!("\n{line}")).collect::<String>()
    };
    let (gone, new) = (only_in(&listed, &actual), only_in(&actual, &listed));
    assert!(gone.is_empty(), "these are promised:{gone}\n\nand the command has instead:{new}");
    assert!(new.is_empty(), "add these to flags.txt:{new}");
}

/// Each line is one promise, so that an addition changes none of the others.
fn lines(command: &Command, path: &str) -> Vec<String> {
    let mut found = vec![path.to_owned()];
    found.extend(command.get_all_aliases().map(|alias| format!("{path} is also {alias}")));
    let is_root = !path.contains(' ');
    let is_own = |arg: &&Arg| is_root || !arg.is_global_set() && arg.get_id() != "help";
    for arg in command.get_arguments().filter(is_own) {
        let name = name(arg);
        found.push(format!("{path} {name}{}", shape(arg)));
        let short = arg.get_short().map(|short| format!("is also -{short}"));
        let aliases = arg.get_all_aliases().into_iter().flatten();
        let aliases = aliases.map(|alias| format!("is also --{alias}"));
        let values = arg.get_possible_values().into_iter().filter(|_| takes_values(arg));
        let values = values.map(|value| format!("takes {}", value.get_name()));
        let default = default(arg).map(|default| format!("defaults to {default}"));
        let facts = short.into_iter().chain(aliases).chain(values).chain(default);
        found.extend(facts.map(|fact| format!("{path} {name} {fact}")));
    }
    for inner in command.get_subcommands().filter(|inner| inner.get_name() != "help") {
        found.extend(lines(inner, &format!("{path} {}", inner.get_name())));
    }
    found
}

fn takes_values(arg: &Arg) -> bool {
    arg.get_action().takes_values()
}

/// A flag, or a position such as `$1`.
fn name(arg: &Arg) -> String {
    match (arg.get_long(), arg.get_short(), arg.get_index()) {
        (Some(long), ..) => format!("--{long}"),
        (_, Some(short), _) => format!("-{short}"),
        (.., index) => format!("${}", index.unwrap()),
    }
}

/// Its values, and where and how often it may be given.
fn shape(arg: &Arg) -> String {
    let names = arg.get_value_names().into_iter().flatten().filter(|_| takes_values(arg));
    let is_optional = arg.get_num_args().is_some_and(|count| count.min_values() == 0);
    let value = |name| if is_optional { format!(" [{name}]") } else { format!(" <{name}>") };
    let notes = [
        (matches!(arg.get_action(), ArgAction::Append | ArgAction::Count), ", repeated"),
        (arg.get_value_delimiter().is_some(), ", a list"),
        (arg.is_required_set(), ", required"),
        (arg.is_global_set(), ", in every subcommand"),
    ];
    let notes = notes.into_iter().filter(|note| note.0).map(|note| note.1.to_owned());
    names.map(value).chain(notes).collect()
}

/// The one that clap fills in, or else the one that the help gives. Words about it may change.
fn default(arg: &Arg) -> Option<String> {
    match arg.get_default_values() {
        _ if !takes_values(arg) => None,
        [] => {
            let help = arg.get_help()?.to_string();
            let (default, _) = help.split_once("[default: ")?.1.rsplit_once(']')?;
            (!default.contains(' ')).then(|| default.to_owned())
        }
        values => Some(Vec::from_iter(values.iter().map(|it| it.to_string_lossy())).join(",")),
    }
}
