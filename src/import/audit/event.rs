//! One audit event: the few fields that are read.
//!
//! Most of an import's time goes here. Pulling the fields from the parser takes a third less than deriving a reader.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::json::{Json, Text, fields};
use crate::engine::{Nanos, Time};
use crate::kube::parse_duration;

/// Bodies, tokens and the names of objects are never read.
#[derive(Debug, Default)]
pub(crate) struct Event<'a> {
    id: Text<'a>,
    pub stage: Stage,
    pub uri: Text<'a>,
    pub verb: Text<'a>,
    user: Identity<'a>,
    impersonated_user: Identity<'a>,
    /// Only to tell one user's processes apart.
    pub address: Text<'a>,
    user_agent: Text<'a>,
    pub target: Target<'a>,
    /// 0 before the answer.
    pub code: u16,
    /// Since 1970.
    pub received: Time,
    pub reached_stage: Time,
    met_authorizer: bool,
    /// Only on requests of over 500 ms, and only in some versions.
    pub queue_wait: Option<Nanos>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    #[default]
    RequestReceived,
    ResponseStarted,
    /// Also where the handler panicked.
    ResponseComplete,
}

#[derive(Debug, Default, Hash)]
pub(crate) struct Identity<'a> {
    pub name: Text<'a>,
    pub groups: Vec<Text<'a>>,
}

#[derive(Debug, Default)]
pub(crate) struct Target<'a> {
    pub api_group: Text<'a>,
    pub resource: Text<'a>,
    pub subresource: Text<'a>,
    pub namespace: Text<'a>,
}

/// Why some text is not an event.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Json(#[from] jiter::JiterError),
    #[error(transparent)]
    Timestamp(#[from] jiff::Error),
    #[error("no real server logged it at that date")]
    Date,
    #[error("missing field `{0}`")]
    Missing(&'static str),
    #[error("its `stage` is unknown")]
    Stage,
}

impl<'a> Event<'a> {
    /// Reads text that holds one event and nothing else.
    pub(crate) fn parse(text: &'a str) -> Result<Self, Fault> {
        let mut json = Json::new(text);
        match Self::read(&mut json) {
            Ok(event) => json.parser.finish().map(|()| event).map_err(|error| json.locate(error).into()),
            Err(Fault::Json(error)) => Err(json.locate(error).into()),
            Err(fault) => Err(fault),
        }
    }

    /// Reads the next value.
    pub(crate) fn read(json: &mut Json<'a>) -> Result<Self, Fault> {
        let mut event = Self::default();
        let (mut stage, mut uri, mut verb, mut user, mut received, mut reached_stage) = Default::default();
        fields!(json, {
            "auditID" => event.id = json.text()?,
            "stage" => stage = Some(Stage::read(json)?),
            "requestURI" => uri = Some(json.text()?),
            "verb" => verb = Some(json.text()?),
            "user" => user = Some(Identity::read(json)?),
            "impersonatedUser" => event.impersonated_user = Identity::read(json)?,
            "sourceIPs" => json.each_text(|address| if event.address.is_empty() { event.address = address })?,
            "userAgent" => event.user_agent = json.text()?,
            "objectRef" => fields!(json, {
                "resource" => event.target.resource = json.text()?,
                "namespace" => event.target.namespace = json.text()?,
                "apiGroup" => event.target.api_group = json.text()?,
                "subresource" => event.target.subresource = json.text()?,
            }),
            "responseStatus" => fields!(json, {
                "code" => event.code = json.parser.next_float()? as u16,
            }),
            "requestReceivedTimestamp" => received = Some(timestamp(json)?),
            "stageTimestamp" => reached_stage = Some(timestamp(json)?),
            "annotations" => fields!(json, {
                "authorization.k8s.io/decision" => event.met_authorizer = !json.text()?.is_empty(),
                "apiserver.latency.k8s.io/apf-queue-wait" => event.queue_wait = parse_duration(&json.text()?).ok(),
            }),
        });
        event.stage = required(stage, "stage")?;
        event.uri = required(uri, "requestURI")?;
        event.verb = required(verb, "verb")?;
        event.user = required(user, "user")?;
        event.received = required(received, "requestReceivedTimestamp")?;
        event.reached_stage = required(reached_stage, "stageTimestamp")?;
        Ok(event)
    }

    /// 0 if the event has no ID.
    pub(crate) fn id_hash(&self) -> u16 {
        if self.id.is_empty() { 0 } else { (FixedState::default().hash_one(&self.id) as u16).max(1) }
    }

    pub(crate) fn url_hash(&self) -> u32 {
        FixedState::default().hash_one(&self.uri) as u32
    }

    /// The apiserver's, if the request is its own.
    pub(crate) fn version(&self) -> Option<&str> {
        self.user_agent.strip_prefix("kube-apiserver/v")?.split(' ').next()
    }

    /// The user that APF sees.
    pub(crate) fn identity(&self) -> &Identity<'a> {
        if self.impersonated_user.name.is_empty() { &self.user } else { &self.impersonated_user }
    }

    /// APF comes before authorization. Other 429s, such as refused evictions, come after it.
    pub(crate) fn is_rejected_by_apf(&self) -> bool {
        self.code == 429 && !self.met_authorizer
    }
}

