//! Run-time detection of the instruction set.

use fearless_simd::Level;

/// Returns the SIMD levels that this CPU supports, with their names, fastest first.
pub fn detect_simd_levels() -> Vec<(&'static str, Level)> {
    let best_level = Level::new();
    let mut simd_levels = Vec::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    {
        simd_levels.extend(best_level.as_avx512().map(|simd| ("avx512", Level::Avx512(simd))));
        simd_levels.extend(best_level.as_avx2().map(|simd| ("avx2", Level::Avx2(simd))));
        simd_levels.extend(best_level.as_sse4_2().map(|simd| ("sse4.2", Level::Sse4_2(simd))));
    }
    #[cfg(target_arch = "aarch64")]
    simd_levels.extend(best_level.as_neon().map(|simd| ("neon", Level::Neon(simd))));
    simd_levels.push(("baseline", Level::baseline()));
    #[cfg(test)]
    simd_levels.push(("portable", Level::fallback()));
    simd_levels
}
