mod approvals;
mod long_runs;
mod lost_workers;
mod options;
mod runs;
