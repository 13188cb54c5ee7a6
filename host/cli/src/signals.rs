use tokio::signal::unix::{SignalKind, signal};

/// Ready once the process is asked to end. It listens from this call on, whenever it is first polled.
pub(crate) fn stop() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}
