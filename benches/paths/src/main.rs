//! Times `enliven-map`, and prints the figures as JSON.
//!
//! `paths FILE.map` runs that map's Moving AI scenarios, and `paths` alone runs a map of towns.
//! `paths longest` runs the longest searches on that map.

mod moving_ai;
mod towns;

use cpu_time::ThreadTime;

/// What `job` returns, and the microseconds of processor that it took.
fn timed<T>(job: impl FnOnce() -> T) -> (T, f64) {
    let began = ThreadTime::now();
    let result = std::hint::black_box(job());
    (result, began.elapsed().as_secs_f64() * 1e6)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let figures = match std::env::args().nth(1) {
        Some(job) if job == "longest" => towns::longest()?,
        Some(path) => moving_ai::run(&path)?,
        None => towns::run()?,
    };
    println!("{figures}");
    Ok(())
}
