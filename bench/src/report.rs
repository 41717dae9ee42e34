//! The tables. Each case is printed as it ends, and the goals last.

use std::cell::RefCell;

use crate::measure::Figures;

#[derive(Default)]
pub struct Report {
    goals: RefCell<Vec<String>>,
}

pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

impl Report {
    pub fn print_heading(&self, heading: &str) {
        println!("\n### {heading}\n");
        println!("| Case | Who | CPU each | CPU ÷ ours | p50 | p99 | Per second | Peak MiB |");
        println!("|---|---|--:|--:|--:|--:|--:|--:|");
    }

    pub fn print_case(&self, mut title: &str, all: &[Figures]) {
        for (index, it) in all.iter().enumerate() {
            println!(
                "| {title} | {} | {} | {} | {} | {} | {} | {} |",
                it.name,
                time(it.cpu),
                if index == 0 { String::new() } else { number(it.cpu / all[0].cpu) },
                time(it.p50),
                time(it.p99),
                number(it.per_second),
                it.mebibytes.map(number).unwrap_or_default(),
            );
            title = "";
        }
    }

    /// Notes a goal about us and `peer`. `figure` gets our figures and then the peer's.
    pub fn goal(
        &self,
        what: &str,
        goal: Goal,
        (all, peer): (&[Figures], &str),
        figure: fn(&Figures, &Figures) -> f64,
    ) {
        let measured = all.iter().find(|it| it.name == peer).map(|peer| figure(&all[0], peer));
        let (wanted, is_met) = match goal {
            Goal::AtLeast(least) => (format!("≥ {least}"), measured.map(|it| it >= least)),
            Goal::AtMost(most) => (format!("≤ {most}"), measured.map(|it| it <= most)),
        };
        let verdict = is_met.map_or("skipped", |is_met| if is_met { "met" } else { "**not met**" });
        let measured = measured.map(number).unwrap_or_default();
        self.goals.borrow_mut().push(format!("| {what} | {wanted} | {measured} | {verdict} |"));
    }

    pub fn print_goals(&self) {
        let goals = self.goals.borrow();
        if !goals.is_empty() {
            println!("\n### Goals\n\n| Figure | Goal | Measured | |\n|---|--:|--:|---|");
            println!("{}", goals.join("\n"));
        }
    }
}

fn time(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{} µs", number(seconds * 1e6)),
        ..1.0 => format!("{} ms", number(seconds * 1e3)),
        _ => format!("{} s", number(seconds)),
    }
}

fn number(value: f64) -> String {
    let decimals = match value {
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}
