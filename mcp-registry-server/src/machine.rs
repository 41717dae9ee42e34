//! Fits the registry's limits to its machine: the files that it may have open, and the memory.

use crate::GatewayConfig;

/// For the database, the log and the runtime.
const RESERVED: usize = 64;

/// Raises the soft limit, and lowers what does not fit under it. The result is how many
/// connections may be open.
pub(crate) fn fit_to_open_files(config: &mut GatewayConfig) -> usize {
    // Where the system has no such limit, or does not tell, ours stand.
    let files = rlimit::increase_nofile_limit(1 << 20).unwrap_or(u64::MAX);
    let usable = usize::try_from(files).unwrap_or(usize::MAX).saturating_sub(RESERVED);
    // A request takes two files, and a process four. Idle connections need room beside requests.
    let connections = (usable / 8 * 3).min(config.max_requests.saturating_mul(2).max(1024)).max(8);
    let limits = [
        ("--max-requests", &mut config.max_requests, connections / 4 * 3),
        ("--max-sessions", &mut config.max_sessions, usable / 8),
        ("--max-processes", &mut config.max_processes, usable / 20),
    ];
    for (flag, limit, most) in limits {
        if *limit > most {
            *limit = most.max(1);
            tracing::info!(flag, limit = *limit, files, "lowered a limit to fit `ulimit -n`");
        }
    }
    connections
}

/// As many launched servers of the usual size as fit in three quarters of the memory.
pub(crate) fn processes_that_fit() -> usize {
    const USUAL_BYTES: u64 = 64 << 20;
    let number = |path| {
        let text = std::fs::read_to_string(path).ok()?;
        text.split_whitespace().find_map(|word| word.parse::<u64>().ok())
    };
    // A container's limit is less than what the machine has.
    let known = [number("/proc/meminfo").map(|kib| kib << 10), number("/sys/fs/cgroup/memory.max")];
    known
        .into_iter()
        .flatten()
        .min()
        .map_or(128, |bytes| (bytes / 4 * 3 / USUAL_BYTES).clamp(8, 4096) as usize)
}
