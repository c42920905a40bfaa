//! A mean, and how far the truth may lie from it.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::measure::Outcome;

/// The mean of independent samples, with its 95% confidence interval by Student's t. Collect it from an iterator; for
/// a paired comparison, collect the differences.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    samples: u32,
    mean: f64,
    /// Of the distances from the mean.
    sum_of_squares: f64,
}

impl Estimate {
    /// By Welford's method, in which equal samples have exactly their own value as their mean.
    pub fn add(&mut self, sample: f64) {
        self.samples += 1;
        let distance = sample - self.mean;
        self.mean += distance / f64::from(self.samples);
        self.sum_of_squares += distance * (sample - self.mean);
    }

    pub fn mean(&self) -> Option<f64> {
        (self.samples > 0).then_some(self.mean)
    }

    /// The distribution of the mean's error, and its scale. They take two samples.
    fn error(&self) -> Option<(StudentsT, f64)> {
        let samples = f64::from(self.samples);
        let student = StudentsT::new(0.0, 1.0, samples - 1.0).ok()?;
        Some((student, (self.sum_of_squares / (samples - 1.0) / samples).sqrt()))
    }

    /// The chance of a mean this far from 0, if 0 were the truth.
    pub fn p_value(&self) -> Option<f64> {
        let (student, error) = self.error()?;
        let exact = f64::from(self.mean == 0.0);
        Some(if error == 0.0 { exact } else { 2.0 * student.sf(self.mean.abs() / error) })
    }

    /// Half the width of the interval.
    pub fn margin(&self) -> Option<f64> {
        let (student, error) = self.error()?;
        Some(if error == 0.0 { 0.0 } else { student.inverse_cdf(0.975) * error })
    }

    pub fn interval(&self) -> Option<(f64, f64)> {
        self.margin().map(|margin| (self.mean - margin, self.mean + margin))
    }
}

impl FromIterator<f64> for Estimate {
    fn from_iter<I: IntoIterator<Item = f64>>(samples: I) -> Self {
        let mut estimate = Self::default();
        samples.into_iter().for_each(|sample| estimate.add(sample));
        estimate
    }
}

/// A mean over runs, and half the width of its 95% interval. Null without enough samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub mean: Option<f64>,
    pub margin: Option<f64>,
}

impl Sample {
    pub fn of(runs: &[Outcome], figure: impl Fn(&Outcome) -> Option<f64>) -> Self {
        // Digits past the sixth are far below the noise, and only clutter a table.
        let round = |value: f64| format!("{value:.5e}").parse().unwrap_or(value);
        let estimate: Estimate = runs.iter().filter_map(figure).collect();
        Self { mean: estimate.mean().map(round), margin: estimate.margin().map(round) }
    }

    pub fn interval(self) -> Option<(f64, f64)> {
        self.mean.zip(self.margin).map(|(mean, margin)| (mean - margin, mean + margin))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_margin_is_that_of_students_table() {
        // The standard error is √(2.5 / 5), and t is 2.7764 with four degrees of freedom.
        let estimate = Estimate::from_iter([1.0, 2.0, 3.0, 4.0, 5.0]);
        assert_eq!(estimate.mean(), Some(3.0));
        assert!((estimate.margin().unwrap() - 2.7764 * 0.5f64.sqrt()).abs() < 1e-4);
    }

    #[test]
    fn one_sample_has_no_interval_and_equal_ones_have_no_width() {
        assert_eq!([Estimate::default().interval(), Estimate::from_iter([1.0]).interval()], [None, None]);
        assert_eq!(Estimate::from_iter([0.1; 7]).interval(), Some((0.1, 0.1)));
    }
}
