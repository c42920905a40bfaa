//! An amount of CPU, and the ways to spell it. Kubernetes and scenarios read all of them.

/// Thousandths of a core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Millicores(pub u64);

impl Millicores {
    pub fn cores(self) -> f64 {
        self.0 as f64 / 1e3
    }

    /// `0.5`, `1.5`, `2`.
    pub fn in_cores(self) -> String {
        self.cores().to_string()
    }

    /// `500m`, `1500m`, `2000m`.
    pub fn in_millis(self) -> String {
        format!("{}m", self.0)
    }

    /// As the apiserver stores it: `500m`, `1500m`, `2`.
    pub fn canonical(self) -> String {
        if self.0.is_multiple_of(1_000) { (self.0 / 1_000).to_string() } else { self.in_millis() }
    }

    /// As people say it: `500m`, `1.5`, `2`.
    pub fn short(self) -> String {
        if self.0 < 1_000 { self.in_millis() } else { self.in_cores() }
    }
}

/// A CPU limit in one of the spellings of [`Millicores`], or `none`.
pub fn limit_text(millicores: Option<impl Into<u64>>, spelling: fn(Millicores) -> String) -> String {
    millicores.map_or("none".into(), |millicores| spelling(Millicores(millicores.into())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_keeps_the_amount() {
        let spelt = |spelling| [Some(500u32), Some(1_500), Some(2_000), None].map(|limit| limit_text(limit, spelling));
        assert_eq!(spelt(Millicores::in_cores), ["0.5", "1.5", "2", "none"]);
        assert_eq!(spelt(Millicores::in_millis), ["500m", "1500m", "2000m", "none"]);
        assert_eq!(spelt(Millicores::canonical), ["500m", "1500m", "2", "none"]);
        assert_eq!(spelt(Millicores::short), ["500m", "1.5", "2", "none"]);
    }
}
