//! The scenarios that are built into the binary.

/// A built-in scenario. It names no file, so its text runs from anywhere.
#[derive(Clone, Copy, Debug)]
pub struct Example {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! examples {
    ($($name:literal),* $(,)?) => {
        &[$(Example { name: $name, text: include_str!(concat!("../../scenarios/", $name, ".toml")) }),*]
    };
}

/// In the order in which they are best read.
pub const EXAMPLES: &[Example] = examples!["list-flood", "list-flood-isolated", "gomaxprocs-node", "gomaxprocs-limit",];

impl Example {
    pub fn find(name: &str) -> Option<&'static Self> {
        EXAMPLES.iter().find(|example| example.name == name)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        EXAMPLES.iter().map(|example| example.name)
    }
}
