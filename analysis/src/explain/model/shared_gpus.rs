//! Processes that take turns on one GPU. There, a kernel can start late for no cause of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracer_events::Span;

use crate::explain::record::window::{Window, merged};

/// Gives each window its [`Window::shared_work`].
pub fn mark(windows: &mut [(usize, Window)]) {
    let mut users = BTreeMap::<_, Vec<usize>>::new();
    for (number, (_, window)) in windows.iter().enumerate() {
        for gpu in &window.gpus {
            users.entry(gpu.clone()).or_default().push(number);
        }
    }
    for users in users.into_values().filter(|users| users.len() > 1) {
        let work = users.iter().flat_map(|user| &windows[*user].1.operations);
        let work: Arc<[Span]> = merged(work.map(|operation| operation.span).collect()).into();
        for user in users {
            windows[user].1.shared_work = work.clone();
        }
    }
}
