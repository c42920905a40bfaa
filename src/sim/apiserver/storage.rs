//! A request's calls to etcd, which all instances share.

use super::Apiserver;
use super::request::State;
use crate::engine::Time;
use crate::etcd::{Etcd, Notice};
use crate::measure::{Cause, Ending};
use crate::model::{ChangeAction, Model};
use crate::sim::context::Context;
use crate::sim::draw::Draw;
use crate::sim::event::Event;
use crate::sim::ids::RequestId;
use crate::sim::plan::Stage;
use crate::sim::protocol::Clients;

#[derive(Clone, Copy)]
pub(super) struct Caller {
    request: RequestId,
    call: u32,
    /// When it called, if its operation arrived in the window.
    measured_from: Option<Time>,
}

pub(super) fn etcd(model: &Model, cx: &Context) -> Etcd<Caller> {
    let later_syncs = model.changes.iter().filter_map(|change| match &change.action {
        ChangeAction::EtcdSync(sync) => Some((change.at, sync.clone())),
        _ => None,
    });
    Etcd::new(&model.etcd, later_syncs.collect(), cx.key.named("etcd"), cx.now())
}

impl<'a> Apiserver<'a> {
    #[inline(never)]
    pub(super) fn call_etcd(&mut self, id: RequestId, clients: &mut impl Clients<'a>, cx: &mut Context) {
        let (now, request) = (cx.now(), &mut self.requests[id]);
        self.etcd_calls = self.etcd_calls.wrapping_add(1);
        request.state = State::Etcd { call: self.etcd_calls };
        let caller =
            Caller { request: id, call: self.etcd_calls, measured_from: request.attempt.in_window.then_some(now) };
        let key = Draw::EtcdMember.of(request.attempt.key);
        if let &Stage::EtcdWrite { bytes } = request.stage() {
            cx.meters.wrote_to_etcd(request.attempt.site.task, if request.attempt.in_window { bytes } else { 0 });
            self.etcd.write(now, caller, bytes, key);
        } else {
            self.etcd.read(now, caller, key);
        }
        self.heed_etcd(clients, cx);
    }

    #[inline(never)]
    pub(crate) fn on_etcd(&mut self, errand: u32, clients: &mut impl Clients<'a>, cx: &mut Context) {
        self.etcd.wake(cx.now(), errand);
        self.heed_etcd(clients, cx);
    }

    fn heed_etcd(&mut self, clients: &mut impl Clients<'a>, cx: &mut Context) {
        while let Some(notice) = self.etcd.take_notice() {
            let (caller, answered_at) = match notice {
                Notice::Wake { errand, at } => {
                    cx.agenda.schedule(at, Event::Etcd(errand));
                    continue;
                }
                Notice::Answer { caller, at } => (caller, Some(at)),
                Notice::TimedOut(caller) => (caller, None),
            };
            if let Some(from) = caller.measured_from {
                cx.meters.etcd_answered(answered_at.unwrap_or(cx.now()) - from, answered_at.is_none());
            }
            let (id, request) = (caller.request, &mut self.requests[caller.request]);
            match (request.state, answered_at) {
                (State::Etcd { call }, Some(at)) if call == caller.call => {
                    request.pause(id, State::Waiting(Cause::ServerWait), at - cx.now(), &mut cx.agenda);
                }
                (State::Etcd { call }, None) if call == caller.call => {
                    request.end_wait(Cause::ServerWait, clients, cx);
                    self.abort(id, Ending::NotStored, clients, cx);
                }
                _ => {}
            }
        }
    }
}
