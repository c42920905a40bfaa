//! The server's rules for names, and for an object's metadata.

use super::field::Field;

const METADATA: [&str; 15] = [
    "name",
    "generateName",
    "namespace",
    "labels",
    "annotations",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "ownerReferences",
    "finalizers",
    "managedFields",
    "selfLink",
];
const MAX_LABEL: usize = 63;
pub(super) const MAX_SUBDOMAIN: usize = 253;

/// Checks an object's outline and metadata, and returns its name and its `spec`.
pub(super) fn name_and_spec<'a>(object: Field<'a>) -> (&'a str, Field<'a>) {
    let [_, _, metadata, spec, status] = object.fields(["apiVersion", "kind", "metadata", "spec", "status"]);
    status.allow_only(&["conditions"]);
    metadata.allow_only(&METADATA);
    // These only need to be of the right type.
    metadata.get("generation").any_integer();
    for text in ["namespace", "generateName", "uid", "resourceVersion"].map(|key| metadata.get(key)) {
        text.text();
    }
    for label in metadata.get("labels").entries() {
        qualified_name(label, label.key);
        if !label.text().is_empty() && !is_word(label.text()) {
            label.refuse_with(
                format_args!("`{}` is not a valid label value", label.text()),
                "use up to 63 letters, digits, `-`, `_` and `.`",
            );
        }
    }
    for annotation in metadata.get("annotations").entries() {
        annotation.text();
        qualified_name(annotation, &annotation.key.to_ascii_lowercase());
    }
    metadata.get("finalizers").items().for_each(|finalizer| qualified_name(finalizer, finalizer.text()));
    (subdomain(metadata.get("name")), spec)
}

fn qualified_name(field: Field, name: &str) {
    if !name.split_once('/').map_or(is_word(name), |(domain, word)| is_subdomain(domain) && is_word(word)) {
        field.refuse_with(format_args!("`{name}` is not a valid key"), "write NAME or DOMAIN/NAME");
    }
}

/// The name of an object: a DNS subdomain.
pub(super) fn subdomain<'a>(field: Field<'a>) -> &'a str {
    checked(field, is_subdomain, "name", "up to 253 lower-case letters, digits, `-` and `.`")
}

/// The name of a namespace: a DNS label.
pub(super) fn namespace<'a>(field: Field<'a>) -> &'a str {
    checked(
        field,
        |name| name.len() <= MAX_LABEL && is_label(name),
        "namespace",
        "up to 63 lower-case letters, digits and `-`",
    )
}

fn checked<'a>(field: Field<'a>, is_valid: fn(&str) -> bool, what: &str, alphabet: &str) -> &'a str {
    let name = field.required_text();
    if !is_valid(name) {
        let help = if name.contains('$') {
            "substitute the variable first, for example with envsubst".into()
        } else if name.contains('*') {
            format!("patterns are not allowed here: give each {what} in full")
        } else {
            format!("use {alphabet}, with a letter or digit at each end")
        };
        field.refuse_with(format_args!("`{name}` is not a valid {what}"), help);
    }
    name
}

fn is_subdomain(name: &str) -> bool {
    name.len() <= MAX_SUBDOMAIN && name.split('.').all(is_label)
}

fn is_label(name: &str) -> bool {
    has_plain_ends(name) && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn is_word(word: &str) -> bool {
    word.len() <= MAX_LABEL
        && has_plain_ends(word)
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

fn has_plain_ends(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric) && name.ends_with(char::is_alphanumeric)
}
