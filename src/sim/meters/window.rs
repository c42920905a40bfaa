//! Readings of the world's state as the window opens, goes on and closes.

use super::CpuTally;
use crate::apf::Status;
use crate::cpu::CpuStats;
use crate::engine::Time;
use crate::measure::Backlog;
use crate::sim::world::{Event, World};

const LAST_READING: u32 = Backlog::STEPS as u32;

impl World<'_> {
    pub fn schedule_readings(&mut self) {
        let model = self.plan.model;
        for step in 0..=LAST_READING {
            let at = Time::ZERO + model.duration * step.into() / LAST_READING.into();
            self.agenda.schedule(at, Event::Reading(step));
        }
        self.agenda.schedule(self.meters.end + model.drain, Event::DrainEnds);
    }

    pub fn on_reading(&mut self, step: u32) {
        if cfg!(debug_assertions) {
            self.audit();
        }
        self.meters.tasks.iter_mut().for_each(|task| task.backlog.read(task.started));
        if step == 0 {
            self.meters.in_window = true;
            self.read_cpus();
            self.note_limits();
            (0..self.instances.len())
                .for_each(|id| self.meters.note_list_bytes(id as u32, self.instances[id].list_bytes));
            self.count_standing_losses();
            self.start_plots();
        } else if step == LAST_READING {
            self.close_window();
            self.running &= self.meters.unsettled > 0;
        }
    }

    pub fn close_window(&mut self) {
        if !self.meters.window_closed {
            if !self.meters.in_window {
                self.read_cpus();
            }
            self.read_cpus();
            self.meters.end = self.now().max(Time::ZERO);
            (self.meters.in_window, self.meters.window_closed) = (false, true);
        }
    }

    /// The first reading takes the counters as they stand, and the second what has been added since.
    fn read_cpus(&mut self) {
        let now = self.now();
        for (fleet, tally) in self.fleets.iter().zip(&mut self.meters.workload_cpu) {
            let replicas = &mut self.replicas[fleet.first_replica as usize..][..fleet.room as usize];
            let procs = replicas.first().and_then(|replica| replica.process.as_ref()).map(|process| process.procs());
            let processes = replicas.iter_mut().filter_map(|replica| replica.process.as_mut());
            let stats = processes.fold(CpuStats::default(), |sum, process| sum + process.stats(now));
            *tally = CpuTally { stats: stats - tally.stats, replicas: fleet.size, procs, millicores: fleet.millicores };
        }
        for (instance, tally) in self.instances.iter_mut().zip(&mut self.meters.instances) {
            let (stats, procs) = (instance.cpu.stats(now) - tally.cpu.stats, Some(instance.cpu.procs()));
            tally.cpu = CpuTally { stats, replicas: 1, procs, millicores: self.meters.server_millicores };
        }
        (0..self.replicas.len() as u32).for_each(|replica| self.arm_process(replica));
        (0..self.instances.len() as u32).for_each(|instance| self.arm_server_cpu(instance));
    }

    pub fn note_limits(&mut self) {
        (0..self.instances.len() as u32).for_each(|instance| self.note_limits_of(instance));
    }

    pub fn note_limits_of(&mut self, instance: u32) {
        let (instance, meters) = (&self.instances[instance as usize], &mut self.meters);
        meters.levels.resize_with(instance.apf.levels().len(), Default::default);
        for (level, tally) in instance.apf.levels().iter().zip(&mut meters.levels) {
            if level.status == Status::Removed || meters.window_closed && tally.nominal_seats > 0 {
                continue;
            }
            tally.nominal_seats = level.limits.nominal;
            if meters.in_window && instance.up_since.is_some() && !level.spec.is_exempt() {
                tally.note_limit(level.queues.limit());
            }
        }
    }
}
