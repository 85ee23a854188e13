//! A line on stderr that shows long work going on. It is drawn on a terminal only.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const TICK: Duration = Duration::from_millis(200);

/// The line goes when this is dropped.
pub fn start(doing: String) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {wide_msg} {elapsed}");
    let line = ProgressBar::new_spinner()
        .with_style(style.expect("this template is valid"))
        .with_finish(ProgressFinish::AndClear)
        .with_message(doing);
    if !line.is_hidden() {
        line.tick();
        line.enable_steady_tick(TICK);
    }
    line
}

pub async fn during<T>(doing: String, work: impl Future<Output = T>) -> T {
    let _line = start(doing);
    work.await
}
