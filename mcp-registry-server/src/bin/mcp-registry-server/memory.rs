//! The allocator, and returning what it has freed to the system.

use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const INTERVAL: Duration = Duration::from_secs(5);

/// By itself mimalloc does so only while it allocates, so a burst's memory would stay in a quiet
/// registry.
pub async fn release_periodically() {
    loop {
        tokio::time::sleep(INTERVAL).await;
        mimalloc::collect(true);
    }
}
