//! Rounds, taken in turn by each contender so that a busy moment hurts all alike.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::{Bench, process::Meter};

/// The contender that the others' ratios refer to.
pub const OURS: &str = "ours";

type Round<'a> = Box<dyn FnMut(Duration) -> Result<Vec<Duration>> + 'a>;

pub struct Contender<'a> {
    name: &'static str,
    meter: Meter,
    round: Round<'a>,
}

impl<'a> Contender<'a> {
    /// `round` works for about as long as it is told, and returns each operation's latency.
    pub fn new(
        name: &'static str,
        meter: Meter,
        round: impl FnMut(Duration) -> Result<Vec<Duration>> + 'a,
    ) -> Self {
        Self { name, meter, round: Box::new(round) }
    }

    /// One that does `operation` over and over.
    pub fn repeating(meter: Meter, mut operation: impl FnMut() -> Result<()> + 'a) -> Self {
        Self::new(OURS, meter, move |length| {
            let (start, mut latencies) = (Instant::now(), Vec::new());
            while latencies.is_empty() || start.elapsed() < length {
                let begun = Instant::now();
                operation()?;
                latencies.push(begun.elapsed());
            }
            Ok(latencies)
        })
    }

    pub fn measure(&mut self, length: Duration) -> Result<Figures> {
        self.meter.take_peak_mebibytes()?;
        let (cpu_before, start) = (self.meter.cpu()?, Instant::now());
        let mut latencies = (self.round)(length).context(self.name)?;
        let (elapsed, cpu) = (start.elapsed(), self.meter.cpu()? - cpu_before);
        latencies.sort();
        let count = latencies.len();
        Ok(Figures {
            name: self.name,
            cpu: cpu.as_secs_f64() / count as f64,
            p50: latencies[count / 2].as_secs_f64(),
            p99: latencies[count * 99 / 100].as_secs_f64(),
            per_second: count as f64 / elapsed.as_secs_f64(),
            mebibytes: self.meter.take_peak_mebibytes()?,
        })
    }
}

/// Times are seconds for one operation.
#[derive(Clone, Copy)]
pub struct Figures {
    pub name: &'static str,
    pub cpu: f64,
    pub p50: f64,
    pub p99: f64,
    pub per_second: f64,
    pub mebibytes: Option<f64>,
}

impl Figures {
    pub fn median(rounds: &[Self]) -> Self {
        let median = |figure: fn(&Self) -> f64| {
            let mut values: Vec<_> = rounds.iter().map(figure).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        Self {
            name: rounds[0].name,
            cpu: median(|it| it.cpu),
            p50: median(|it| it.p50),
            p99: median(|it| it.p99),
            per_second: median(|it| it.per_second),
            mebibytes: rounds.iter().filter_map(|it| it.mebibytes).max_by(f64::total_cmp),
        }
    }
}

impl Bench {
    pub fn wants(&self, title: &str) -> bool {
        self.options.case.as_ref().is_none_or(|text| title.contains(text))
    }

    /// Warms each contender up, times it in rounds of `seconds`, and prints the medians.
    pub fn compare<'a>(
        &self,
        title: &str,
        seconds: f64,
        contenders: impl IntoIterator<Item = Contender<'a>>,
    ) -> Result<Vec<Figures>> {
        if !self.wants(title) {
            return Ok(Vec::new());
        }
        let length = Duration::try_from_secs_f64(seconds * self.options.stretch)?;
        let mut all: Vec<_> = contenders.into_iter().map(|it| (it, Vec::new())).collect();
        for round in 0..=self.options.rounds {
            for (contender, rounds) in &mut all {
                let length = if round == 0 { length / 2 } else { length };
                let figures = contender.measure(length).with_context(|| title.to_owned())?;
                rounds.extend((round > 0).then_some(figures));
            }
        }
        let medians: Vec<_> = all.iter().map(|(_, rounds)| Figures::median(rounds)).collect();
        self.report.print_case(title, &medians);
        Ok(medians)
    }
}
