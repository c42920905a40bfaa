//! Reading the tree into typed structs with serde, keeping the place of every value and every error.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::SeqDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Fault, Node, Result, Span, Value};
use crate::source::Diagnostic;

/// Serde carries a custom error as one string, so the remedy travels behind this character.
const HELP: char = '\u{1e}';
const NONE: &str = "none";

/// Turns a diagnostic into an error of any deserializer.
pub fn refuse<E: de::Error>(problem: Diagnostic) -> E {
    E::custom(format_args!("{}{HELP}{}", problem.message, problem.help.unwrap_or_default()))
}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(text: T) -> Self {
        let text = text.to_string();
        let (message, help) = text.rsplit_once(HELP).unwrap_or((&text, ""));
        Diagnostic::error(message).maybe_help((!help.is_empty()).then(|| help.into())).into()
    }

    fn invalid_type(found: de::Unexpected, expected: &dyn de::Expected) -> Self {
        let found = match found {
            de::Unexpected::Map => "a table".into(),
            de::Unexpected::Seq => "an array".into(),
            de::Unexpected::Str(text) => format!("`{text}`"),
            other => other.to_string(),
        };
        let (expected, help) = match expected.to_string() {
            text if text == "a sequence" => ("an array".into(), "write it in square brackets: [ … ]"),
            text if text == "a map" || text.starts_with("struct ") => ("a table".into(), "write { KEY = VALUE, … }"),
            text if text == "a boolean" => ("true or false".into(), ""),
            text => (text, ""),
        };
        Self::custom(format_args!("expected {expected}, but found {found}{HELP}{help}"))
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("key", key, known)
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("choice", name, known)
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format_args!("`{key}` is missing{HELP}add `{key} = …` to this table"))
    }
}

impl Node {
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        self.decode_with(PhantomData)
    }

    fn decode_with<'de, S: DeserializeSeed<'de>>(&'de self, seed: S) -> Result<S::Value> {
        seed.deserialize(self).map_err(|fault| self.place().blame(fault))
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

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        match self.value {
            Value::Array(_) => Err(de::Error::invalid_type(de::Unexpected::Seq, &visitor)),
            _ => self.deserialize_any(visitor),
        }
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

    /// Only [`OrNone`] asks for this.
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        let is_none = matches!(&self.value, Value::Text(text) if text.eq_ignore_ascii_case(NONE));
        if is_none { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    /// Only [`At`] asks for this: a map of one entry, from the span to the value.
    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, _: usize, visitor: V) -> Result<V::Value> {
        visitor.visit_map(Placed(self))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple map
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
pub struct At<T> {
    pub value: T,
    #[serde(skip)]
    pub span: Span,
}

impl<T> At<T> {
    pub fn error(&self, message: impl Into<String>) -> Fault {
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
        deserializer.deserialize_tuple_struct("At", 2, Reader(PhantomData))
    }
}

/// A value, or `"none"`, with which a later file or `--set` can take it away.
#[derive(Clone, Copy, Debug)]
pub struct OrNone<T>(pub Option<T>);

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
        deserializer.deserialize_newtype_struct("OrNone", Reader(PhantomData)).map(Self)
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
