//! `[[change]]`: what happens during the run.

use std::sync::Arc;

use super::steps::Columns;
use super::{Resolver, container, required};
use crate::cpu::CpuSpec;
use crate::engine::{Nanos, Time};
use crate::kube::{CATCH_ALL, EXEMPT, Objects};
use crate::scenario::format::{self, Count, Kind, Limit, kind_and_name};
use crate::scenario::tree::{At, Result, Span};
use crate::scenario::{Apiserver, Change, ChangeAction, ContainerRef};

const DEFAULT_DOWN: Nanos = Nanos::secs(30);

/// The control plane as the changes so far have left it.
struct State {
    objects: Objects,
    /// When each instance is up again.
    up_from: Vec<Time>,
}

impl Resolver<'_> {
    pub(super) fn changes(&self, server: &Apiserver) -> Result<Vec<Change>> {
        let mut changes: Vec<_> = self.scenario.change.iter().collect();
        changes.sort_by_key(|change| change.at.0);
        let mut state =
            State { objects: Objects::clone(&server.objects), up_from: vec![Time::ZERO; server.weights.len()] };
        let mut resolved = Vec::new();
        for keys in changes {
            let (at, action) = (keys.at.instant(), self.action(keys, server, &mut state)?);
            if let (ChangeAction::StopApiserver { instance, .. }, Some(_)) = (&action, keys.grace) {
                resolved.push(Change { at, action: ChangeAction::CloseApiserver { instance: *instance } });
            }
            resolved.push(Change { at: at + grace(keys), action });
        }
        resolved.sort_by_key(|change| change.at);
        Ok(resolved)
    }

    fn action(&self, keys: &At<format::Change>, server: &Apiserver, state: &mut State) -> Result<ChangeAction> {
        one_kind!(keys, "change":
            apply[], delete[], restart_apiserver[down, grace], lose_apiserver[], etcd_sync[], restart[], roll[over], scale[replicas, over],
            cpu_limit[limit], ramp[to, over]
        )?;
        let over = keys.over.map_or(Nanos::ZERO, |time| time.0);
        if let Some(instance) = keys.restart_apiserver {
            state.stop(instance, keys, Some(keys.down.map_or(DEFAULT_DOWN, |time| time.0)))
        } else if let Some(instance) = keys.lose_apiserver {
            state.stop(instance, keys, None)
        } else if let Some(sync) = &keys.etcd_sync {
            Columns::NONE.dist(sync).map(ChangeAction::EtcdSync)
        } else if let Some(name) = &keys.restart {
            Ok(ChangeAction::Restart { workload: self.find_workload(name)?, over })
        } else if let Some(name) = &keys.roll {
            Ok(ChangeAction::Restart {
                workload: self.find_workload(name)?,
                over: required(&keys.over, "over", name.span)?.0,
            })
        } else if let Some(name) = &keys.scale {
            let replicas = required(&keys.replicas, "replicas", name.span)?.0;
            Ok(ChangeAction::Scale { workload: self.find_workload(name)?, replicas, over })
        } else if let Some(name) = &keys.cpu_limit {
            self.cpu_limit(name, required(&keys.limit, "limit", name.span)?, server)
        } else if let Some(name) = &keys.ramp {
            let (task, target) = self.find_task(name, None)?;
            if target.arrival.0.as_ref().is_none_or(|arrival| arrival.poisson.is_none()) {
                return Err(name.error("only a Poisson rate can be ramped").help("give it arrival = { poisson = … }"));
            }
            let per_second = required(&keys.to, "to", name.span)?.0 * self.load_of(self.tasks[task], target);
            Ok(ChangeAction::Ramp { task, per_second, over })
        } else {
            self.reload(keys, server, state)
        }
    }

    fn reload(&self, keys: &format::Change, server: &Apiserver, state: &mut State) -> Result<ChangeAction> {
        for entry in keys.apply.iter().flat_map(|entries| entries.iter()) {
            state.objects.apply(self.inputs.manifests(entry, server.version)?.objects.clone());
        }
        for entry in keys.delete.iter().flat_map(|entries| entries.iter()) {
            if let Some((kind, name)) = kind_and_name(entry) {
                state.delete(kind, name, entry.span)?;
                continue;
            }
            let listed = &self.inputs.manifests(entry, server.version)?.objects;
            listed.schemas().try_for_each(|schema| state.delete(Kind::Schema, &schema.name, entry.span))?;
            listed.levels().try_for_each(|level| state.delete(Kind::Level, &level.name, entry.span))?;
        }
        Ok(ChangeAction::Reload(Arc::new(state.objects.clone())))
    }

    fn cpu_limit(&self, name: &At<String>, limit: &At<Limit>, server: &Apiserver) -> Result<ChangeAction> {
        let is_server = name.value == "apiserver" && !self.scenario.workload.contains_key("apiserver");
        let workload = (!is_server).then(|| self.find_workload(name)).transpose()?;
        let spec = match workload.map(|id| &self.scenario.workload[id].cpu.0) {
            None => server.cpu,
            Some(Some(table)) => container::cpu(table, CpuSpec::default().gomaxprocs, Default::default())?,
            Some(None) => return Err(name.error("this workload has no `cpu` table").help("add cpu = {} to it")),
        };
        container::check_burst(&CpuSpec { limit_millicores: limit.0, ..spec }, limit.span)?;
        let of = workload.map_or(ContainerRef::Apiserver, ContainerRef::Workload);
        Ok(ChangeAction::CpuLimit { of, millicores: limit.0 })
    }
}

fn grace(keys: &format::Change) -> Nanos {
    keys.grace.map_or(Nanos::ZERO, |time| time.0)
}

impl State {
    fn stop(&mut self, index: At<Count>, keys: &format::Change, down: Option<Nanos>) -> Result<ChangeAction> {
        let (at, instance, replicas) = (keys.at.instant(), index.0 as usize, self.up_from.len());
        let up_from = self.up_from.get_mut(instance).ok_or_else(|| {
            index
                .error(format!("there is no instance {instance}"))
                .help(format!("there are {replicas}, numbered from 0"))
        })?;
        if *up_from > at {
            return Err(index
                .error(format!("instance {instance} is already down"))
                .help("stop it later, or stop another"));
        }
        *up_from = down.map_or(Time::NEVER, |down| at + grace(keys) + down);
        if self.up_from.iter().all(|&time| time == Time::NEVER) {
            return Err(index.error("no apiserver would be left").help("raise `replicas`, or use `restart_apiserver`"));
        }
        Ok(ChangeAction::StopApiserver { instance, down })
    }

    fn delete(&mut self, kind: Kind, name: &str, span: Span) -> Result<()> {
        if [EXEMPT, CATCH_ALL].contains(&name) {
            return Err(span
                .error(format!("`{name}` is a mandatory object and cannot be deleted"))
                .help("the server would create it again at once"));
        }
        let objects = &mut self.objects;
        match kind {
            Kind::Schema if objects.delete_schema(name).is_none() => {
                Err(span.unknown("flow schema", name, objects.schemas().map(|schema| &schema.name)))
            }
            Kind::Level if objects.delete_level(name).is_none() => {
                Err(span.unknown("priority level", name, objects.levels().map(|level| &level.name)))
            }
            _ => Ok(()),
        }
    }
}
