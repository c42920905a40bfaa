//! The models of a container's CPU, behind the calls that they have in common.

use crate::cpu::{CpuSpan, CpuStats, Process, SharedCpu, SpanRecorder};
use crate::engine::Time;

#[derive(Clone)]
pub(super) enum Cpu {
    /// A replica without a CPU table. Its CPU steps are plain delays.
    Unmodelled,
    Process(Box<Process>),
    Server(Box<SharedCpu>),
}

/// Calls a method that both models have, or gives `$otherwise` for a container without one.
macro_rules! with_model {
    ($cpu:expr, $model:ident => $call:expr, $otherwise:expr) => {
        match $cpu {
            Cpu::Unmodelled => $otherwise,
            Cpu::Process($model) => $call,
            Cpu::Server($model) => $call,
        }
    };
}

impl Cpu {
    #[inline(always)]
    pub(super) fn process(&mut self) -> &mut Process {
        let Self::Process(process) = self else { unreachable!("only a replica with a CPU table runs goroutines") };
        process
    }

    #[inline(always)]
    pub(super) fn server(&mut self) -> &mut SharedCpu {
        let Self::Server(cpu) = self else { unreachable!("only an apiserver serves requests") };
        cpu
    }

    #[inline(always)]
    pub(super) fn next_deadline(&self) -> Time {
        with_model!(self, cpu => cpu.next_deadline(), Time::NEVER)
    }

    pub(super) fn procs(&self) -> Option<u32> {
        with_model!(self, cpu => Some(cpu.procs()), None)
    }

    pub(super) fn stats(&mut self, now: Time) -> CpuStats {
        with_model!(self, cpu => cpu.stats(now), CpuStats::default())
    }

    pub(super) fn set_limit(&mut self, now: Time, millicores: Option<u32>) {
        with_model!(self, cpu => cpu.set_limit(now, millicores), ());
    }

    /// Only the server works while it has no requests.
    pub(super) fn set_idle_cores(&mut self, now: Time, cores: f64) {
        if let Self::Server(cpu) = self {
            cpu.set_idle_cores(now, cores);
        }
    }

    pub(super) fn restart(&mut self, now: Time) {
        with_model!(self, cpu => cpu.restart(now), ());
    }

    pub(super) fn record_spans(&mut self, recorder: Box<SpanRecorder>) {
        with_model!(self, cpu => cpu.record_spans(recorder), ());
    }

    pub(super) fn take_spans(&mut self) -> Vec<CpuSpan> {
        with_model!(self, cpu => cpu.take_spans(), Vec::new())
    }
}
