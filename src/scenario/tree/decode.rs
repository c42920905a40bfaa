//! Reading the tree into typed structs with serde, keeping the place of every value and every error.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::SeqDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Fault, Node, Result, Span, Value};
use crate::source::Diagnostic;

const NONE: &str = "none";
/// The names under which [`At`] and [`OrNone`] ask a [`Node`] for what serde's data model lacks.
const AT: &str = "At";
const OR_NONE: &str = "OrNone";

/// Turns a diagnostic into an error of any deserializer. Serde's `invalid_value` has the same two parts: what is wrong
/// with a value, and what to write in its place.
pub(crate) fn refuse<E: de::Error>(problem: Diagnostic) -> E {
    E::invalid_value(Unexpected::Other(&problem.message), &problem.help.as_deref().unwrap_or_default())
}

fn mismatch(expected: impl fmt::Display, found: Unexpected) -> Fault {
    let found = match found {
        Unexpected::Map => "a table".into(),
        Unexpected::Seq => "an array".into(),
        Unexpected::Str(text) => format!("`{text}`"),
        other => other.to_string(),
    };
    Diagnostic::error(format!("expected {expected}, but found {found}")).into()
}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(text: T) -> Self {
        Diagnostic::error(text.to_string()).into()
    }

    fn invalid_type(found: Unexpected, expected: &dyn de::Expected) -> Self {
        mismatch(expected, found)
    }

    fn invalid_value(found: Unexpected, expected: &dyn de::Expected) -> Self {
        let Unexpected::Other(message) = found else { return mismatch(expected, found) };
        Diagnostic::error(message).maybe_help(Some(expected.to_string()).filter(|help| !help.is_empty())).into()
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("key", key, known)
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("choice", name, known)
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format_args!("`{key}` is missing")).help(format!("add `{key} = …` to this table"))
    }
}

impl Node {
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        self.decode_with(PhantomData)
    }

    fn decode_with<'de, S: DeserializeSeed<'de>>(&'de self, seed: S) -> Result<S::Value> {
        seed.deserialize(self).map_err(|fault| self.place().blame(fault))
    }

    fn is_not(&self, expected: &str) -> Fault {
        let found = match &self.value {
            Value::Text(text) | Value::Number(text) => Unexpected::Str(text),
            Value::Flag(flag) => Unexpected::Bool(*flag),
            Value::Array(_) => Unexpected::Seq,
            Value::Table(_) => Unexpected::Map,
        };
        mismatch(expected, found)
    }

    /// A table is known by its name, and anything else by its value.
    pub fn place(&self) -> Span {
        if self.entries().is_some() { self.key } else { self.span }
    }
}

impl<'de> Deserializer<'de> for &'de Node {
    type Error = Fault;

    /// A number is handed over as its text, which each type of value parses in its own way.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match &self.value {
            Value::Text(text) | Value::Number(text) => visitor.visit_borrowed_str(text),
            Value::Flag(flag) => visitor.visit_bool(*flag),
            Value::Array(items) => visitor.visit_seq(Elements(items.iter())),
            Value::Table(table) => {
                let mut entries = Entries { rest: table.iter(), value: self };
                let value = visitor.visit_map(&mut entries)?;
                entries.rest.next().map_or(Ok(value), |(key, node)| {
                    Err(node.key.error(format!("`{key}` does not belong here")).help("this table takes one key"))
                })
            }
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.value {
            Value::Flag(flag) => visitor.visit_bool(flag),
            _ => Err(self.is_not("true or false")),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.value {
            Value::Array(_) => self.deserialize_any(visitor),
            _ => Err(self.is_not("an array").help("write it in square brackets: [ … ]")),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.value {
            Value::Table(_) => self.deserialize_any(visitor),
            _ => Err(self.is_not("a table").help("write { KEY = VALUE, … }")),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        self.deserialize_map(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: &[&str], visitor: V) -> Result<V::Value> {
        match &self.value {
            Value::Text(text) => visitor.visit_enum(text.as_str().into_deserializer()),
            _ => Err(self.span.error(format!("expected one of {}", names.join(", ")))),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value> {
        match (name, &self.value) {
            (AT, _) => visitor.visit_map(Placed(self)),
            (OR_NONE, Value::Text(text)) if text.eq_ignore_ascii_case(NONE) => visitor.visit_none(),
            (OR_NONE, _) => visitor.visit_some(self),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct tuple tuple_struct
        identifier ignored_any
    }
}

struct Elements<'de>(std::slice::Iter<'de, Node>);

impl<'de> de::SeqAccess<'de> for Elements<'de> {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.0.next().map(|node| node.decode_with(seed)).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0.len())
    }
}

struct Entries<'de> {
    rest: indexmap::map::Iter<'de, String, Node>,
    value: &'de Node,
}

impl<'de> de::MapAccess<'de> for Entries<'de> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some((key, node)) = self.rest.next() else { return Ok(None) };
        self.value = node;
        seed.deserialize(key.as_str().into_deserializer()).map(Some).map_err(|fault: Fault| node.key.blame(fault))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        self.value.decode_with(seed)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rest.len())
    }
}

/// What an [`At`] reads: a map of one entry, from the span to the value.
struct Placed<'de>(&'de Node);

impl<'de> de::MapAccess<'de> for Placed<'de> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        seed.deserialize(SeqDeserializer::new(self.0.place().0.into_iter())).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.0)
    }
}

/// A value with its place, for errors of meaning.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, description = "")]
pub(crate) struct At<T> {
    pub value: T,
    #[serde(skip)]
    pub span: Span,
}

impl<T> At<T> {
    /// A value that no file holds, such as a default.
    pub(crate) fn unwritten(value: T) -> Self {
        Self { value, span: Span::default() }
    }

    pub(crate) fn is_written(&self) -> bool {
        self.span != Span::default()
    }

    pub(crate) fn error(&self, message: impl Into<String>) -> Fault {
        self.span.error(message)
    }
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for At<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        struct Reader<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Reader<T> {
            type Value = At<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a value with its place")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> std::result::Result<At<T>, A::Error> {
                let span = Span(map.next_key()?.unwrap_or_default());
                Ok(At { span, value: map.next_value()? })
            }
        }
        deserializer.deserialize_newtype_struct(AT, Reader(PhantomData))
    }
}

/// A value, or `"none"`, with which a later file or `--set` can take it away.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OrNone<T>(pub Option<T>);

impl<T> Default for OrNone<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OrNone<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        struct Reader<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Reader<T> {
            type Value = Option<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a value or \"none\"")
            }

            fn visit_none<E>(self) -> std::result::Result<Option<T>, E> {
                Ok(None)
            }

            fn visit_some<D: Deserializer<'de>>(self, value: D) -> std::result::Result<Option<T>, D::Error> {
                T::deserialize(value).map(Some)
            }
        }
        deserializer.deserialize_newtype_struct(OR_NONE, Reader(PhantomData)).map(Self)
    }
}

impl<T: Serialize> Serialize for OrNone<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        match &self.0 {
            Some(value) => value.serialize(serializer),
            None => NONE.serialize(serializer),
        }
    }
}

impl<T: JsonSchema> JsonSchema for OrNone<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("{}OrNone", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [generator.subschema_for::<T>(), { "const": NONE }] })
    }
}
