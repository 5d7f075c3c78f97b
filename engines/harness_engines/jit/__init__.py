"""Just-in-time compilation with numba: the kernel cache and SIMD intrinsics."""
