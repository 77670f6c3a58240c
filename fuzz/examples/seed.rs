//! Fills the fuzzer's corpus with small models of every kind.

#[expect(dead_code, reason = "the remaining items are used by the crate's tests")]
#[path = "../../src/testing/problem.rs"]
mod problem;

use std::error::Error;
use std::fs;
use std::path::Path;

// `problem.rs` imports these modules from `crate`.
use rustforest::{cart, data, ensemble, format, model, parallel, rng, sampling, tree};

fn main() -> Result<(), Box<dyn Error>> {
    let corpus_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus/read_model");
    fs::create_dir_all(&corpus_directory)?;
    for seed in 0..200 {
        let mut config = problem::ProblemConfig::random(seed);
        config.row_count = config.row_count.min(20);
        let bytes = format::to_bytes(&config.fit_random_model(), &parallel::Job::inline())?;
        fs::write(corpus_directory.join(format!("seed-{seed}")), bytes)?;
    }
    Ok(())
}
