//! What is the same for every operation of one task.

use std::ops::Range;
use std::rc::Rc;

use super::rate::Rate;
use super::{CallSite, Instruction, Plan, RolePlan};
use crate::engine::{IdRange, Time, TimeoutId};
use crate::model::{Arrival, Job, JobProbe, TaskId, WorkloadId};
use crate::sim::ids::ReplicaTaskId;

pub(in crate::sim) struct TaskPlan<'a> {
    pub id: TaskId,
    pub workload: WorkloadId,
    /// The task on each replica of its workload, by the replica's index.
    pub on_replicas: IdRange<ReplicaTaskId>,
    pub role: RolePlan<'a>,
    pub program: Vec<Instruction<'a>>,
    pub arrival: Option<&'a Arrival>,
    /// When its own arrivals may come.
    pub open: Range<Time>,
    pub rate: Rate,
    pub workers: u32,
    pub timeout: Option<TimeoutId>,
    /// Whether its workload has a CPU table.
    pub has_process: bool,
    /// Whether a replica of its workload may stop during the run.
    pub may_stop: bool,
    pub fast: FastPath,
}

/// What follows from the rest of a task's plan, and is kept only to spare the commonest operations some work.
pub(in crate::sim) struct FastPath {
    /// Whether operations may have to wait before they start, or to be found when their replica stops.
    pub is_tracked: bool,
    /// When the task's Poisson arrivals end. The beginning of time if it has none.
    pub poisson_until: Time,
    /// Where operations most often call first, for prefetching.
    pub usual_site: Option<Rc<CallSite>>,
}

impl<'a> TaskPlan<'a> {
    /// None for informers and leases.
    pub(crate) fn job(&self) -> Option<&'a Job> {
        if let RolePlan::Steps(job) = self.role { Some(job) } else { None }
    }

    pub(crate) fn probe(&self) -> Option<JobProbe> {
        self.job()?.probe
    }

    pub(crate) fn ignores_cancel(&self) -> bool {
        self.job().is_some_and(|job| job.ignores_cancel)
    }

    /// Whether arrivals may be merged, delayed or shed before they start.
    pub(crate) fn has_inbox(&self) -> bool {
        self.job().is_some_and(has_inbox)
    }
}

fn has_inbox(job: &Job) -> bool {
    job.queue.is_some() || job.batch.is_some() || job.shed.is_some()
}

impl<'a> Plan<'a> {
    /// Tasks must be planned in order. `triggered_tasks` are those whose arrivals come from this task's watch.
    pub(super) fn plan_task(&mut self, id: TaskId, triggered_tasks: Vec<TaskId>) -> TaskPlan<'a> {
        let (role, program) = self.plan_role(id, triggered_tasks);
        let timeout = self.operation_timeout(id, None);
        let (job, workload_id) = (self.job(id), self.model.tasks[id].workload);
        let workload = &self.workloads[workload_id];
        let may_wait = job.is_some_and(|job| has_inbox(job) || job.workers.is_some() || workload.has_informer);
        // A probe sets its own turns.
        let arrival = self.model.tasks[id].arrival().filter(|_| self.model.tasks[id].probe().is_none());
        let stop = job.and_then(|job| job.stop).unwrap_or(Time::NEVER);
        let earlier = self.tasks.last().map_or_else(IdRange::default, |task| task.on_replicas);
        TaskPlan {
            id,
            workload: workload_id,
            on_replicas: earlier.followed_by(workload.replicas.iter().len() as u32),
            arrival,
            open: job.and_then(|job| job.start).unwrap_or(Time(i64::MIN))..stop,
            rate: Rate::of(self.model, id),
            workers: job.and_then(|job| job.workers).unwrap_or(u32::MAX),
            timeout,
            has_process: self.model.workloads[workload_id].cpu.is_some(),
            may_stop: workload.may_stop,
            fast: FastPath {
                is_tracked: may_wait || workload.may_stop,
                poisson_until: if let Some(Arrival::Poisson { .. }) = arrival { stop } else { Time(i64::MIN) },
                usual_site: role.usual_site(&program),
            },
            role,
            program,
        }
    }
}