impl Stage {
    fn read(json: &mut Json) -> Result<Self, Fault> {
        match json.parser.next_bytes()? {
            b"RequestReceived" => Ok(Self::RequestReceived),
            b"ResponseStarted" => Ok(Self::ResponseStarted),
            b"ResponseComplete" | b"Panic" => Ok(Self::ResponseComplete),
            _ => Err(Fault::Stage),
        }
    }
}

impl<'a> Identity<'a> {
    fn read(json: &mut Json<'a>) -> Result<Self, Fault> {
        let mut identity = Self::default();
        fields!(json, {
            "username" => identity.name = json.text()?,
            "groups" => json.each_text(|group| identity.groups.push(group))?,
        });
        Ok(identity)
    }
}

fn timestamp(json: &mut Json) -> Result<Time, Fault> {
    let text = json.parser.next_str()?;
    // The apiserver logs in UTC, and some exports drop the zone.
    let in_utc = |_| jiff::tz::Offset::UTC.to_timestamp(text.parse()?);
    let nanos = text.parse::<jiff::Timestamp>().or_else(in_utc)?.as_nanosecond();
    if (1..Time::NEVER.0.into()).contains(&nanos) { Ok(Time(nanos as i64)) } else { Err(Fault::Date) }
}

fn required<T>(field: Option<T>, name: &'static str) -> Result<T, Fault> {
    field.ok_or_else(|| Fault::Missing(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVENT: &str = r#"{ "verb": "list", "stageTimestamp": "1970-01-01T01:00:02+01:00", "stage": "Panic",
        "annotations": {"apiserver.latency.k8s.io/apf-queue-wait": "1.5s"}, "objectRef": null, "userAgent": null,
        "impersonatedUser": {"groups": ["a\"b", "é"], "username": "bob"}, "user": {"username": "alice", "groups": null},
        "sourceIPs": ["10.0.0.1", "10.0.0.2"], "responseStatus": {"details": {"code": 1}, "code": 429.0},
        "requestURI": "/api?a\u0026b", "requestReceivedTimestamp": "1970-01-01T00:00:00.000001Z" }"#;

    #[test]
    fn fields_are_read_in_any_order_with_spaces_escapes_and_nulls() {
        let event = Event::parse(EVENT).unwrap();
        assert_eq!([&event.verb, &event.uri, &event.address, &event.user_agent], ["list", "/api?a&b", "10.0.0.1", ""]);
        assert_eq!(event.identity().name, "bob");
        assert_eq!(event.identity().groups, ["a\"b", "é"]);
        assert_eq!([event.received, event.reached_stage], [Time(1_000), Time(2_000_000_000)]);
        assert_eq!((event.stage, event.queue_wait), (Stage::ResponseComplete, Some(Nanos::millis(1_500))));
        assert!(event.is_rejected_by_apf());
    }

    #[test]
    fn spaces_change_neither_an_event_nor_where_its_fault_is_said_to_be() {
        let compact = serde_json::from_str::<serde_json::Value>(EVENT).unwrap().to_string();
        assert_eq!(format!("{:?}", Event::parse(&compact)), format!("{:?}", Event::parse(EVENT)));
        for broken in [EVENT, &compact].map(|text| text.replace("429", "?")) {
            let fault = Event::parse(&broken).unwrap_err().to_string();
            assert!(fault.ends_with(&format!("at index {}", broken.find('?').unwrap())), "{fault}");
        }
    }

    #[test]
    fn an_impossible_date_is_refused() {
        for date in ["0001-01-01", "9999-01-01", "2025-02-29"] {
            assert!(Event::parse(&EVENT.replace("1970-01-01T00", &format!("{date}T00"))).is_err(), "{date}");
        }
    }

    #[test]
    fn an_event_that_is_cut_off_anywhere_is_refused() {
        assert!(EVENT.char_indices().all(|(end, _)| Event::parse(&EVENT[..end]).is_err()));
    }
}
