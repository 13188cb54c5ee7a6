//! What a host tells of its own running.

use tidewell_core::OperationStatus;

use crate::host::Host;

impl Host {
    /// Its metrics, in the OpenMetrics text format.
    pub async fn metrics(&self) -> String {
        let waiting = self
            .node
            .store()
            .read(|store| Ok([store.count_elicitations()?, store.count_operations(OperationStatus::Failed)?]));
        self.node.telemetry.metrics.encode(self.node.leases.load.turns(), waiting.await.ok())
    }

    /// Counts a reply to a request.
    pub fn count_response(&self, status: u16) {
        self.node.telemetry.metrics.note_response(status);
    }
}
