//! Runners for seeded, randomized test cases.

use proptest::test_runner::{Config, RngSeed};

use super::problem::ProblemConfig;

/// Returns a proptest configuration with a fixed seed and no regression files.
pub fn create_proptest_config(case_count: u32) -> Config {
    Config {
        cases: case_count,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Prints its configuration if it is dropped during a panic.
struct FailureReporter(ProblemConfig);

impl Drop for FailureReporter {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("failed on {:?}", self.0);
        }
    }
}

/// Calls `run_case` with the random configurations of seeds `0..case_count`. A failure prints the
/// configuration, including the changes that `run_case` made to it.
pub fn for_random_configs(case_count: u64, run_case: impl Fn(&mut ProblemConfig)) {
    for seed in 0..case_count {
        let mut reporter = FailureReporter(ProblemConfig::random(seed));
        run_case(&mut reporter.0);
    }
}
