//! Who sends a request.

use crate::source::{Diagnostic, Result};

/// An identity as the server sees it after authentication.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
}

impl User {
    pub const ANONYMOUS: &str = "system:anonymous";
    pub const AUTHENTICATED: &str = "system:authenticated";
    pub const UNAUTHENTICATED: &str = "system:unauthenticated";
    pub const SERVICE_ACCOUNTS: &str = "system:serviceaccounts";
    pub const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount:";
    pub const NODES: &str = "system:nodes";

    /// A user with the given groups, and those that authentication adds for its name.
    pub fn authenticated(name: impl Into<String>, groups: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut user = Self { name: name.into(), groups: groups.into_iter().map(Into::into).collect() };
        if let Some((namespace, _)) = user.as_service_account() {
            let of_namespace = format!("{}:{namespace}", Self::SERVICE_ACCOUNTS);
            user.join(Self::SERVICE_ACCOUNTS);
            user.join(&of_namespace);
        }
        if user.name == Self::ANONYMOUS {
            user.join(Self::UNAUTHENTICATED);
        }
        if !user.is_in(Self::UNAUTHENTICATED) {
            user.join(Self::AUTHENTICATED);
        }
        user
    }

    pub fn service_account(namespace: &str, name: &str) -> Self {
        Self::authenticated(format!("{}{namespace}:{name}", Self::SERVICE_ACCOUNT_PREFIX), [""; 0])
    }

    /// The service account written `NAMESPACE/NAME`.
    pub fn parse_service_account(text: &str) -> Result<Self> {
        let is_name = |part: &str| !part.is_empty() && !part.contains(['/', ':', ' ']);
        match text.split_once('/') {
            Some((namespace, name)) if is_name(namespace) && is_name(name) => {
                Ok(Self::service_account(namespace, name))
            }
            _ => Err(Diagnostic::error(format!("`{text}` is not a service account"))
                .help("write NAMESPACE/NAME, such as `default/my-app`")),
        }
    }

    /// The namespace and name, if this is a service account.
    pub fn as_service_account(&self) -> Option<(&str, &str)> {
        let parts = self.name.strip_prefix(Self::SERVICE_ACCOUNT_PREFIX)?.split_once(':');
        parts.filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty() && !name.contains(':'))
    }

    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }

    fn join(&mut self, group: &str) {
        if !self.is_in(group) {
            self.groups.push(group.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn authentication_adds_groups() {
        assert_eq!(
            User::parse_service_account("ci/runner").unwrap().groups,
            ["system:serviceaccounts", "system:serviceaccounts:ci", "system:authenticated"]
        );
        assert_eq!(User::authenticated("alice", ["dev"]).groups, ["dev", "system:authenticated"]);
        assert_eq!(User::authenticated("system:anonymous", [""; 0]).groups, ["system:unauthenticated"]);
    }
}
